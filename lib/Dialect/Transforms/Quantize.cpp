//===- Quantize.cpp - Place roundings, quantize weights -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/Passes.h"
#include "qkit/Numerics/Statistics.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/Support/GlobPattern.h"

namespace qkit {
#define GEN_PASS_DEF_QUANTIZEPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

using OpSet = llvm::DenseSet<Operation *>;

static FailureOr<OpSet> findExcluded(FuncOp function,
                                     ArrayRef<std::string> patterns) {
  OpSet excluded;
  for (StringRef pattern : patterns) {
    // A name need not be a valid glob, nor match itself as one.
    std::optional<llvm::GlobPattern> glob =
        llvm::expectedToOptional(llvm::GlobPattern::create(pattern));
    bool isUsed = false;
    for (Operation *op : function.getOps<GraphOp>()) {
      Origin origin = Origin::get(op->getLoc());
      for (StringRef name : {origin.node, origin.tensor, origin.type,
                             op->getName().stripDialect()}) {
        if (name == pattern || (glob && glob->match(name))) {
          excluded.insert(op);
          isUsed = true;
        }
      }
    }
    if (!isUsed)
      return emitError(function.getLoc(), "cannot exclude '")
             << pattern << "': it matches no node, tensor or op type";
  }
  return excluded;
}

namespace {
/// Decides which ops will compute on codes, and which tensors get rounded.
class RoundingPlan {
public:
  RoundingPlan(FuncOp function, OpSet excludedOps);

  bool isInteger(Operation *op) const { return integer.contains(op); }

  /// Returns whether `user` takes a tensor's rounded values if there are any.
  bool readsRounded(Operation *user) const {
    return isa<GraphOp>(user) && !excluded.contains(user);
  }

  ArrayRef<Value> getRounded() const { return rounded; }

private:
  bool canUseCodes(Operation *op) const;
  bool isWanted(Value tensor) const;
  bool isRoundedLater(Value tensor) const;
  bool isFusedConv(Value tensor, AddOp add) const;

