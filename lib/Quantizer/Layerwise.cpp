//===- Layerwise.cpp - Quantizing a layer at a time -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Layerwise.h"

#include "Evaluation.h"
#include "Scores.h"
#include "SiteRounder.h"
#include "Sweep.h"
#include "TiedTables.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/Caches.h"
#include "qkit/Dialect/Transforms/OpFilter.h"
#include "qkit/Dialect/Transforms/PackedLayers.h"
#include "qkit/Runtime/Host.h"
#include "qkit/Support/Interruption.h"

using namespace mlir;
using namespace qkit;

/// Promotion needs several copies of a model's weights, so it takes no more.
static constexpr int64_t kManyWeights = int64_t{1} << 28;

static int64_t countWeights(MatMulOp op) {
  return countElements(getShape(op.getWeights()));
}

static bool isLarge(FuncOp function) {
  return llvm::sum_of(
             llvm::map_range(function.getOps<MatMulOp>(), countWeights),
             int64_t{0}) > kManyWeights;
}

bool qkit::suitsLayerwise(FuncOp function, const QuantizerOptions &options) {
  const QuantizeOptions &passes = options.passes;
  if (options.hasBudget() ||
      options.activationScales == ActivationScales::Static ||
      passes.promote.activationBits > 8 || passes.promote.weightBits > 8 ||
      passes.quantize.powerOfTwo || !passes.quantize.perChannel ||
      function.getOps<AttentionOp>().empty())
    return false;
  return isLarge(function) ||
         llvm::any_of(function.getOps<AttentionOp>(), readsState) ||
         llvm::any_of(function.getOps<MatMulOp>(),
                      [](MatMulOp op) { return !findTiedLookups(op).empty(); });
}

/// Returns the scores of the outputs that feed no state.
static SmallVector<Score> getUntiedScores(FuncOp function, const Model &model) {
  return llvm::filter_to_vector<1>(
      getScores(function), [&](const Score &score) {
        return !score.isPiece &&
               llvm::none_of(model.getInputs(), [&](const Port &port) {
                 return port.tie && port.tie->output == score.output;
               });
      });
}

namespace {
class LayerwiseQuantizer {
public:
  LayerwiseQuantizer(ModelIR &ir, const Model &model,
                     const QuantizerOptions &options)
      : ir(ir), model(model), function(ir.getFunction()), options(options),
        pool(options.threads ? options.threads : countAvailableCores()) {}

  Expected<std::optional<Model>> run(Samples fitted, Samples heldOut);

private:
  void chooseSamples(Samples fitted, Samples heldOut);
  void findRounders();
  llvm::Error sweep();
  llvm::Error fit(Sweep &sweep, MutableArrayRef<SiteRounder> piece);
  llvm::Error rewrite();
  Expected<bool> judge();

  ModelIR &ir;
  const Model &model;
  FuncOp function;
  const QuantizerOptions &options;
  ThreadPool pool;
  OpSet leftOut;
  std::vector<SiteRounder> rounders;
  size_t done = 0;

  /// The first `fittedCount` samples are fitted, and the last few judge.
  std::vector<SmallVector<Tensor>> samples;
  size_t fittedCount = 0, firstJudge = 0;

  /// For each of the latter, the float model's scores.
  std::vector<SmallVector<Tensor>> expected;
};
} // namespace

/// Each sample has many tokens, and scores may be large. So few are held out.
void LayerwiseQuantizer::chooseSamples(Samples fitted, Samples heldOut) {
  constexpr size_t kJudges = 2, kFewestToSpare = 6;
  for (ArrayRef<Tensor> call :
       llvm::concat<const ArrayRef<Tensor>>(fitted, heldOut))
    llvm::append_range(samples, splitBatch(model, call));

  // An empty text cannot judge.
  auto isEmpty = [](ArrayRef<Tensor> inputs) { return inputs[0].size() == 0; };
  if (!llvm::all_of(samples, isEmpty))
    llvm::erase_if(samples, isEmpty);
  firstJudge = samples.size() - std::min(kJudges, samples.size());
  fittedCount = samples.size() < kFewestToSpare ? samples.size() : firstJudge;
}

/// Returns the matmuls that no other layer follows.
static OpSet findLastLayers(FuncOp function) {
  OpSet early, last;
  for (Operation &op : llvm::reverse(function.front())) {
    if (llvm::any_of(op.getUsers(), [&](Operation *user) {
          return isa<ContractionOp>(user) || early.contains(user);
        }))
      early.insert(&op);
    else if (isa<MatMulOp>(op))
      last.insert(&op);
  }
  return last;
}

