//===- Quantizer.cpp - From a float model to an integer one ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Quantizer/Quantizer.h"

#include "Layerwise.h"
#include "Phases.h"
#include "Promotion.h"
#include "Scores.h"
#include "StageQuantizer.h"
#include "TokenScales.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Engine/Stages.h"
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
    if (std::optional<Fingerprint> own = getFingerprint(tensor);
        own && observed.layer && !own->matches(*observed.layer))
      return makeError(
          "the statistics are of another model: other weights computed "
          "tensor '{0}'; calibrate again",
          key);
    // A tensor that was always empty has no range, and so cannot be rounded.
    if (observed.values.empty())
      continue;
    setRange(tensor, kObservedAttr, observed.range);
    attachDistribution(tensor, observed);
    if (!observed.channels.empty() && getShape(tensor).size() > 1 &&
        std::ssize(observed.channels) == getShape(tensor).back())
      setChannelRanges(tensor, observed.channels);
  }
  return llvm::Error::success();
}

static Expected<Statistics> calibrate(const Model &model, Samples samples,
                                      const QuantizerOptions &options) {
  Expected<Calibrator> calibrator = Calibrator::create(model, options.threads);
  if (!calibrator)
    return calibrator.takeError();
  for (auto [index, sample] : llvm::enumerate(samples)) {
    if (llvm::Error error = calibrator->observe(sample))
      return error;
    options.report("calibrating again", index + 1, samples.size());
  }
  return calibrator->take();
}

/// What was measured of a model does not hold for one that is made from it.
static llvm::Error prepare(ModelIR &ir) {
  FuncOp function = ir.getFunction();
  for (unsigned output = 0; output < function.getNumResults(); ++output)
    function.removeResultAttr(output,
                              StringAttr::get(ir.getContext(), kQualityAttr));
  return ir.run(buildPreparePipeline);
}

/// Returns whether a tensor may get a rounding, or be exported with one.
static bool needsRange(Value tensor) {
  // A tensor on its way into a relu is never rounded, and pooled features on
  // their way into a reshape keep their whole range.
  if (tensor.hasOneUse() && tensor.user_begin()->hasTrait<KeepsCodes>())
    return false;
  return !getRescaling(tensor).gains.empty() ||
         llvm::any_of(tensor.getUsers(), [](Operation *user) {
           return user->hasTrait<KeepsCodes>() || isa<LayerOp>(user) ||
                  (isa<QuantizableOp>(user) &&
                   !user->getOperands().back().getDefiningOp<ConstantOp>());
         });
}

/// Equalization keeps the ranges of all the data, but not the distributions of
/// the tensors that it rescales. The parts of attention have neither.
static SmallVector<Value> findStale(FuncOp function) {
  return llvm::filter_to_vector<6>(getObservable(function), [](Value tensor) {
    return !getAnnotation(tensor, kDistributionAttr) &&
           !getAnnotation(tensor, kRangeAttr) && needsRange(tensor);
  });
}

/// Runs the equalized model on the samples, once for all that is learned from
/// them: its scores, what its layers read, and the stale distributions.
static llvm::Error replay(ModelIR &ir, size_t fittedCount, Evaluator &evaluator,
                          Refiner &refiner, const QuantizerOptions &options) {
  SmallVector<Value> stale = findStale(ir.getFunction());
  SetVector<Value> exposed(llvm::from_range, stale);
  exposed.insert_range(refiner.getInputs());
  if (exposed.empty() && !evaluator.hasScores())
    return llvm::Error::success();
  DenseMap<Value, size_t> positions;
  for (auto [position, tensor] : llvm::enumerate(exposed))
    positions[tensor] = position;
  auto session = startScoring(ir, exposed.getArrayRef(), options.threads);
  if (!session)
    return session.takeError();

  std::vector<TensorStatistics> observed(stale.size());
  size_t done = 0;
  auto observe = [&](ArrayRef<Tensor> inputs, ArrayRef<Tensor> values) {
    int64_t count = countSamples((*session)->getModel(), inputs);
    (*session)->getPool().forEach(std::ssize(stale), [&](int64_t i) {
      // Calibration has found these finite.
      std::ignore = observed[i].observe(values[i], count);
    });
    refiner.observe(llvm::map_to_vector(refiner.getInputs(), [&](Value input) {
      return values[positions[input]];
    }));
    options.report("replaying samples", ++done, fittedCount);
  };
  if (llvm::Error error = evaluator.record(**session, observe))
    return error;
  for (auto [tensor, own] : llvm::zip_equal(stale, observed)) {
    if (own.values.empty())
      continue;
    setRange(
        tensor, kObservedAttr,
        own.range.unite(getRange(tensor, kObservedAttr).value_or(own.range)));
    attachDistribution(tensor, own);
  }
  return refiner.finishObserving();
}

namespace {
/// The samples that calibration has kept, by their use.
struct SampleSets {
  static Expected<SampleSets> choose(const Model &model,
                                     const Statistics &statistics,
                                     const QuantizerOptions &options);

