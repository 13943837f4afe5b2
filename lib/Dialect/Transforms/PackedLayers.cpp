//===- PackedLayers.cpp - Layers whose weights are packed -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/PackedLayers.h"

#include "qkit/Dialect/IR/ModelFunction.h"
#include "qkit/Dialect/Transforms/Passes.h"
#include "qkit/Reference/Interpreter.h"

namespace qkit {
#define GEN_PASS_DEF_PACKWEIGHTSPASS
#define GEN_PASS_DEF_UNPACKWEIGHTSPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

static std::optional<Tensor> matchOuterConstant(Value value) {
  auto kernel = dyn_cast<KernelOp>(value.getParentBlock()->getParentOp());
  return matchConstant(
      kernel && isa<BlockArgument>(value) ? kernel.getInputFor(value) : value);
}

std::optional<PackedWeights> qkit::matchPackedWeights(PackedOp op) {
  std::optional<Tensor> codes = matchOuterConstant(op.getCodes()), factors;
  for (Value parameter : op.getParameters())
    if (factors = matchOuterConstant(parameter); !factors || isFloat(parameter))
      return std::nullopt;
  if (!codes)
    return std::nullopt;
  return PackedWeights{*codes, factors};
}

double qkit::boundPackedProducts(WeightedOp op) {
  return static_cast<double>(op.getDepth()) * UINT8_MAX * -INT8_MIN;
}

static bool hasPlainShape(WeightedOp op) {
  auto conv = dyn_cast<ConvOp>(*op);
  return !conv || (conv.getGroups() == 1 && conv.getLayout() == Layout::NHWC);
}

bool qkit::suitsPacking(WeightedOp op) {
  if (!hasPlainShape(op))
    return false;

  // The other half is for the bias.
  if (boundPackedProducts(op) >= 0x1p30)
    return false;
  PackedLayout layout(getShape(op.getWeights()));
  int64_t padded = layout.countPanels() * PackedLayout::kPanel *
                   layout.countTapGroups() * PackedLayout::kGroup;
  return 2 * padded < 3 * layout.channels * layout.inputs;
}

bool qkit::canRunPacked(WeightedOp op) {
  std::optional<Tensor> bias = matchConstant(op.getBias());
  if (!bias || !hasPlainShape(op))
    return false;
  if (isFloat(op.getInput()))
    return isa<MatMulOp>(op);
  return countBits(getElementKind(op.getInput())) == 8 &&
         llvm::all_of(llvm::seq(bias->size()), [&](int64_t i) {
           return std::abs(bias->getAs<double>(i)) + boundPackedProducts(op) <=
                  INT32_MAX;
         });
}

bool qkit::staysPacked(UnpackOp op) {
  if (!isFloat(op)) {
    std::optional<PackedWeights> weights = matchPackedWeights(op);
    if (!weights || !weights->isPlain(PackedLayout(op.getShape())))
      return false;
  }
  return llvm::all_of(op->getUses(), [](OpOperand &use) {
    auto layer = dyn_cast<WeightedOp>(use.getOwner());
    return layer && &use == &layer.getWeightsMutable() && canRunPacked(layer);
  });
}

UnpackOp qkit::createUnpack(OpBuilder &builder, Location loc,
                            const PackedWeights &weights,
                            ArrayRef<int64_t> shape, ArrayRef<float> scales) {
  auto store = [&](const Tensor &values) -> Value {
    return ConstantOp::create(
        builder, loc, values,
        getStorageType(builder.getContext(), values.getKind()));
  };
  Value codes = store(weights.codes);
  SmallVector<Value, 1> factors;
  if (weights.factors)
    factors.push_back(store(*weights.factors));
  std::optional<int64_t> axis;
  if (scales.size() > 1)
    axis = shape.size() == 2 ? 1 : 0;
  Type element = getQuantizedType(loc, ElementKind::I8, scales,
                                  Shape(scales.size(), 0), axis);
  return UnpackOp::create(builder, loc, RankedTensorType::get(shape, element),
                          codes, factors, shape);
}

static void packWeights(WeightedOp op) {
  Value given = op.getWeights();
  std::optional<Tensor> codes = matchConstant(given);
  if (!codes || codes->getKind() != ElementKind::I8 || !suitsPacking(op) ||
      !canRunPacked(op))
    return;
  PackedLayout layout(codes->getShape());
  std::vector<float> scales;
  for (int64_t channel : llvm::seq(layout.channels)) {
    if (getQuantParams(given, channel).zeroPoint != 0)
      return;
    scales.push_back(getQuantParams(given, channel).scale);
  }
  std::optional<PackedWeights> packed = PackedWeights::ofNibbles(
      codes->transpose(op.getSummationOrder())
          .reshape({layout.channels, layout.taps, layout.inputs}));
  if (!packed)
    return;
  OpBuilder builder(op);
  op.getWeightsMutable().set(
      createUnpack(builder, given.getLoc(), *packed, getShape(given), scales));
}

static LogicalResult fold(UnpackOp op) {
  SmallVector<Tensor> operands;
  for (Value operand : op->getOperands()) {
    std::optional<Tensor> values = matchConstant(operand);
    if (!values)
      return op.emitOpError(
          "cannot be compiled: its operands are not constants");
    operands.push_back(*values);
  }
  auto results = evaluate(op, operands);
  if (failed(results))
    return failure();
  IRRewriter(op).replaceOpWithNewOp<ConstantOp>(op, results->front(),
                                                getElementType(op));
  return success();
}

namespace {
struct PackWeights : qkit::impl::PackWeightsPassBase<PackWeights> {
  void runOnOperation() override {
    if (failed(verifyModel(getOperation())))
      return signalPassFailure();
    llvm::for_each(getOperation().getOps<WeightedOp>(), packWeights);
    eraseUnusedConstants(getOperation());
  }
};

struct UnpackWeights : qkit::impl::UnpackWeightsPassBase<UnpackWeights> {
  using Base::Base;

  void runOnOperation() override {
    FuncOp function = getOperation();
    Expected<const Target &> found = lookUpTarget(target);
    if (!found) {
      emitError(function.getLoc(), llvm::toString(found.takeError()));
      return signalPassFailure();
    }
    if (failed(verifyModel(function)))
      return signalPassFailure();
    for (UnpackOp op : llvm::make_early_inc_range(function.getOps<UnpackOp>()))
      if ((found->isGpu() || !staysPacked(op)) && failed(fold(op)))
        return signalPassFailure();
    eraseUnusedConstants(function);
  }
};
} // namespace
