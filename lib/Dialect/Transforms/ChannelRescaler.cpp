//===- ChannelRescaler.cpp - Moves scales between layers ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "ChannelRescaler.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/Transforms/FloatLayers.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace qkit;

static bool hasChannels(Value tensor) {
  constexpr int64_t kMostChannels = 1 << 20;
  ArrayRef<int64_t> shape = getShape(tensor);
  return isFloat(tensor) && !tensor.getDefiningOp<ConstantOp>() &&
         shape.size() >= 2 && shape.back() != kDynamic &&
         shape.back() <= kMostChannels;
}

static bool isChannelsLast(Operation *op) {
  auto window = dyn_cast<WindowOp>(op);
  return !window || window.getLayout() == Layout::NHWC;
}

static bool picksChannels(Operation *op) {
  return cast<AxisOp>(op).getAxis() + 1 == getShape(op->getResult(0)).size();
}

/// Returns whether each channel of the result comes from one channel of each
/// operand, in the order that `link` assumes.
static bool keepsChannelsApart(Operation *op) {
  if (isa<AxisOp>(op))
    return isa<ConcatOp>(op) || !picksChannels(op);
  if (isa<WindowOp>(op))
    return isChannelsLast(op);
  return op->hasTrait<Pointwise>() || isa<ReshapeOp>(op);
}

/// Returns the operands whose factors pass through `op` to its result, if it
/// has no others that would be upset.
static ValueRange getPassingOperands(Operation *op) {
  if (op->hasTrait<Homogeneous>() && keepsChannelsApart(op))
    return getDataOperands(op);
  if (auto clip = dyn_cast<ClipOp>(op);
      clip && clip.getMin().isZero() && clip.getMax().isFinite())
    return op->getOperands();
  if (auto minimum = dyn_cast<MinimumOp>(op);
      minimum && minimum.getLimit().getDefiningOp<ConstantOp>() &&
      getShape(minimum.getLimit()) == getShape(minimum.getInput()).take_back())
    return op->getOperands().take_front();
  return {};
}

bool qkit::scalesChannels(Operation *op) {
  auto mul = dyn_cast_if_present<MulOp>(op);
  if (!mul || !hasChannels(mul) || !mul.getRhs().getDefiningOp<ConstantOp>() ||
      mul.getLhs().getType() != mul.getType())
    return false;
  ArrayRef<int64_t> shape = getShape(mul.getRhs());
  return shape.empty() || countElements(shape) == shape.back();
}

ChannelRescaler::ChannelRescaler(FuncOp function) : function(function) {
  unsigned count = 0;
  for (Value tensor : getTensors(function)) {
    if (!hasChannels(tensor))
      continue;
    std::vector<unsigned> &ids = classes[tensor];
    ids.resize(getShape(tensor).back());
    std::iota(ids.begin(), ids.end(), count);
    count += ids.size();
  }

  llvm::IntEqClasses equal(count);
  SmallVector<Value> fixed(function.getArguments());
  for (Operation &op : function.getOps())
    if (!isSizeOp(&op))
      link(&op, equal, fixed);
  equal.compress();
  for (std::vector<unsigned> &ids : llvm::make_second_range(classes))
    for (unsigned &id : ids)
      id = equal[id];

  isFixed.resize(equal.getNumClasses());
  for (Value tensor : fixed)
    for (unsigned id : getClasses(tensor))
      isFixed[id] = true;
  gains.resize(countClasses(), 1);
}

