//===- PrecisionPlan.cpp - What is promoted, at what cost -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "PrecisionPlan.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/FloatLayers.h"
#include "qkit/Support/Interruption.h"

using namespace mlir;
using namespace qkit;

/// Returns `tensor` and those that keep its codes.
static SetVector<Value> followCodes(Value tensor) {
  SetVector<Value> tensors;
  tensors.insert(tensor);
  for (size_t i = 0; i < tensors.size(); ++i)
    for (Operation *user : tensors[i].getUsers())
      if (user->hasTrait<KeepsCodes>() && getDataOperands(user).size() == 1)
        tensors.insert(user->getResult(0));
  return tensors;
}

Expected<PrecisionPlan> PrecisionPlan::create(QdqModel &qdq,
                                              const Model &equalized,
                                              ArrayRef<Tensor> sample,
                                              bool hasBudget) {
  ModelIR sized(equalized);
  if (llvm::Error error = sized.run([&](OpPassManager &pm) {
        pm.addNestedPass<FuncOp>(createSpecializeShapesPass(
            {.shapes = spellShapes(sample), .fixLengths = true}));
      }))
    return error;
  PrecisionPlan plan(hasBudget ? Floats::Never : Floats::IfFaster);
  llvm::StringMap<Value> withSizes;
  for (Value tensor : getTensors(sized.getFunction())) {
    if (tensor.getDefiningOp<ConstantOp>())
      continue;
    withSizes.try_emplace(getTensorName(tensor), tensor);
    constexpr double kCyclesPerProduct = 0.06, kCyclesPerElement = 1;
    plan.floatCycles +=
        kCyclesPerElement *
        static_cast<double>(countElements(getShape(tensor), /*dynamicSize=*/1));
    if (Operation *op = tensor.getDefiningOp())
      plan.floatCycles +=
          kCyclesPerProduct * static_cast<double>(countMultiplies(op));
  }
  auto getSized = [&](Value tensor) {
    Value match = withSizes.lookup(getTensorName(tensor));
    return match ? match : tensor;
  };

  FuncOp function = qdq.getIR().getFunction();
  DenseMap<Operation *, size_t> readerOf;
  double total = 0;
  for (Operation &op : function.getOps()) {
    auto layer = dyn_cast<WeightedOp>(op);
    if (layer ? !layer.getWeights().getDefiningOp<DequantizeOp>() ||
                    !isFloat(layer.getInput())
              : !multipliesActivations(&op))
      continue;
    Operation *own = getSized(op.getResult(0)).getDefiningOp();
    Widths widths = {};
    if (layer && qdq.hasRoundedWeights(layer))
      widths.hasWideInput = countBits(getElementKind(getInputCodes(layer))) > 8;
    widths.hasWideWeights = layer && !qdq.hasRoundedWeights(layer);
    readerOf[&op] = plan.readers.size();
    plan.readers.push_back({getTensorName(op.getResult(0)).str(),
                            LayerCost::estimate(own),
                            widths,
                            {},
                            3 * estimateByteCycles(own->getOperand(0))});
    total += plan.readers.back().cost.ofCodes[0][0];
    if (llvm::Error error = checkInterruption())
      return error;
  }
  // A promotion that seems free still makes a model larger and less portable.
  constexpr double kLeastShare = 0.002;
  plan.leastCost += kLeastShare * total;

  auto reach = [&](Operation *op) {
    if (auto reader = readerOf.find(op); reader != readerOf.end()) {
      plan.roundings.back().readers.push_back(reader->second);
      plan.readers[reader->second].roundings.push_back(plan.size() - 1);
    }
  };
  for (Value tensor : getTensors(function)) {
    Operation *op = tensor.getDefiningOp();
    if (qdq.hasRoundedWeights(op) && isa<AttentionOp>(op)) {
      plan.roundings.push_back({tensor,
                                {getTensorName(tensor).str(), true, kFloatBits},
                                plan.readers[readerOf.at(op)].cost.ofFloats});
    } else if (qdq.hasRoundedWeights(op)) {
      // A float row is four times as much to fetch.
      bool isTable = isa<BagOp>(op);
      plan.roundings.push_back(
          {tensor,
           {getTensorName(tensor).str(), true, isTable ? kFloatBits : 16},
           isTable ? 3 * estimateByteCycles(getSized(tensor)) : 0});
      reach(op);
    } else if (QuantizeOp rounding = getRounding(tensor);
               rounding && countBits(getElementKind(rounding)) == 8 &&
               !rounding.getInput().getDefiningOp<ConstantOp>()) {
      Value exact = rounding.getInput();
      plan.roundings.push_back({tensor,
                                {getTensorName(exact).str(), false, 16},
                                estimateByteCycles(getSized(exact))});
      for (Value codes : followCodes(tensor))
        llvm::for_each(codes.getUsers(), reach);
    }
  }
  return plan;
}

SmallVector<size_t> PrecisionPlan::getOpen() const {
  return llvm::filter_to_vector<6>(llvm::seq(size()), [&](size_t rounding) {
    return !roundings[rounding].isPromoted;
  });
}

void PrecisionPlan::setPromoted(size_t rounding, bool isPromoted) {
  roundings[rounding].isPromoted = isPromoted;
}

std::pair<double, bool>
PrecisionPlan::decide(const Reader &reader, std::optional<size_t> added) const {
  Widths widths = reader.widths;
  bool isReached = false;
  for (size_t rounding : reader.roundings) {
    if (!roundings[rounding].isPromoted && rounding != added)
      continue;
    isReached = true;
    (isOfWeights(rounding) ? widths.hasWideWeights : widths.hasWideInput) =
        true;
  }
  double ofCodes =
             reader.cost.ofCodes[widths.hasWideInput][widths.hasWideWeights],
         ofFloats = reader.cost.ofFloats + reader.floatTraffic;
  bool getsFloats =
      isReached && (policy == Floats::Always ||
                    (policy == Floats::IfFaster && ofFloats < ofCodes));
  return {getsFloats ? ofFloats : ofCodes, getsFloats};
}

double PrecisionPlan::getCost(size_t rounding) const {
  double cycles = roundings[rounding].cycles;
  for (size_t reader : roundings[rounding].readers)
    cycles += decide(readers[reader], rounding).first -
              decide(readers[reader], std::nullopt).first;
  return std::max(cycles, 0.0) + leastCost;
}

void PrecisionPlan::promoteCheapVectors() {
  for (size_t rounding : getOpen()) {
    ArrayRef<int64_t> shape = getShape(getTensor(rounding));
    bool isVector = shape.size() > 1 &&
                    llvm::all_of(shape.drop_front().drop_back(),
                                 [](int64_t size) { return size == 1; });
    if (isVector && !isOfWeights(rounding) &&
        getCost(rounding) <= 2 * leastCost)
      setPromoted(rounding, true);
  }
}

std::vector<Promotion> PrecisionPlan::getPromotions() const {
  std::vector<Promotion> promotions;
  for (const Rounding &rounding : roundings)
    if (rounding.isPromoted)
      promotions.push_back(rounding.promotion);
  for (const Reader &reader : readers)
    if (decide(reader, std::nullopt).second)
      promotions.push_back({reader.tensor, true, kFloatBits});
  return promotions;
}