  Evaluator createEvaluator(FuncOp reference) const {
    return {reference, sequences, fitted, heldOut, extremes};
  }

  Sequences sequences;
  std::vector<ArrayRef<Tensor>> fitted, heldOut, extremes;
};
} // namespace

Expected<SampleSets> SampleSets::choose(const Model &model,
                                        const Statistics &statistics,
                                        const QuantizerOptions &options) {
  constexpr size_t kFewestForBudget = 4, kFewestToSpare = 12,
                   kShapesOfExtremes = 4;
  Expected<Sequences> sequences =
      Sequences::sample(model, statistics.getKept(), options.threads);
  if (!sequences)
    return sequences.takeError();
  std::vector<ArrayRef<Tensor>> calls = sequences->getCalls();
  ShapeFilter shapes(model, calls);
  std::vector<ArrayRef<Tensor>> kept =
      shapes.takeCommonest(calls, kFewestToSpare);
  if (kept.empty())
    return makeError("the calibration data has no samples");
  if (options.minSqnr && kept.size() < kFewestForBudget)
    return makeError(
        "min_sqnr needs at least {0} different samples, but there are {1}",
        kFewestForBudget, kept.size());

  // Weights that were fitted to a sample flatter it, so a third is left to
  // judge by.
  size_t count =
      options.minSqnr || kept.size() >= kFewestToSpare ? kept.size() / 3 : 0;
  return SampleSets{
      std::move(*sequences), ArrayRef(kept).drop_back(count),
      ArrayRef(kept).take_back(count),
      shapes.takeFirst(statistics.extremes.getCalls(), kShapesOfExtremes)};
}

/// Layers are not promoted to make up for tables of 4 or 2 bits, so the search
/// has compared with a model that has those. The quality must count them.
static Expected<Evaluation>
evaluateAgainstFloatTables(QdqModel &qdq, const Model &model,
                           const SampleSets &sets,
                           const QuantizerOptions &options) {
  QuantizeOptions passes = options.passes;
  passes.tables = std::nullopt;
  ModelIR ir(model);
  if (llvm::Error error = ir.run([&](OpPassManager &pm) {
        buildPreparePipeline(pm);
        buildPackingPipeline(pm, passes);
      }))
    return error;
  Evaluator evaluator = sets.createEvaluator(ir.getFunction());
  auto session = startScoring(ir, {}, options.threads);
  if (!session)
    return session.takeError();
  if (llvm::Error error = evaluator.record(**session))
    return error;
  return qdq.evaluate(evaluator, options.threads);
}

/// If every sample has a state at its start, nothing shows how far it will take
/// the tensors that follow from it. An empty cache changes no range.
static void keepUnseenStateInFloat(FuncOp function,
                                   const Sequences &sequences) {
  DenseSet<Value> unseen;
  for (BlockArgument input : function.getArguments())
    if (size_t number = input.getArgNumber();
        getFeeder(input) && !sequences.showsState(number) &&
        sequences.getCalls().front()[number].size() > 0)
      unseen.insert(input);
  for (Operation *op : function.getOps<GraphOp>()) {
    if (llvm::none_of(op->getOperands(),
                      [&](Value operand) { return unseen.contains(operand); }))
      continue;
    unseen.insert_range(op->getResults());
    if (isa<ContractionOp>(op))
      raiseBits(op->getResult(0), kWeightBitsAttr, kFloatBits,
                "no sample shows its state change; calibrate on sequences");
  }
}

static llvm::Error level(ModelIR &ir, const SampleSets &sets,
                         const QuantizerOptions &options) {
  if (llvm::Error error = ir.run(
          [&](OpPassManager &pm) { buildPackingPipeline(pm, options.passes); }))
    return error;
  if (llvm::Error error = chooseTokenScales(ir, sets.fitted, options))
    return error;
  return ir.run(
      [&](OpPassManager &pm) { buildEqualizingPipeline(pm, options.passes); });
}

/// Takes the levelled graph of `model` to integers.
static Expected<Model> refine(std::unique_ptr<ModelIR> ir, const Model &model,
                              const SampleSets &sets,
                              const QuantizerOptions &options) {
  Evaluator evaluator = sets.createEvaluator(ir->getFunction());
  Refiner refiner(ir->getFunction(), std::ssize(sets.fitted), options);
  if (llvm::Error error =
          replay(*ir, sets.fitted.size(), evaluator, refiner, options))
    return error;
  Expected<Model> equalized = ir->freeze();
  if (!equalized)
    return equalized.takeError();
  ir.reset();

  PromotionSearch search = {*equalized, refiner, evaluator, options};
  std::optional<Budget> budget;
  if (options.hasBudget())
    budget.emplace(model, sets.sequences, sets.heldOut, options);
  auto narrow = search.narrow(budget ? &*budget : nullptr);
  if (!narrow)
    return narrow.takeError();
  Expected<Attempt> best = *narrow  ? std::move(**narrow)
                           : budget ? search.meetBudget(*budget)
                                    : search.meetQualityFloor();
  if (!best)
    return best.takeError();
  if (options.passes.hasNarrowTables() && evaluator.hasScores())
    if (llvm::Error error =
            evaluateAgainstFloatTables(*best->qdq, model, sets, options)
                .moveInto(best->evaluation))
      return error;
  return best->qdq->finish(best->evaluation.qualities);
}