void ChannelRescaler::link(Operation *op, llvm::IntEqClasses &equal,
                           SmallVector<Value> &fixed) {
  if (auto layer = dyn_cast<WeightedOp>(op);
      layer && isChannelsLast(op) &&
      layer.getWeights().getDefiningOp<ConstantOp>() &&
      hasChannels(layer.getInput()) && hasChannels(op->getResult(0))) {
    if (std::optional<FloatLayer> parameters = readFloatLayer(layer)) {
      layers.insert({op, *parameters});
      return;
    }
  }

  if (scalesChannels(op))
    return fixed.push_back(op->getOperand(0));

  if (auto selection = dyn_cast<SelectionOp>(op);
      selection && op->getNumOperands() == 1 && picksChannels(op) &&
      hasChannels(op->getOperand(0)) && hasChannels(op->getResult(0))) {
    for (auto [channel, id] : llvm::enumerate(getClasses(op->getResult(0))))
      if (int64_t source = selection.getSource(static_cast<int64_t>(channel));
          source >= 0)
        equal.join(id, getClasses(op->getOperand(0))[source]);
    return;
  }

  ValueRange passing = getPassingOperands(op);
  ArrayRef<unsigned> result =
      passing.empty() ? ArrayRef<unsigned>() : getClasses(op->getResult(0));
  auto concat = dyn_cast<ConcatOp>(op);
  bool appends = concat && concat.getAxis() + 1 == getShape(concat).size();
  // Flattening repeats the channels. Broadcasting one of them does so too.
  bool passes = !result.empty() && llvm::all_of(passing, [&](Value operand) {
    return hasChannels(operand) &&
           (appends || result.size() % getClasses(operand).size() == 0);
  });
  if (!passes) {
    llvm::append_range(fixed, getDataOperands(op));
    llvm::append_range(fixed, op->getResults());
    return;
  }
  for (Value operand : passing) {
    ArrayRef<unsigned> ids = getClasses(operand);
    for (size_t i = 0, e = appends ? ids.size() : result.size(); i < e; ++i)
      equal.join(result[i], ids[i % ids.size()]);
    if (appends)
      result = result.drop_front(ids.size());
  }
}

ArrayRef<unsigned> ChannelRescaler::getClasses(Value tensor) const {
  auto found = classes.find(tensor);
  return found == classes.end() ? ArrayRef<unsigned>()
                                : ArrayRef(found->second);
}

const FloatLayer *ChannelRescaler::getLayer(Operation *op) const {
  const auto *found = layers.find(op);
  return found == layers.end() ? nullptr : &found->second;
}

SmallVector<ChannelRescaler::Pair> ChannelRescaler::findPairs() const {
  SmallVector<Pair> pairs;
  for (Operation *second : llvm::make_first_range(layers)) {
    Value tensor = second->getOperand(0);
    if (isFixed[getClasses(tensor).front()])
      continue;
    while (tensor.hasOneUse() &&
           getPassingOperands(tensor.getDefiningOp()).size() == 1)
      tensor = tensor.getDefiningOp()->getOperand(0);
    if (tensor.hasOneUse() && getLayer(tensor.getDefiningOp()))
      pairs.push_back(
          {tensor.getDefiningOp<WeightedOp>(), cast<WeightedOp>(second)});
  }
  return pairs;
}

std::vector<qkit::Range> ChannelRescaler::getRanges(Value tensor) const {
  std::vector<Range> ranges = getChannelRanges(tensor);
  for (auto [range, id] : llvm::zip(ranges, getClasses(tensor)))
    for (float *bound : {&range.min, &range.max})
      *bound = static_cast<float>(*bound / gains[id]);
  return ranges;
}

void ChannelRescaler::rescale(ArrayRef<float> factors) {
  auto lookUp = [&](Value tensor) {
    return llvm::map_to_vector(getClasses(tensor), [&](unsigned id) {
      return isFixed[id] ? 1 : factors[id];
    });
  };
  for (auto &[op, layer] : layers) {
    auto inputs = lookUp(op->getOperand(0)), outputs = lookUp(op->getResult(0));
    if (llvm::all_of(llvm::concat<float>(inputs, outputs),
                     [](float factor) { return factor == 1; }))
      continue;
    layer.forEachWeight([&](float &weight, int64_t output, int64_t input) {
      weight = weight * inputs[input] / outputs[output];
    });
    for (auto [bias, factor] :
         llvm::zip_equal(layer.bias.getValues<float>(), outputs))
      bias /= factor;
  }
  for (auto [id, gain] : llvm::enumerate(gains))
    gain *= isFixed[id] ? 1 : factors[id];
}

