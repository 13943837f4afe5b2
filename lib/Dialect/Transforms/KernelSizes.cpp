//===- KernelSizes.cpp - Sizes as kernels see them ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/KernelSizes.h"

#include "qkit/Dialect/IR/Extents.h"
#include "qkit/Dialect/IR/ModelFunction.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qkit;

/// The width of an image is part of its kernels' constant offsets, unless it
/// has just one row. That is the time axis of a one-dimensional convolution.
static bool slidesAlongSignal(WindowOp op, int64_t axis) {
  int64_t rows = op.getLayout() == Layout::NHWC ? 1 : 2;
  WindowAxis down = op.getWindow().rows;
  return axis == rows + 1 && getShape(op->getOperand(0))[rows] == 1 &&
         down.size == 1 && down.padBefore + down.padAfter == 0 &&
         !isa<BinaryOp>(*op);
}

bool qkit::takesAnySize(Operation *op, Value tensor, int64_t axis) {
  // Bits are packed along the last axis, and an empty tensor has no kernel.
  if ((isBits(tensor) && axis + 1 == std::ssize(getShape(tensor))) ||
      llvm::is_contained(getShape(tensor), 0))
    return false;
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case([&](WindowOp window) {
        return axis == 0 || slidesAlongSignal(window, axis);
      })
      // Antialiasing takes more taps the more it shrinks.
      .Case([&](ResizeOp resize) {
        return axis != resize.getAxisAttr().getInt() || !resize.getAntialias();
      })
      .Case([&](BagOp bags) {
        bool hasRows = tensor == bags.getTable() || tensor == op->getResult(0);
        return !hasRows || axis + 1 < std::ssize(getShape(tensor));
      })
      .Case<RowwiseQuantizeOp, RowwiseDequantizeOp>(
          [&](Operation *) { return axis == 0; })
      .Case<AttentionOp, BatchMatMulOp, BroadcastOp, ConcatOp, CumSumOp,
            GatherOp, HadamardOp, IotaOp, LayerOp, NormalizeOp, PackedOp,
            RecurrenceOp, ReduceOp, ReshapeOp, RoundRowsOp, ScatterOp,
            SelectionOp, SoftmaxOp, SuppressOp, TopKOp, TransposeOp>(
          [](Operation *) { return true; })
      .Default([&](Operation *) { return op->hasTrait<Pointwise>(); });
}

FailureOr<KernelSizes> KernelSizes::compute(FuncOp function) {
  KernelSizes sizes;
  if (failed(sizes.analyze(function)))
    return failure();
  sizes.ownRequirements = sizes.getRequirements().size();
  for (Value input : function.getArguments()) {
    Extent extent = getExtent(input);
    if (getShape(input).empty() || getShape(input).front() != kDynamic ||
        extent == Extent::Own)
      continue;
    sizes.isBatched = true;
    // If it fails, no input's first axis passes for a batch below.
    std::ignore = sizes.requireEqual(sizes.getSizes(input).front(),
                                     Size::getSymbol(kBatch) +
                                         (extent == Extent::BatchAndOne));
  }
  return sizes;
}

static bool dependsOnBatch(const Size &size) {
  return size.dependsOn(SizeAnalysis::kBatch);
}

/// Returns whether a tensor is its samples, one after the other.
static bool holdsSamples(ArrayRef<Size> sizes) {
  if (sizes.empty() || llvm::any_of(sizes.drop_front(), dependsOnBatch))
    return false;
  std::optional<Size> rows =
      sizes.front().divideExactly(Size::getSymbol(SizeAnalysis::kBatch));
  return rows && *rows != 0 && !dependsOnBatch(*rows);
}

bool KernelSizes::keepsSamplesApart(GraphOp op) {
  Sizes result = getSizes(op->getResult(0));
  bool isBatch = llvm::any_of(result, dependsOnBatch);
  if (isBatch && !holdsSamples(result))
    return false;
  // Any reshape of whole samples into whole samples keeps them apart.
  if (isa<ReshapeOp>(op))
    return isBatch ||
           llvm::none_of(getSizes(op->getOperand(0)), dependsOnBatch);
  if (auto sized = dyn_cast<SizedOp>(*op);
      sized && !isa<BroadcastOp>(op) &&
      llvm::any_of(getSizeOperands(sized), dependsOnBatch))
    return false;
  return llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
    if (!isTensor(operand.get()))
      return true;
    Sizes own = getSizes(operand.get());
    return llvm::none_of(own, dependsOnBatch) ||
           (isBatch && !op.mixesAxis(operand, 0));
  });
}

Operation *KernelSizes::findSampleMixer(FuncOp function) {
  if (!isBatched)
    return nullptr;
  for (Value input : function.getArguments()) {
    Sizes sizes = getSizes(input);
    if (sizes.empty() || getShape(input).front() != kDynamic ||
        getExtent(input) == Extent::Own) {
      if (llvm::any_of(sizes, dependsOnBatch))
        return function;
      continue;
    }
    sizes.front() = sizes.front() - (getExtent(input) == Extent::BatchAndOne);
    if (sizes.front() != Size::getSymbol(kBatch) || !holdsSamples(sizes))
      return function;
  }
  // What must hold of the whole batch need not hold of a chunk. But if all the
  // samples have an element, each has.
  for (const auto &[lhs, rhs, isAtMost] :
       getRequirements().take_front(ownRequirements)) {
    if (isAtMost && lhs == 1 && holdsSamples(simplify(rhs)))
      continue;
    Size slack = simplify(rhs - lhs);
    if (isAtMost ? dependsOnBatch(slack) && !Size().isAtMost(slack)
                 : dependsOnBatch(slack) || (slack.isStatic() && slack != 0))
      return function;
  }
  Operation *mixer = nullptr;
  function.walk([&](GraphOp op) {
    if (!mixer && !keepsSamplesApart(op))
      mixer = op;
  });
  if (!mixer && !llvm::all_of(getReturned(function), [&](Value result) {
        return holdsSamples(getSizes(result));
      }))
    return function.front().getTerminator();
  return mixer;
}

Size KernelSizes::withBatch(const Size &size, int64_t samples) {
  return size.replace(Size::getSymbol(kBatch), samples);
}

int64_t KernelSizes::estimate(const Size &size, int64_t samples) {
  // A sentence, or a second of speech. No result depends on it.
  constexpr int64_t kUsualLength = 128;
  Size value = size.substitute([&](unsigned symbol) {
    return symbol == kBatch ? samples : kUsualLength;
  });
  return size.isStatic() ? size.getStatic()
                         : std::clamp<int64_t>(value.getStaticOrDynamic(), 1,
                                               kMostElements);
}

Shape KernelSizes::estimateShape(Value tensor, int64_t samples) {
  return llvm::map_to_vector<4>(getSizes(tensor), [&](const Size &size) {
    return estimate(size, samples);
  });
}