void LayerwiseQuantizer::findRounders() {
  OpSet last = findLastLayers(function);
  auto isWanted = [&](MatMulOp op) { return !leftOut.contains(op); };
  for (Site &site : findSites(function, isWanted)) {
    SiteRounder &rounder = rounders.emplace_back(std::move(site), options);
    for (MatMulOp op : rounder.site.readers) {
      rounder.isLast |= last.contains(op);
      if (options.hasNibbles && !suitsPacking(op))
        rounder.wide[op] = "it keeps 8 bits, since its shape does not suit 4";
      else if (options.hasNibbles && options.passes.promote.automatic &&
               last.contains(op))
        rounder.wide[op] = "it keeps 8 bits, since it computes an output";
    }
  }
}

/// Levelling needs a few samples, and rounding then needs all, levelled.
llvm::Error LayerwiseQuantizer::fit(Sweep &sweep,
                                    MutableArrayRef<SiteRounder> piece) {
  auto forEachSite = [&](function_ref<void(SiteRounder &, size_t)> body) {
    pool.forEach(std::ssize(piece), [&](int64_t i) { body(piece[i], i); });
  };
  auto run = [&](size_t sample,
                 bool advances) -> Expected<SmallVector<Tensor>> {
    Expected<SmallVector<Tensor>> values = sweep.run(sample, advances);
    if (!values)
      return values;
    for (auto [rounder, own] : llvm::zip_first(piece, *values))
      if (own.size() > 0 && !findRange(own.getValues<float>()))
        return makeError(
            "tensor '{0}' holds NaN or infinity in a sample of the "
            "calibration data",
            getTensorName(rounder.site.tensor));
    return values;
  };

  constexpr size_t kLevellingSamples = 4;
  size_t count = std::min(fittedCount, kLevellingSamples);
  for (size_t sample = 0;
       sample < fittedCount && llvm::any_of(
                                   piece,
                                   [](SiteRounder &rounder) {
                                     return !rounder.site.hasEnoughTokens();
                                   });
       ++sample) {
    Expected<SmallVector<Tensor>> values = run(sample, /*advances=*/false);
    if (!values)
      return values.takeError();
    for (auto [rounder, own] : llvm::zip_first(piece, *values))
      rounder.site.keepTokens(own, count);
  }
  forEachSite([&](SiteRounder &rounder, size_t) {
    rounder.chooseLevelling(static_cast<int64_t>(fittedCount));
  });

  for (size_t sample : llvm::seq(samples.size())) {
    Expected<SmallVector<Tensor>> values = run(sample, /*advances=*/true);
    if (!values)
      return values.takeError();
    if (sample < fittedCount)
      forEachSite([&](SiteRounder &rounder, size_t i) {
        rounder.observe((*values)[i]);
      });
  }
  for (SiteRounder &rounder : piece) {
    rounder.round(pool);
    if (llvm::Error error = checkInterruption())
      return error;
    options.report("quantizing layers", ++done, rounders.size());
  }
  return llvm::Error::success();
}

llvm::Error LayerwiseQuantizer::sweep() {
  auto scores = llvm::map_to_vector(getUntiedScores(function, model),
                                    std::mem_fn(&Score::tensor));
  SmallVector<Value> inputs = llvm::map_to_vector(
      rounders, [](SiteRounder &rounder) { return rounder.site.tensor; });
  SmallVector<ArrayRef<Tensor>> calls(samples.begin(), samples.end());
  Sweep sweep(ir, calls, inputs, scores, options.threads);

  // A piece ends just before the readers of its last site. So those of the very
  // last, which are a language model's largest, run only for the judges.
  constexpr int64_t kPieceWeights = int64_t{1} << 25;
  size_t first = 0;
  int64_t weights = 0;
  for (size_t last : llvm::seq(rounders.size())) {
    ArrayRef<MatMulOp> readers = rounders[last].site.readers;
    weights += llvm::sum_of(llvm::map_range(readers, countWeights));
    if (weights < kPieceWeights && last + 1 < rounders.size())
      continue;
    size_t count = last + 1 - first;
    if (llvm::Error error = sweep.startPiece(
            MatMulOp(readers.front()), ArrayRef(inputs).slice(first, count)))
      return error;
    if (llvm::Error error =
            fit(sweep, MutableArrayRef(rounders).slice(first, count)))
      return error;
    first = last + 1;
    weights = 0;
  }

  if (scores.empty())
    return llvm::Error::success();
  if (llvm::Error error =
          sweep.startPiece(function.front().getTerminator(), scores))
    return error;
  for (size_t sample : llvm::seq(firstJudge, samples.size()))
    if (llvm::Error error = sweep.run(sample, /*advances=*/false)
                                .moveInto(expected.emplace_back()))
      return error;
  return llvm::Error::success();
}

