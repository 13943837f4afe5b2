//===- Quantize.cpp - Place roundings, quantize weights -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "KeyLengths.h"
#include "qkit/Dialect/Transforms/OpFilter.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/FloatLayers.h"
#include "qkit/Dialect/Transforms/Passes.h"
#include "qkit/Numerics/Statistics.h"

#include <cfloat>

#include "mlir/IR/Remarks.h"

namespace qkit {
#define GEN_PASS_DEF_QUANTIZEPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

/// A comparison of a tensor with itself only finds its NaNs.
static bool comparesWithThreshold(Operation *op) {
  return op->hasTrait<Thresholding>() && isFloat(op->getOperand(0)) &&
         llvm::count(op->getOperands().take_front(2), op->getOperand(0)) == 1;
}

/// Adds the ops that compare with a threshold, and those that lead to them from
/// the last layers.
static void excludeThresholds(FuncOp function, OpSet &excluded) {
  OpSet leading;
  for (Operation &op : llvm::reverse(function.front())) {
    bool leads = llvm::any_of(
        op.getUsers(), [&](Operation *user) { return leading.contains(user); });
    if (comparesWithThreshold(&op) ||
        (leads && isa<GraphOp>(op) && !isa<LayerOp>(op)))
      leading.insert(&op);
  }
  excluded.insert_range(leading);
}

/// Adds the ops on each path from an input to an output that meets no layer. A
/// state comes back along such a path, and its roundings would add up.
static void excludeBypasses(FuncOp function, OpSet &excluded) {
  auto passesValues = [](Operation *op) {
    return isa<GraphOp>(op) && !isa<ContractionOp>(op);
  };
  OpSet fromInputs, bypasses;
  for (Operation &op : function.front())
    if (passesValues(&op) && llvm::any_of(op.getOperands(), [&](Value operand) {
          return isFloat(operand) &&
                 (isa<BlockArgument>(operand) ||
                  fromInputs.contains(operand.getDefiningOp()));
        }))
      fromInputs.insert(&op);
  for (Operation &op : llvm::reverse(function.front()))
    if (fromInputs.contains(&op) &&
        llvm::any_of(op.getUsers(), [&](Operation *user) {
          return user->hasTrait<OpTrait::IsTerminator>() ||
                 bypasses.contains(user);
        }))
      bypasses.insert(&op);
  excluded.insert_range(bypasses);
}

namespace {
/// Decides which ops will compute on codes, and which tensors get rounded.
class RoundingPlan {
public:
  RoundingPlan(FuncOp function, OpSet excludedOps);

  bool isInteger(Operation *op) const { return integer.contains(op); }

