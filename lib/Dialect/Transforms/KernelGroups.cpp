//===- KernelGroups.cpp - Kernels that run as one -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/KernelGroups.h"

#include "qkit/Dialect/Transforms/KernelAnalysis.h"

using namespace mlir;
using namespace qkit;

static bool isOnGpu(KernelOp kernel) {
  return getTarget(kernel->getParentOfType<FuncOp>()).isGpu();
}

static bool isStaticUpTo(const Size &size, int64_t most) {
  return size.isStatic() && size.getStatic() <= most;
}

static bool isShortEnough(KernelOp kernel, const Size &row) {
  return isStaticUpTo(row, isOnGpu(kernel) ? KernelGroups::kLongestRow
                                           : KernelGroups::kLongestBandRow);
}

static bool hasBits(KernelOp kernel) {
  return isBits(kernel) ||
         llvm::any_of(kernel.getInputs(), [](Value x) { return isBits(x); });
}

bool qkit::isTensorCoreProduct(KernelOp kernel) {
  constexpr int64_t kDeepestExactSum = INT32_MAX / (UINT8_MAX * UINT8_MAX);
  auto op = dyn_cast_if_present<BatchMatMulOp>(kernel.getAnchor());
  return op && isOnGpu(kernel) && !hasBits(kernel) &&
         countBits(getElementKind(op.getLhs())) == 8 &&
         isStaticUpTo(getShape(op.getLhs()).back(), kDeepestExactSum);
}

/// A CPU launches no kernel with an empty result, and so no group with one.
static bool keepsOutOfGroups(KernelOp kernel) {
  auto isEmpty = [](Value x) { return llvm::is_contained(getShape(x), 0); };
  return hasBits(kernel) ||
         (!isOnGpu(kernel) &&
          (isEmpty(kernel) || llvm::any_of(kernel.getInputs(), isEmpty)));
}

static bool isGroupProduct(KernelOp kernel) {
  if (isOnGpu(kernel))
    return isTensorCoreProduct(kernel);
  return isa_and_present<BatchMatMulOp>(kernel.getAnchor()) &&
         !keepsOutOfGroups(kernel);
}

/// A GPU holds a product's rows in registers, and a CPU in memory.
static bool canHoldRows(KernelOp product, const Size &length) {
  return !isOnGpu(product) ||
         isStaticUpTo(length, KernelGroups::kLongestProductRow);
}

bool qkit::foldsRows(KernelOp kernel) {
  Operation *anchor = kernel.getAnchor();
  if (!isa_and_present<NormalizeOp, ReduceOp, SoftmaxOp>(anchor) ||
      hasBits(kernel))
    return false;
  ArrayRef<int64_t> shape = getShape(anchor->getOperand(0));
  return cast<AxisOp>(anchor).getAxis() + 1 == shape.size() &&
         shape.back() != 1;
}

/// Returns whether a kernel only transposes, and takes the last axis to one of
/// the last `axes`. Elsewhere, a product's accesses would be scattered.
static bool keepsRowsWithin(KernelOp kernel, size_t axes) {
  auto op = dyn_cast_if_present<TransposeOp>(kernel.getAnchor());
  return op && kernel.getChain().size() == 1 &&
         llvm::is_contained(op.getPermutation().take_back(axes),
                            std::ssize(op.getPermutation()) - 1);
}

/// Returns the transposes that `product` can read through.
static SmallVector<KernelOp, 2> getOperandTransposes(KernelOp product) {
  SmallVector<KernelOp, 2> transposes;
  for (auto [side, argument] :
       llvm::enumerate(product.getAnchor()->getOperands())) {
    auto writer = product.getInputFor(argument).getDefiningOp<KernelOp>();
    if (writer && argument.hasOneUse() && writer->hasOneUse() &&
        keepsRowsWithin(writer, side + 1))
      transposes.push_back(writer);
  }
  return transposes;
}

void qkit::moveTransposesToProducts(FuncOp function) {
  for (KernelOp kernel : function.getOps<KernelOp>())
    if (isGroupProduct(kernel))
      for (KernelOp transpose : getOperandTransposes(kernel))
        transpose->moveBefore(kernel);
}

namespace {
/// Finds the group that starts a list of kernels.
class GroupFinder {
public:
  GroupFinder(ArrayRef<KernelOp> kernels, KernelSizes &sizes)
      : kernels(kernels), sizes(sizes) {}
  ArrayRef<KernelOp> find();

private:
  bool isFromGroup(Value tensor) const {
    return llvm::is_contained(
        kernels.take_front(size),
        lookThroughReshapes(tensor).getDefiningOp<KernelOp>());
  }
  bool hasSameRows(ArrayRef<Size> shape) const {
    return shape.drop_back() == ArrayRef(rows).drop_back();
  }
  KernelOp peekProduct() const;
  void takeUpTo(KernelOp last) {
    size = llvm::find(kernels, last) - kernels.begin() + 1;
  }
  bool continuesRows(KernelOp kernel) const;
  void takeRows();
  bool takesRowsOnLeft(KernelOp product) const;
  void takeProducts(KernelOp first);

