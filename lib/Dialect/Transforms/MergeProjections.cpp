//===- MergeProjections.cpp - One product for queries, keys and values ----===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Reshapes.h"
#include "qkit/Dialect/Transforms/Rewriting.h"

#include "qkit/Dialect/Transforms/Passes.h"

namespace qkit {
#define GEN_PASS_DEF_MERGEPROJECTIONSPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

using Role = AttentionOp::Role;
static constexpr std::array kRoles = {Role::Queries, Role::Keys, Role::Values};

/// Returns the `[B, S, C]` whose channels `heads` has cut up, or null.
static Value matchSplit(Value heads, SizeAnalysis &analysis) {
  auto op = heads.getDefiningOp<ReshapeOp>();
  if (!op || getShape(op.getInput()).size() != 3 ||
      ArrayRef(analysis.getSizes(op.getInput())).drop_back() !=
          ArrayRef(analysis.getSizes(heads)).drop_back(2))
    return {};
  return op.getInput();
}

/// A matmul, and the sums and products after it.
using Projection = SmallVector<Operation *, 3>;

static Projection matchProjection(Value heads, SizeAnalysis &analysis) {
  Projection ops;
  for (Value tensor = matchSplit(heads, analysis);
       tensor && tensor.hasOneUse() && heads.hasOneUse() && isFloat(tensor);
       tensor = ops.front()->getOperand(0)) {
    Operation *op = tensor.getDefiningOp();
    if (!isa_and_present<AddOp, MatMulOp, MulOp>(op))
      break;
    ops.insert(ops.begin(), op);
    if (isa<MatMulOp>(op))
      return ops;
    if (op->getOperand(0).getType() != tensor.getType())
      break;
  }
  return {};
}

/// Returns whether `tensor` is a constant with an entry for each channel of
/// what `op` computes.
static bool isByChannel(Value tensor, Operation *op) {
  ArrayRef<int64_t> shape = getShape(tensor);
  return tensor.getDefiningOp<ConstantOp>() &&
         (isa<MatMulOp>(op) || shape == getShape(op->getResult(0)).take_back());
}

static bool haveSameCodes(Value a, Value b) {
  auto first = dyn_cast<quant::QuantizedType>(getElementType(a)),
       second = dyn_cast<quant::QuantizedType>(getElementType(b));
  if (!first || !second)
    return getElementType(a) == getElementType(b);
  return getElementKind(a) == getElementKind(b) &&
         first.getStorageTypeMin() == second.getStorageTypeMin() &&
         first.getStorageTypeMax() == second.getStorageTypeMax();
}

static bool canMerge(const Projection &first, const Projection &second) {
  auto areAlike = [](Operation *a, Operation *b) {
    return a->getName() == b->getName() &&
           llvm::equal(a->getOperands().drop_front(),
                       b->getOperands().drop_front(), [&](Value x, Value y) {
                         if (isByChannel(x, a))
                           return isByChannel(y, b) && haveSameCodes(x, y);
                         return x == y && !isa<MatMulOp>(a) &&
                                (getShape(x).empty() ||
                                 getShape(x).back() == 1);
                       });
  };
  return !first.empty() && llvm::equal(first, second, areAlike) &&
         first.front()->getOperand(0) == second.front()->getOperand(0);
}

/// Joins constants along their last axis.
static Value joinConstants(OpBuilder &builder, ArrayRef<Value> parts) {
  SmallVector<Tensor> tensors;
  SmallVector<double> scales;
  Shape zeroPoints, shape(getShape(parts.front()));
  shape.back() = 0;
  auto codes = dyn_cast<quant::QuantizedType>(getElementType(parts.front()));
  for (Value part : parts) {
    tensors.push_back(*matchConstant(part));
    shape.back() += getShape(part).back();
    for (int64_t i = 0; codes && i < getShape(part).back(); ++i) {
      scales.push_back(getQuantParams(part, i).scale);
      zeroPoints.push_back(getQuantParams(part, i).zeroPoint);
    }
  }

  Tensor joined(tensors.front().getKind(), shape);
  auto *next = reinterpret_cast<char *>(joined.data());
  for (int64_t row : llvm::seq(countElements(ArrayRef(shape).drop_back())))
    for (const Tensor &part : tensors)
      next = llvm::copy(
          (shape.size() == 1 ? part : part.slice(row, 1)).getBytes(), next);

  Type element = getElementType(parts.front());
  if (codes)
    element = quant::UniformQuantizedPerAxisType::get(
        codes.getFlags(), codes.getStorageType(), codes.getExpressedType(),
        scales, zeroPoints, static_cast<int32_t>(shape.size() - 1),
        codes.getStorageTypeMin(), codes.getStorageTypeMax());
  return ConstantOp::create(builder, parts.front().getLoc(), joined, element);
}

/// Returns their results side by side.
static Value merge(OpBuilder &builder, ArrayRef<Projection> projections) {
  const Projection &first = projections.front();
  Shape shape(getShape(first.back()->getResult(0)));
  shape.back() = 0;
  for (const Projection &each : projections)
    shape.back() += getShape(each.back()->getResult(0)).back();

  Value result = first.front()->getOperand(0);
  for (auto [step, op] : llvm::enumerate(first)) {
    SmallVector<Value> operands(op->getOperands());
    operands.front() = result;
    for (size_t i = 1; i < operands.size(); ++i)
      if (isByChannel(operands[i], op))
        operands[i] = joinConstants(
            builder,
            llvm::map_to_vector(projections, [&](const Projection &each) {
              return each[step]->getOperand(i);
            }));
    result = recreate(builder, op, operands,
                      RankedTensorType::get(shape, builder.getF32Type()));
  }
  return result;
}

/// Has `op` read one of its operands from `tokens`, from that channel on.
static void readFrom(AttentionOp op, Role role, Value tokens, int64_t channel,
                     RewriterBase &rewriter, SizeAnalysis &analysis) {
  Shape shape(getShape(op.getOperand(role))), heads;
  Sizes sizes = analysis.getSizes(op.getOperand(role));
  sizes[2] = shape[2] = getShape(tokens).back() / shape[3];
  for (Role each : kRoles)
    heads.append({each == role ? channel / shape[3] : op.getFirstHead(each),
                  op.countHeads(each)});
  op.setHeads(heads);
  op.setOperand(role,
                reshape(rewriter, op.getLoc(), tokens, shape, sizes, analysis));
}

static void mergeProjections(AttentionOp op, SizeAnalysis &analysis) {
  IRRewriter rewriter(op, &analysis);
  auto getWidth = [&](Role role) {
    return getShape(op.getOperand(role)).back();
  };
  auto match = [&](Role role) {
    return matchProjection(op.getOperand(role), analysis);
  };
  // If the keys share nothing with the values, neither do the queries.
  SmallVector<Role, 3> roles =
      llvm::filter_to_vector<3>(kRoles, [&](Role role) {
        return getWidth(role) == getWidth(Role::Keys) &&
               canMerge(match(Role::Keys), match(role));
      });
  if (roles.size() > 1) {
    Value tokens = merge(rewriter, llvm::map_to_vector(roles, match));
    int64_t channel = 0;
    for (Role role : roles) {
      readFrom(op, role, tokens, channel, rewriter, analysis);
      channel += op.countHeads(role) * getWidth(role);
    }
  }

  for (Role role : kRoles) {
    Value tokens = matchSplit(op.getOperand(role), analysis);
    auto slice = tokens ? tokens.getDefiningOp<SliceOp>() : nullptr;
    if (!slice || slice.getAxis() != 2 || slice.getStep() != 1 ||
        !slice.getSizes().empty())
      continue;
    int64_t channels = getShape(slice.getInput()).back();
    if (channels != kDynamic && channels % getWidth(role) == 0 &&
        slice.getSource(0) % getWidth(role) == 0)
      readFrom(op, role, slice.getInput(), slice.getSource(0), rewriter,
               analysis);
  }
}

namespace {
struct MergeProjections
    : qkit::impl::MergeProjectionsPassBase<MergeProjections> {
  void runOnOperation() override {
    FuncOp function = getOperation();
    if (function.getOps<AttentionOp>().empty())
      return;
    SizeAnalysis analysis({.assumesEqual = true});
    if (failed(analysis.analyze(function)))
      return signalPassFailure();
    for (AttentionOp op : function.getOps<AttentionOp>())
      if (op.getRounds() && !op.getHeads())
        mergeProjections(op, analysis);
    eraseDeadOps(function);
  }
};
} // namespace