  OpSet excluded, integer;
  SmallVector<Value> rounded;
};
} // namespace

RoundingPlan::RoundingPlan(FuncOp function, OpSet excludedOps)
    : excluded(std::move(excludedOps)) {
  for (Operation &op : llvm::reverse(function.front()))
    if (canUseCodes(&op))
      integer.insert(&op);

  // Tensors whose values are all codes, so that rounding them again gains
  // nothing.
  DenseSet<Value> exact;
  for (Value tensor : getTensors(function)) {
    Operation *op = tensor.getDefiningOp();
    if (isa_and_present<DequantizeOp>(op) ||
        (isa_and_present<ReluOp, MaxPoolOp, ReshapeOp, TransposeOp>(op) &&
         readsRounded(op) && exact.contains(op->getOperand(0)))) {
      exact.insert(tensor);
    } else if (isWanted(tensor) && !isRoundedLater(tensor)) {
      rounded.push_back(tensor);
      exact.insert(tensor);
    }
  }
}

/// The users of `op` have been decided.
bool RoundingPlan::canUseCodes(Operation *op) const {
  if (!readsRounded(op) || !isFloat(op->getOperand(0)))
    return false;
  auto isConstant = [](Value value) {
    return value.getDefiningOp<ConstantOp>();
  };
  if (auto layer = dyn_cast<WeightedOp>(op))
    return !isConstant(layer.getInput()) && isConstant(layer.getWeights()) &&
           isConstant(layer.getBias());
  // The rest gain too little to be worth a rounding of their own.
  return (op->hasTrait<KeepsCodes>() || isa<AddOp, AvgPoolOp>(op)) &&
         llvm::none_of(op->getOperands(), isConstant) &&
         isWanted(op->getResult(0));
}

bool RoundingPlan::isWanted(Value tensor) const {
  return !tensor.getDefiningOp<ConstantOp>() &&
         llvm::any_of(tensor.getUsers(),
                      [&](Operation *user) { return isInteger(user); });
}

/// Returns whether absorbing the rounding of its only user will cover `tensor`.
bool RoundingPlan::isRoundedLater(Value tensor) const {
  if (!tensor.hasOneUse())
    return false;
  Operation *user = *tensor.user_begin();
  if (auto add = dyn_cast<AddOp>(user))
    return isFusedConv(tensor, add) &&
           (tensor == add.getLhs() || !isFusedConv(add.getLhs(), add));
  return user->hasTrait<KeepsCodes>();
}

bool RoundingPlan::isFusedConv(Value tensor, AddOp add) const {
  auto conv = tensor.getDefiningOp<ConvOp>();
  return conv && isInteger(conv) && tensor.hasOneUse() &&
         add.getLhs().getType() == add.getRhs().getType();
}

static LogicalResult insertRounding(Value tensor, const RoundingPlan &plan) {
  Location loc = tensor.getLoc();
  std::optional<qkit::Range> range = getRange(tensor, kRangeAttr);
  if (!range)
    return emitError(loc, "tensor '")
           << getTensorName(tensor)
           << "' has no range; the statistics must come from this model";
  QuantParams params = chooseActivationParams(*range);
  Type element =
      getQuantizedType(loc, ElementKind::U8, params.scale, params.zeroPoint);
  if (!element)
    return failure();

  OpBuilder builder(tensor.getContext());
  builder.setInsertionPointAfterValue(tensor);
  auto codes = QuantizeOp::create(builder, loc,
                                  withElementType(tensor, element), tensor);
  Value rounded = DequantizeOp::create(builder, loc, tensor.getType(), codes);
  tensor.replaceUsesWithIf(rounded, [&](OpOperand &use) {
    return use.getOwner() != codes && plan.readsRounded(use.getOwner());
  });
  return success();
}

/// Returns the scale of the codes that `tensor` was last rounded to.
static float getRoundingScale(Value tensor) {
  while (!tensor.getDefiningOp<DequantizeOp>())
    tensor = tensor.getDefiningOp()->getOperand(0);
  return getQuantParams(tensor.getDefiningOp()->getOperand(0)).scale;
}

/// `ordered` is the shape of the weights in their order of summation.
static Pairing choosePairing(WeightedOp op, ArrayRef<int64_t> ordered) {
  auto conv = dyn_cast<ConvOp>(*op);
  if (conv && conv.getGroups() > 1 && ordered.back() == 1)
    return Pairing::None;
  return conv && ordered.back() % 2 != 0 ? Pairing::Sliding : Pairing::Aligned;
}

static LogicalResult replaceByCodes(OpOperand &operand, const Tensor &codes,
                                    ArrayRef<float> scales,
                                    std::optional<int64_t> axis) {
  OpBuilder builder(operand.getOwner());
  Location loc = operand.getOwner()->getLoc();
  if (!axis)
    scales = scales.take_front();
  Type element = getQuantizedType(loc, codes.getKind(), scales,
                                  Shape(scales.size(), 0), axis);
  if (!element)
    return failure();
  operand.set(
      DequantizeOp::create(builder, loc, operand.get().getType(),
                           ConstantOp::create(builder, loc, codes, element)));
  return success();
}

static LogicalResult quantizeParameters(WeightedOp op, bool perChannel) {
  Shape order = op.getSummationOrder();
  Tensor weights =
      op.getWeights().getDefiningOp<ConstantOp>().getTensor().transpose(order);
  Tensor bias = op.getBias().getDefiningOp<ConstantOp>().getTensor();
  FloatLayer layer = {weights.getValues<float>(), bias.getValues<float>(),
                      choosePairing(op, weights.getShape())};
  if (!findRange(layer.weights) || !findRange(layer.bias))
    return op.emitOpError(
        "cannot be quantized: a weight or bias is not finite");

  float inputScale = getRoundingScale(op.getInput());
  QuantizedLayer result = quantizeLayer(layer, inputScale, perChannel);
  auto ifPerChannel = [&](int64_t axis) {
    return perChannel ? std::optional(axis) : std::nullopt;
  };
  Tensor codes =
      Tensor::borrow(ElementKind::I8, weights.getShape(), result.weights.data())
          .transpose(invertPermutationVector(order));
  if (failed(replaceByCodes(op.getWeightsMutable(), codes, result.scales,
                            ifPerChannel(op.getWeightsChannelAxis()))))
    return failure();

  for (float &scale : result.scales)
    scale *= inputScale;
  return replaceByCodes(
      op.getBiasMutable(),
      Tensor::borrow(ElementKind::I32, bias.getShape(), result.bias.data()),
      result.scales, ifPerChannel(0));
}

namespace {
struct Quantize : qkit::impl::QuantizePassBase<Quantize> {
  using Base::Base;

  void runOnOperation() override {
    FuncOp function = getOperation();
    if (failed(verifyModel(function)))
      return signalPassFailure();
    FailureOr<OpSet> excluded = findExcluded(function, exclude);
    if (failed(excluded))
      return signalPassFailure();

    RoundingPlan plan(function, std::move(*excluded));
    for (Value tensor : plan.getRounded())
      if (failed(insertRounding(tensor, plan)))
        return signalPassFailure();
    for (WeightedOp op : function.getOps<WeightedOp>())
      if (plan.isInteger(op) && failed(quantizeParameters(op, perChannel)))
        return signalPassFailure();
    for (Value tensor : getTensors(function))
      setRange(tensor, kRangeAttr, std::nullopt);
  }
};
} // namespace