llvm::Error LayerwiseQuantizer::rewrite() {
  for (SiteRounder &rounder : rounders)
    rounder.rewrite([&](Operation *lookup) {
      return options.passes.tables && !leftOut.contains(lookup);
    });
  eraseUnusedConstants(function);

  // Any other layer would need the ranges of its tensors.
  for (Operation *op : function.getOps<ContractionOp>())
    if (isa<QuantizableOp>(op) && isFloat(op->getOperand(0)) &&
        !findPackedWeights(op))
      raiseBits(
          op->getResult(0), kWeightBitsAttr, kFloatBits,
          "in a language model, only matmuls and attention are quantized");
  return ir.run([&](OpPassManager &pm) {
    buildRoundingPipeline(pm, options.passes);
    buildIntegerPipeline(pm);
  });
}

/// Gives each output its quality, and returns whether all reach the floor.
Expected<bool> LayerwiseQuantizer::judge() {
  if (expected.empty())
    return true;
  SmallVector<Score> scores = getUntiedScores(function, model);
  Excerpt excerpt(ir);
  excerpt.keepInputs();
  for (const Score &score : scores)
    excerpt.addOutput(
        excerpt.toSourceUnits(excerpt.get(score.tensor), score.tensor));
  auto session = startSession(excerpt.finish(), options.threads);
  if (!session)
    return session.takeError();

  std::vector<std::vector<Energies>> energies(scores.size());
  for (auto [number, wanted] : llvm::enumerate(expected)) {
    size_t sample = firstJudge + number;
    Expected<SmallVector<Tensor>> actual = (*session)->run(samples[sample]);
    if (!actual)
      return actual.takeError();
    for (auto [score, own, right, found] :
         llvm::zip_equal(scores, energies, wanted, *actual)) {
      auto square = [](ArrayRef<float> x) { return dot(x, x); };
      double signal = square(getSignal(right, score.centredAxis));
      own.push_back({signal,
                     square(getError(right, found, score.centredAxis)),
                     {.isFitted = sample < fittedCount,
                      .isHeldOut = sample >= fittedCount}});
    }
  }

  bool reachesFloor = true;
  for (auto [score, own, values] :
       llvm::zip_equal(scores, energies, expected.front())) {
    reachesFloor &= weighPart(own, values.size()).excess <= 1;
    Quality quality = measureQuality(own);
    quality.partSqnr = quality.sqnr;
    auto known =
        function.getResultAttrOfType<QualityAttr>(score.output, kQualityAttr);
    if (!known || quality.sqnr < known.getValue().sqnr)
      function.setResultAttr(score.output, kQualityAttr,
                             QualityAttr::get(ir.getContext(), quality));
  }
  return reachesFloor;
}

Expected<std::optional<Model>> LayerwiseQuantizer::run(Samples fitted,
                                                       Samples heldOut) {
  bool mayPromote = options.passes.promote.automatic && !options.hasNibbles &&
                    !isLarge(function);
  chooseSamples(fitted, heldOut);
  if (llvm::Error error = ir.run(
          [&](OpPassManager &pm) { buildPackingPipeline(pm, options.passes); }))
    return error;
  if (FailureOr<OpSet> found =
          findLeftOut(function, options.passes.quantize.include,
                      options.passes.quantize.exclude);
      succeeded(found))
    leftOut = std::move(*found);
  else
    return ir.takeError();

  findRounders();
  if (llvm::Error error = sweep())
    return error;
  if (llvm::Error error = rewrite())
    return error;
  Expected<bool> reachesFloor = judge();
  if (!reachesFloor)
    return reachesFloor.takeError();
  if (!*reachesFloor && mayPromote)
    return std::nullopt;
  return ir.freeze();
}

Expected<std::optional<Model>>
qkit::quantizeLayerwise(ModelIR &ir, const Model &model, Samples fitted,
                        Samples heldOut, const QuantizerOptions &options) {
  return LayerwiseQuantizer(ir, model, options).run(fitted, heldOut);
}
