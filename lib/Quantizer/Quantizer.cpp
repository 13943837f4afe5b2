//===- Quantizer.cpp - From a float model to an integer one ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Quantizer/Quantizer.h"

#include "Budget.h"
#include "Refinement.h"
#include "Sensitivity.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Quantizer/Calibrator.h"

using namespace mlir;
using namespace qkit;

static void attachDistribution(Value tensor,
                               const TensorStatistics &statistics) {
  setAnnotation(
      tensor, kDistributionAttr,
      DistributionAttr::get(tensor.getContext(), statistics.getDistribution()));
}

static llvm::Error attachStatistics(FuncOp function,
                                    const Statistics &statistics) {
  for (Value tensor : getObservable(function)) {
    std::string key = getStatisticsKey(tensor);
    auto found = statistics.tensors.find(key);
    if (found == statistics.tensors.end())
      return makeError(
          "the statistics are of another model: they lack tensor '{0}'", key);
    const TensorStatistics &observed = found->second;
    setRange(tensor, kObservedAttr, observed.range);
    attachDistribution(tensor, observed);
    if (!observed.channels.empty() && getShape(tensor).size() > 1 &&
        std::ssize(observed.channels) == getShape(tensor).back())
      setChannelRanges(tensor, observed.channels);
  }
  return llvm::Error::success();
}

static Expected<Statistics> replay(Expected<Calibrator> calibrator,
                                   Samples samples,
                                   const QuantizerOptions &options) {
  if (!calibrator)
    return calibrator.takeError();
  for (auto [index, sample] : llvm::enumerate(samples)) {
    if (llvm::Error error = calibrator->observe(sample))
      return error;
    options.report("replaying samples", index + 1, samples.size());
  }
  return calibrator->take();
}

/// Equalization keeps the ranges of all the data, but the distributions of the
/// tensors that it rescales have to be taken again, from the samples that were
/// kept.
static llvm::Error restoreDistributions(ModelIR &ir, Samples samples,
                                        const QuantizerOptions &options) {
  // A tensor on its way into a relu is never rounded, and pooled features on
  // their way into a reshape keep their whole range.
  auto stale =
      llvm::filter_to_vector(getObservable(ir.getFunction()), [](Value tensor) {
        return !getAnnotation(tensor, kDistributionAttr) &&
               !(tensor.hasOneUse() &&
                 tensor.user_begin()->hasTrait<KeepsCodes>());
      });
  if (stale.empty())
    return llvm::Error::success();
  Statistics replayed;
  if (llvm::Error error =
          replay(Calibrator::create(ir, stale, /*threads=*/0), samples, options)
              .moveInto(replayed))
    return error;
  for (Value tensor : stale) {
    const TensorStatistics &observed =
        replayed.tensors[getStatisticsKey(tensor)];
    setRange(tensor, kObservedAttr,
             observed.range.unite(
                 getRange(tensor, kObservedAttr).value_or(observed.range)));
    attachDistribution(tensor, observed);
  }
  return llvm::Error::success();
}

namespace {
/// Quantizes one equalized model, as often as a budget needs.
class Quantizer {
public:
  Quantizer(Model equalized, Samples samples, const QuantizerOptions &options)
      : equalized(std::move(equalized)), samples(samples), options(options) {}

  Expected<Model> quantize(ArrayRef<Promotion> promotions) const;
  Expected<std::vector<Promotion>> rank() const;
  bool hasPackedTables() const {
    ModelIR ir(equalized);
    return llvm::any_of(ir.getFunction().getOps<BagOp>(),
                        [](BagOp op) { return op.getBitsAttr(); });
  }

private:
  llvm::Error placeRoundings(ModelIR &ir, ArrayRef<Promotion> promotions) const;

  Model equalized;
  Samples samples;
  const QuantizerOptions &options;
};

} // namespace

llvm::Error Quantizer::placeRoundings(ModelIR &ir,
                                      ArrayRef<Promotion> promotions) const {
  for (Value tensor : getTensors(ir.getFunction())) {
    for (const Promotion &promotion : promotions) {
      if (tensor.getDefiningOp<ConstantOp>() ||
          promotion.tensor != getTensorName(tensor))
        continue;
      if (!promotion.isWeights || tensor.getDefiningOp<WeightedOp>())
        raiseBits(tensor, promotion.isWeights ? kWeightBitsAttr : kBitsAttr, 16,
                  "promoted to meet the budget");
    }
  }
  return ir.run(
      [&](OpPassManager &pm) { buildRoundingPipeline(pm, options.passes); });
}

Expected<Model> Quantizer::quantize(ArrayRef<Promotion> promotions) const {
  ModelIR ir(equalized);
  if (llvm::Error error = placeRoundings(ir, promotions))
    return error;
  if (options.biasCorrection || options.errorFeedback)
    if (llvm::Error error = refineLayers(ir, samples, options))
      return error;
  if (llvm::Error error = ir.run(buildIntegerPipeline))
    return error;
  return ir.freeze();
}

Expected<std::vector<Promotion>> Quantizer::rank() const {
  ModelIR ir(equalized);
  if (llvm::Error error = placeRoundings(ir, {}))
    return error;
  return rankPromotions(ir, samples, options);
}