  ArrayRef<KernelOp> kernels;
  KernelSizes &sizes;
  size_t size = 0;
  /// The shape of the tensors whose rows are in registers, and those tensors.
  Sizes rows;
  SmallVector<Value> held;
};
} // namespace

/// Returns the next kernel but for its own transposes, if it is a product.
KernelOp GroupFinder::peekProduct() const {
  ArrayRef<KernelOp> next = kernels.drop_front(size).take_front(3);
  const KernelOp *product = llvm::find_if(next, isGroupProduct);
  if (product == next.end())
    return {};
  SmallVector<KernelOp, 2> transposes = getOperandTransposes(*product);
  bool ownsAll = std::all_of(next.begin(), product, [&](KernelOp kernel) {
    return llvm::is_contained(transposes, kernel) &&
           !isFromGroup(kernel.getInputs().front());
  });
  return ownsAll ? *product : KernelOp();
}

bool GroupFinder::continuesRows(KernelOp kernel) const {
  if (keepsOutOfGroups(kernel) ||
      llvm::any_of(kernel.getInputs(), [&](Value input) {
        return isFromGroup(input) && !llvm::is_contained(held, input);
      }))
    return false;
  Operation *anchor = kernel.getAnchor();
  if (foldsRows(kernel) || isa_and_present<HadamardOp>(anchor))
    return sizes.getSizes(anchor->getOperand(0)) == rows;
  Sizes shape = sizes.getSizes(kernel);
  return anchor && anchor->hasTrait<Pointwise>() && !shape.empty() &&
         hasSameRows(shape) &&
         (shape.back() == 1 || shape.back() == rows.back());
}

void GroupFinder::takeRows() {
  // This bounds the code, the registers and the parameters of a launch.
  constexpr size_t kMostHeld = 8;
  while (size < kernels.size() && held.size() < kMostHeld &&
         continuesRows(kernels[size]))
    held.push_back(KernelOp(kernels[size++]).getResult());
}

bool GroupFinder::takesRowsOnLeft(KernelOp product) const {
  Value lhs = product.getAnchor()->getOperand(0),
        input = product.getInputFor(lhs);
  Sizes shape = sizes.getSizes(product);
  return lhs.hasOneUse() && llvm::is_contained(held, input) &&
         sizes.getSizes(input) == rows && hasSameRows(shape) &&
         canHoldRows(product, shape.back()) &&
         llvm::count_if(product.getInputs(),
                        [&](Value x) { return isFromGroup(x); }) == 1;
}

void GroupFinder::takeProducts(KernelOp first) {
  takeUpTo(first);
  rows = sizes.getSizes(first);
  if (rows.back() != 1 && canHoldRows(first, rows.back())) {
    held.push_back(first);
    takeRows();
    if (KernelOp second = peekProduct(); second && takesRowsOnLeft(second))
      takeUpTo(second);
  }
  KernelOp last = kernels[size - 1];
  if (size < kernels.size() && isGroupProduct(last) && last->hasOneUse() &&
      *last->user_begin() == kernels[size] && keepsRowsWithin(kernels[size], 1))
    ++size;
}

ArrayRef<KernelOp> GroupFinder::find() {
  if (KernelOp product = peekProduct()) {
    takeProducts(product);
    return kernels.take_front(size);
  }
  KernelOp first = kernels.front();
  rows = sizes.getSizes(foldsRows(first) ? first.getAnchor()->getOperand(0)
                                         : first);
  // A CPU's maps would rather merge short rows, to fill their vectors.
  constexpr int64_t kLongestShortRow = 31;
  if (!rows.empty() && isShortEnough(first, rows.back()) &&
      (isOnGpu(first) ||
       (rows.size() > 1 && !rows.back().isAtMost(kLongestShortRow))))
    takeRows();
  // Maps alone are faster with all threads across their elements.
  ArrayRef<KernelOp> group = kernels.take_front(size);
  return llvm::any_of(group, foldsRows) ? group : kernels.take_front();
}

KernelGroups::KernelGroups(FuncOp function, KernelSizes &sizes) {
  SmallVector<KernelOp> kernels(function.getOps<KernelOp>());
  bool isGpu = getTarget(function).isGpu();
  if (!isGpu)
    joined.insert_range(llvm::make_filter_range(kernels, streams));
  auto fitsRing = [&](KernelOp kernel) {
    return isGpu || isa<TransposeOp>(kernel.getAnchor()) ||
           isShortEnough(kernel, sizes.getSizes(kernel).back());
  };
  for (ArrayRef<KernelOp> rest = kernels; !rest.empty();) {
    ArrayRef<KernelOp> group = GroupFinder(rest, sizes).find();
    rest = rest.drop_front(group.size());
    for (KernelOp kernel : group.drop_back()) {
      joined.insert(kernel);
      if (fitsRing(kernel) &&
          llvm::all_of(kernel->getUsers(), [&](Operation *user) {
            return llvm::is_contained(group, dyn_cast<KernelOp>(user));
          }))
        inner.insert(kernel);
    }
  }
}