bool ChannelRescaler::hasChanged(Value tensor) const {
  return llvm::any_of(getClasses(tensor),
                      [&](unsigned id) { return gains[id] != 1; });
}

void ChannelRescaler::updateAnnotations(Value tensor) {
  // A histogram of all channels does not survive, but their own ranges do.
  setAnnotation(tensor, kDistributionAttr, nullptr);
  setAnnotation(tensor, kObservedAttr, nullptr);
  if (std::vector<Range> ranges = getRanges(tensor); !ranges.empty()) {
    setChannelRanges(tensor, ranges);
    setRange(tensor, kObservedAttr,
             std::accumulate(ranges.begin(), ranges.end(), ranges.front(),
                             std::mem_fn(&Range::unite)));
  }

  Rescaling earlier = getRescaling(tensor);
  SmallVector<float> newGains;
  for (auto [channel, id] : llvm::enumerate(getClasses(tensor))) {
    double gain = earlier.gains.empty() ? 1 : earlier.gains[channel];
    newGains.push_back(static_cast<float>(gain * gains[id]));
  }
  Builder builder(tensor.getContext());
  setAnnotation(tensor, kGainsAttr, builder.getDenseF32ArrayAttr(newGains));
}

/// Replaces a clip or a minimum by one with a limit for each channel.
void ChannelRescaler::updateLimit(Operation *op) {
  auto clip = dyn_cast<ClipOp>(op);
  std::optional<Tensor> former =
      clip ? std::nullopt : matchConstant(op->getOperand(1));
  SmallVector<float> limits;
  for (auto [channel, id] : llvm::enumerate(getClasses(op->getResult(0)))) {
    float limit = clip ? clip.getMax().convertToFloat()
                       : former->getValues<float>()[channel];
    limits.push_back(static_cast<float>(limit / gains[id]));
  }

  IRRewriter rewriter(op);
  Value constant =
      createFloats(rewriter, op->getLoc(), std::ssize(limits), limits);
  if (!clip)
    return op->setOperand(1, constant);
  auto relu =
      ReluOp::create(rewriter, op->getLoc(), clip.getType(), clip.getInput());
  auto minimum =
      MinimumOp::create(rewriter, op->getLoc(), clip.getType(), relu, constant);
  relu->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  minimum->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  rewriter.replaceOp(op, minimum);
}

void ChannelRescaler::updateFactors(MulOp op) {
  Tensor former = *matchConstant(op.getRhs());
  SmallVector<float> factors;
  for (auto [channel, id] : llvm::enumerate(getClasses(op)))
    factors.push_back(static_cast<float>(
        former.getValues<float>()[channel % former.size()] / gains[id]));
  OpBuilder builder(op);
  op.getRhsMutable().set(
      createFloats(builder, op.getLoc(), std::ssize(factors), factors));
}

void ChannelRescaler::commit() {
  for (auto &[op, parameters] : layers) {
    auto layer = cast<WeightedOp>(op);
    if (!hasChanged(layer.getInput()) && !hasChanged(op->getResult(0)))
      continue;
    OpBuilder builder(op);
    Type f32 = builder.getF32Type();
    layer.getWeightsMutable().set(
        createWeights(builder, layer, parameters.weights, f32));
    layer.getBiasMutable().set(
        ConstantOp::create(builder, op->getLoc(), parameters.bias, f32));
  }
  for (Value tensor :
       llvm::filter_to_vector(getTensors(function),
                              [&](Value next) { return hasChanged(next); })) {
    updateAnnotations(tensor);
    if (auto mul = tensor.getDefiningOp<MulOp>())
      updateFactors(mul);
    if (isa<ClipOp, MinimumOp>(tensor.getDefiningOp()))
      updateLimit(tensor.getDefiningOp());
  }
  eraseUnusedConstants(function);
}