  /// Returns whether `tensor` goes on into arithmetic with no rounding.
  bool isLeftUnrounded(Value tensor) const {
    return !llvm::is_contained(rounded, tensor) &&
           llvm::any_of(tensor.getUsers(), [](Operation *user) {
             return user->hasTrait<Pointwise>() &&
                    !user->hasTrait<KeepsCodes>();
           });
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

/// Returns whether `op` gives codes whenever its one operand is codes. The
/// bounds of a clip need not be.
static bool keepsExactValues(Operation *op) {
  return op->hasTrait<KeepsCodes>() && getDataOperands(op).size() == 1 &&
         !isa<ClipOp>(op);
}

/// Returns whether an operand can have codes of the width that it is to get.
static bool takesItsBits(OpOperand &operand) {
  Value tensor = operand.get();
  ElementKind kind =
      getBits(tensor, kBitsAttr) == 8 ? ElementKind::U8 : ElementKind::I16;
  return cast<QuantizableOp>(operand.getOwner())
      .takesCodes(operand.getOperandNumber(),
                  getQuantizedType(tensor.getLoc(), kind, 1.0F, int64_t{0}));
}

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
        (op && isInteger(op) && keepsExactValues(op) &&
         exact.contains(op->getOperand(0)))) {
      exact.insert(tensor);
    } else if (isWanted(tensor) && !isRoundedLater(tensor)) {
      rounded.push_back(tensor);
      exact.insert(tensor);
    }
  }
}

/// The users of `op` have been decided.
bool RoundingPlan::canUseCodes(Operation *op) const {
  if (!(isa<QuantizableOp>(op) || op->hasTrait<KeepsCodes>()) ||
      excluded.contains(op) || !isFloat(op->getOperand(0)))
    return false;
  auto isConstant = [](Value value) {
    return value.getDefiningOp<ConstantOp>();
  };
  if (auto layer = dyn_cast<WeightedOp>(op))
    return !isConstant(layer.getInput()) && isConstant(layer.getWeights()) &&
           isConstant(layer.getBias());
  if (multipliesActivations(op))
    return llvm::none_of(op->getOperands(), isConstant) &&
           llvm::all_of(op->getOpOperands(), takesItsBits);
  // The rest gain too little to be worth a rounding of their own.
  if (auto minimum = dyn_cast<MinimumOp>(op))
    return !isConstant(minimum.getInput()) && isWanted(minimum);
  // A softmax makes a relative error of an absolute one in its input.
  return !isa<SoftmaxOp>(op) &&
         llvm::none_of(getDataOperands(op), isConstant) &&
         isWanted(op->getResult(0));
}

bool RoundingPlan::isWanted(Value tensor) const {
  return isFloat(tensor) && !tensor.getDefiningOp<ConstantOp>() &&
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

/// Returns `tensor` after a round trip through codes of type `element`.
static DequantizeOp createRounding(Value tensor, Type element, Location loc) {
  OpBuilder builder(tensor.getContext());
  builder.setInsertionPointAfterValue(tensor);
  Value codes = QuantizeOp::create(builder, loc,
                                   withElementType(tensor, element), tensor);
  return DequantizeOp::create(builder, loc, tensor.getType(), codes);
}

/// Gives the weights of a recurrence the bits of the layer that feeds it. So
/// the two are promoted or excluded together.
static void roundRecurrence(RecurrenceOp op, const RoundingPlan &plan) {
  Operation *layer = op.getInputs().getDefiningOp();
  while (hasAnyTrait<Rearrangement>(layer))
    layer = layer->getOperand(0).getDefiningOp();
  std::optional<Tensor> weights = matchConstant(op.getWeights()),
                        scales = matchConstant(op.getScales());
  if (!isa_and_present<WeightedOp>(layer) || !plan.isInteger(layer) ||
      !weights || !scales || !isFloat(op.getWeights()) ||
      !findRange(weights->getValues<float>()))
    return;

  int bits = getBits(layer->getResult(0), kWeightBitsAttr);
  auto most = static_cast<float>(llvm::maxIntN(bits));
  Tensor columns = weights->transpose({1, 0}),
         codes(bits == 8 ? ElementKind::I8 : ElementKind::I16,
               columns.getShape());
  std::vector<float> factors = scales->getValues<float>().vec();
  int64_t next = 0;
  for (auto [column, factor] : llvm::enumerate(factors)) {
    ArrayRef<float> values =
        columns.slice(static_cast<int64_t>(column), 1).getValues<float>();
    qkit::Range range = findRange(values).value_or(qkit::Range{0, 0});
    float step = std::max(std::max(-range.min, range.max) / most, FLT_MIN);
    factor *= step;
    visitKind(codes.getKind(), [&]<typename T>(T) {
      for (float value : values)
        codes.getValues<T>()[next++] =
            static_cast<T>(std::nearbyint(value / step));
    });
  }
  OpBuilder builder(op);
  op.getWeightsMutable().set(ConstantOp::create(builder, op.getLoc(),
                                                codes.transpose({1, 0}),
                                                builder.getIntegerType(bits)));
  op.getScalesMutable().set(
      createFloats(builder, op.getLoc(), scales->getShape(), factors));
}

static void explainFloatLayers(FuncOp function, const RoundingPlan &plan) {
  for (WeightedOp op : function.getOps<WeightedOp>()) {
    if (!isFloat(op.getInput()) || plan.isInteger(op))
      continue;
    auto reason = op->getAttrOfType<StringAttr>(kReasonAttr);
    remark::missed(
        op.getLoc(),
        remark::RemarkOpts::name("NotQuantized").category("qkit-quantize"))
        << remark::reason(
               "{0}", reason ? reason.getValue()
                             : "its input or its weights cannot be rounded");
  }
}

namespace {
struct Quantize : qkit::impl::QuantizePassBase<Quantize> {
  using Base::Base;

  void runOnOperation() override {
    FuncOp function = getOperation();
    if (failed(verifyModel(function)))
      return signalPassFailure();
    FailureOr<OpSet> excluded = findLeftOut(function, include, exclude);
    if (failed(excluded))
      return signalPassFailure();

    for (Operation *op : function.getOps<GraphOp>())
      if (getBits(op->getResult(0), kWeightBitsAttr) == kFloatBits)
        excluded->insert(op);
    excludeThresholds(function, *excluded);
    excludeBypasses(function, *excluded);
    RoundingPlan plan(function, *excluded);
    explainFloatLayers(function, plan);
    SmallVector<AttentionOp> attentions;
    for (AttentionOp op : function.getOps<AttentionOp>()) {
      if (op.getRounds() || excluded->contains(op))
        continue;
      op.setRounds(true);
      attentions.push_back(op);
    }
    addKeyLengths(function, attentions);
    for (WeightedOp op : function.getOps<WeightedOp>())
      if (Value sums = op->getResult(0);
          plan.isInteger(op) && plan.isLeftUnrounded(sums))
        setAnnotation(sums, kUnroundedAttr, getAnnotation(sums, kRangeAttr));
    for (RecurrenceOp op : function.getOps<RecurrenceOp>())
      roundRecurrence(op, plan);
    for (Value tensor : plan.getRounded())
      if (failed(roundTensor(tensor, plan)))
        return signalPassFailure();
    for (WeightedOp op : function.getOps<WeightedOp>())
      if (plan.isInteger(op) && failed(roundWeights(op)))
        return signalPassFailure();
    for (Value tensor : getTensors(function))
      for (StringRef name : {kRangeAttr, kBitsAttr, kWeightBitsAttr})
        setAnnotation(tensor, name, nullptr);
  }

  LogicalResult roundTensor(Value tensor, const RoundingPlan &plan);
  LogicalResult roundWeights(WeightedOp op);
};
} // namespace

LogicalResult Quantize::roundTensor(Value tensor, const RoundingPlan &plan) {
  Location loc = tensor.getLoc();
  std::optional<qkit::Range> range = getRange(tensor, kRangeAttr);
  auto hasRange = [](Value other) {
    return getRange(other, kRangeAttr).has_value();
  };
  if (!range && llvm::none_of(getTensors(getOperation()), hasRange))
    return emitError(loc, "no tensor has a range; run qkit-attach-statistics "
                          "and qkit-clip-ranges first");
  if (!range)
    return emitError(loc, "tensor '")
           << getTensorName(tensor)
           << "' has no range; some calibration sample must give it values";
  ElementKind kind = powerOfTwo ? ElementKind::I8 : ElementKind::U8;
  if (getBits(tensor, kBitsAttr) == 16)
    kind = ElementKind::I16;
  QuantParams params = chooseActivationParams(*range, kind, powerOfTwo);
  Type element = getQuantizedType(loc, kind, params.scale, params.zeroPoint);
  auto needsSymmetry = [&](OpOperand &use) {
    auto user = dyn_cast<QuantizableOp>(use.getOwner());
    return user && multipliesActivations(user) &&
           !user.takesCodes(use.getOperandNumber(), element);
  };
  if (element && !powerOfTwo && llvm::any_of(tensor.getUses(), needsSymmetry)) {
    params = chooseActivationParams(range->unite({-range->max, -range->min}),
                                    kind, powerOfTwo);
    element = getQuantizedType(loc, kind, params.scale, int64_t{0});
  }
  if (!element)
    return failure();

  DequantizeOp rounded = createRounding(tensor, element, loc);
  tensor.replaceUsesWithIf(
      rounded, [&](OpOperand &use) { return plan.isInteger(use.getOwner()); });
  return success();
}

LogicalResult Quantize::roundWeights(WeightedOp op) {
  std::optional<FloatLayer> layer = readFloatLayer(op);
  if (!layer)
    return op.emitOpError(
        "cannot be quantized: a weight or bias is not finite");
  Value input = getInputCodes(op);
  int bits = getBits(op->getResult(0), kWeightBitsAttr);
  std::vector<float> scales = chooseWeightScales(
      *layer, {bits, countBits(getElementKind(input)),
               getQuantParams(input).scale, perChannel, powerOfTwo});

  std::optional<int64_t> axis;
  if (perChannel)
    axis = op.getWeightsChannelAxis();
  else
    scales.resize(1);
  Type element = getQuantizedType(
      op.getLoc(), bits == 8 ? ElementKind::I8 : ElementKind::I16, scales,
      Shape(scales.size(), 0), axis, /*dropLowest=*/true);
  if (!element)
    return failure();
  op.getWeightsMutable().set(
      createRounding(op.getWeights(), element, op.getLoc()));
  return success();
}
