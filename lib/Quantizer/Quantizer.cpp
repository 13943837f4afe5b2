//===- Quantizer.cpp - From a float model to an integer one ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Quantizer/Quantizer.h"

#include "Promotion.h"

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
    if (std::optional<Fingerprint> own = getFingerprint(tensor);
        own && observed.layer && !own->matches(*observed.layer))
      return makeError(
          "the statistics are of another model: other weights computed "
          "tensor '{0}'; calibrate again",
          key);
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
  // Each other shape would take two more compiles.
  std::vector<ArrayRef<Tensor>> extremes = statistics.extremes.getCalls();
  llvm::erase_if(extremes, [&](ArrayRef<Tensor> call) {
    return call.size() != kept.front().size() ||
           keepCommonestShape(model, {kept.front(), call}).size() == 1;
  });
  return options.hasBudget()
             ? meetBudget(model, *equalized, samples, heldOut, options)
             : avoidRuin(*equalized, samples, extremes, options);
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