/// Finds the shortest start of the ranking that meets the budget, taking it
/// that more promotions do no harm.
static Expected<Model> meetBudget(const Quantizer &quantizer,
                                  const Budget &budget) {
  std::optional<Model> best;
  auto attempt = [&](ArrayRef<Promotion> promotions) -> Expected<std::string> {
    Expected<Model> model = quantizer.quantize(promotions);
    if (!model)
      return model.takeError();
    Expected<std::string> shortfall = budget.findShortfall(*model);
    if (shortfall && shortfall->empty())
      best = std::move(*model);
    return shortfall;
  };

  std::string shortfall;
  if (llvm::Error error = attempt({}).moveInto(shortfall))
    return error;
  if (best)
    return *best;
  std::vector<Promotion> ranked;
  if (llvm::Error error = quantizer.rank().moveInto(ranked))
    return error;
  if (llvm::Error error = attempt(ranked).moveInto(shortfall))
    return error;
  if (!best)
    return makeError(
        "cannot meet the budget: even with 16 bits throughout, {0}{1}",
        shortfall,
        quantizer.hasPackedTables() ? "; tables keep their bits, so try a "
                                      "larger embedding_bits, or None"
                                    : "");

  for (size_t tooFew = 0, enough = ranked.size(); tooFew + 1 < enough;) {
    size_t count = (tooFew + enough) / 2;
    if (llvm::Error error =
            attempt(ArrayRef(ranked).take_front(count)).moveInto(shortfall))
      return error;
    (shortfall.empty() ? enough : tooFew) = count;
  }
  return *best;
}

static Expected<Model> equalizeWithData(const Model &model,
                                        const Statistics &statistics,
                                        Samples samples,
                                        const QuantizerOptions &options) {
  ModelIR ir(model);
  if (llvm::Error error = ir.run(buildPreparePipeline))
    return error;
  if (llvm::Error error = attachStatistics(ir.getFunction(), statistics))
    return error;
  if (llvm::Error error = ir.run([&](OpPassManager &pm) {
        buildPackingPipeline(pm, options.passes);
        buildEqualizingPipeline(pm, options.passes);
      }))
    return error;
  if (llvm::Error error = restoreDistributions(ir, samples, options))
    return error;
  return ir.freeze();
}

Expected<Model> qkit::quantize(const Model &model, const Statistics &statistics,
                               const QuantizerOptions &options) {
  DefaultFloatMode floatMode;
  std::vector<ArrayRef<Tensor>> kept =
      keepCommonestShape(model, statistics.getKept());
  if (kept.empty())
    return makeError("the calibration data has no samples");
  if (llvm::Error error = model.checkInputs(kept.front()))
    return makeError("the statistics are of another model: {0}",
                     llvm::toString(std::move(error)));

  // Weights that were fitted to a sample flatter it, so a quarter is left to
  // judge by.
  size_t heldOutCount = options.minSqnr ? kept.size() / 4 : 0;
  Samples samples = ArrayRef(kept).drop_back(heldOutCount);
  Samples heldOut = ArrayRef(kept).take_back(heldOutCount);

  if (options.minSqnr && heldOutCount == 0)
    return makeError("min_sqnr needs at least 4 different samples of one "
                     "shape, but there are {0}",
                     kept.size());

  // So do ranges that have seen it. Among few samples, that would hide all
  // clipping.
  std::optional<Statistics> withoutHeldOut;
  if (options.minSqnr && statistics.sampleCount <= 2 * std::ssize(kept))
    if (llvm::Error error =
            replay(Calibrator::create(model, /*threads=*/0), samples, options)
                .moveInto(withoutHeldOut))
      return error;

  Expected<Model> equalized = equalizeWithData(
      model, withoutHeldOut ? *withoutHeldOut : statistics, samples, options);
  if (!equalized)
    return equalized.takeError();
  Quantizer quantizer(std::move(*equalized), samples, options);
  if (!options.minSqnr && !options.metric)
    return quantizer.quantize({});
  return meetBudget(quantizer, Budget(model, heldOut, options));
}

Expected<Model> qkit::quantizeWithoutData(const Model &model,
                                          const QuantizeOptions &options) {
  ModelIR ir(model);
  if (llvm::Error error = ir.run([&](OpPassManager &pm) {
        buildPreparePipeline(pm);
        buildPackingPipeline(pm, options);
      }))
    return error;
  FuncOp function = ir.getFunction();
  bool hasTables = !function.getOps<BagOp>().empty();
  if ((hasTables && options.tables) || !function.getOps<BinaryOp>().empty())
    return ir.freeze();

  std::string problem = hasTables ? "its tables are to stay in float"
                                  : "the model has no table or binary layer";
  for (WeightedOp op : function.getOps<WeightedOp>()) {
    if (auto reason = op->getAttrOfType<StringAttr>(kReasonAttr)) {
      problem = Origin::get(op.getLoc()).describe() + ": " + reason.str();
      break;
    }
  }
  return makeError("there is nothing to quantize without calibration data, "
                   "which all but tables and binary layers need: {0}",
                   problem);
}

Expected<Model> qkit::equalize(const Model &model, double threshold) {
  ModelIR ir(model);
  if (llvm::Error error = ir.run([&](OpPassManager &pm) {
        buildPreparePipeline(pm);
        pm.addNestedPass<FuncOp>(createEqualizePass({.threshold = threshold}));
      }))
    return error;
  return ir.freeze();
}