Expected<Model> qkit::quantize(const Model &model, const Statistics &statistics,
                               const QuantizerOptions &options) {
  DefaultFloatMode floatMode;
  if (model.hasStages())
    return quantizeStages(model, statistics, options);
  Expected<SampleSets> sets = SampleSets::choose(model, statistics, options);
  if (!sets)
    return sets.takeError();
  // A range that has seen a sample flatters it too. Among few samples, that
  // would hide all clipping from a budget.
  std::optional<Statistics> recalibrated;
  if (options.minSqnr && statistics.sampleCount <= 3 * std::ssize(sets->fitted))
    if (llvm::Error error =
            calibrate(model, sets->fitted, options).moveInto(recalibrated))
      return error;

  auto ir = std::make_unique<ModelIR>(model);
  if (llvm::Error error = prepare(*ir))
    return error;
  if (suitsLayerwise(ir->getFunction(), options)) {
    Expected<std::optional<Model>> result =
        quantizeLayerwise(*ir, model, sets->fitted, sets->heldOut, options);
    if (!result)
      return result.takeError();
    if (*result)
      return std::move(**result);

    // Promotion needs the ranges of all tensors.
    ir = std::make_unique<ModelIR>(model);
    if (llvm::Error error = prepare(*ir))
      return error;
    if (llvm::Error error = calibrate(model, statistics.getKept(), options)
                                .moveInto(recalibrated))
      return error;
  }
  if (llvm::Error error = attachStatistics(
          ir->getFunction(), recalibrated ? *recalibrated : statistics))
    return error;
  keepUnseenStateInFloat(ir->getFunction(), sets->sequences);
  if (llvm::Error error = level(*ir, *sets, options))
    return error;
  return refine(std::move(ir), model, *sets, options);
}

Expected<std::optional<Model>> qkit::runPhase(Phase phase, const Model &model,
                                              const Statistics &statistics,
                                              const QuantizerOptions &options) {
  DefaultFloatMode floatMode;
  auto ir = std::make_unique<ModelIR>(model);
  bool isAttached =
      !model.hasStages() &&
      llvm::any_of(getTensors(ir->getFunction()), [](Value tensor) {
        return getRange(tensor, kObservedAttr).has_value();
      });
  if (phase == Phase::Attach || !isAttached) {
    bool needsSource = model.hasStages() || model.countTies() > 0 ||
                       options.hasBudget() || options.passes.hasNarrowTables();
    if (!needsSource)
      if (llvm::Error error = prepare(*ir))
        return error;
    if (needsSource || suitsLayerwise(ir->getFunction(), options)) {
      if (phase != Phase::Refine)
        return std::nullopt;
      return quantize(model, statistics, options);
    }
    if (phase != Phase::Attach)
      return makeError(
          "no tensor has statistics; run qkit-attach-statistics first");
    if (llvm::Error error = attachStatistics(ir->getFunction(), statistics))
      return error;
    return ir->freeze();
  }

  Expected<SampleSets> sets = SampleSets::choose(model, statistics, options);
  if (!sets)
    return sets.takeError();
  if (phase == Phase::Refine)
    return refine(std::move(ir), model, *sets, options);
  if (llvm::Error error = level(*ir, *sets, options))
    return error;
  return ir->freeze();
}

Expected<bool> qkit::quantizesLayerwise(const Model &model,
                                        const QuantizerOptions &options) {
  if (model.hasStages())
    return false;
  ModelIR ir(model);
  if (ir.getFunction().getOps<AttentionOp>().empty() &&
      ir.getFunction().getOps<SoftmaxOp>().empty())
    return false;
  if (llvm::Error error = prepare(ir))
    return error;
  return suitsLayerwise(ir.getFunction(), options);
}

Expected<Model> qkit::quantizeWithoutData(const Model &model,
                                          const QuantizeOptions &options) {
  if (model.hasStages())
    return quantizeStagesWithoutData(model, options);
  ModelIR ir(model);
  if (llvm::Error error = prepare(ir))
    return error;
  if (llvm::Error error = ir.run(
          [&](OpPassManager &pm) { buildDataFreePipeline(pm, options); }))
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
  return mapStages(model, [&](const Model &stage) -> Expected<Model> {
    ModelIR ir(stage);
    if (llvm::Error error = prepare(ir))
      return error;
    if (llvm::Error error = ir.run([&](OpPassManager &pm) {
          pm.addNestedPass<FuncOp>(
              createEqualizePass({.threshold = threshold}));
        }))
      return error;
    return ir.freeze();
  });
}
