//===- Promotion.cpp - Finds the roundings that need 16 bits --------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Promotion.h"

#include "Budget.h"
#include "Scores.h"
#include "Sensitivity.h"

using namespace mlir;
using namespace qkit;

static Expected<Model> quantizeWith(ArrayRef<Promotion> promotions,
                                    const Model &equalized, Samples samples,
                                    const QuantizerOptions &options) {
  auto draft = Draft::create(equalized, promotions, samples, options);
  return draft ? (*draft)->finish() : draft.takeError();
}

static bool hasPackedTables(FuncOp function) {
  return llvm::any_of(function.getOps<BagOp>(),
                      [](BagOp op) { return op.getBitsAttr(); });
}

/// Bisects the ranking, taking it that more promotions do no harm.
Expected<Model> qkit::meetBudget(const Model &source, const Model &equalized,
                                 Samples samples, Samples heldOut,
                                 const QuantizerOptions &options) {
  Budget budget(source, heldOut, options);
  std::optional<Model> best;
  std::string shortfall;
  auto judge = [&](Expected<Model> model) -> llvm::Error {
    if (!model)
      return model.takeError();
    if (llvm::Error error = budget.findShortfall(*model).moveInto(shortfall))
      return error;
    if (shortfall.empty())
      best = std::move(*model);
    return llvm::Error::success();
  };

  auto plain = Draft::create(equalized, {}, samples, options);
  if (!plain)
    return plain.takeError();
  if (llvm::Error error = judge((*plain)->finish()))
    return error;
  if (best)
    return *best;
  Expected<Ranking> ranking = rankPromotions(**plain, samples, options);
  if (!ranking)
    return ranking.takeError();
  auto attempt = [&, ranked = ArrayRef(ranking->promotions)](size_t count) {
    return judge(
        quantizeWith(ranked.take_front(count), equalized, samples, options));
  };

  size_t tooFew = 0, enough = ranking->promotions.size();
  if (llvm::Error error = attempt(enough))
    return error;
  if (!best)
    return makeError(
        "cannot meet the budget: even with 16 bits throughout, {0}{1}",
        shortfall,
        hasPackedTables((*plain)->getIR().getFunction())
            ? "; tables keep their bits, so try a larger embedding_bits, or "
              "None"
            : "");
  while (tooFew + 1 < enough) {
    size_t count = (tooFew + enough) / 2;
    if (llvm::Error error = attempt(count))
      return error;
    (shortfall.empty() ? enough : tooFew) = count;
  }
  return *best;
}

Expected<Model> qkit::avoidRuin(const Model &equalized, Samples samples,
                                Samples extremes,
                                const QuantizerOptions &options) {
  // The samples flatter a model that was fitted to them, so a mended one aims
  // well above the line.
  constexpr double kRuinedSqnr = 20, kMendedSqnr = 26, kNearEnough = 23;
  constexpr int kMostPredictions = 3;

  auto plain = Draft::create(equalized, {}, samples, options);
  if (!plain)
    return plain.takeError();
  Expected<Model> model = (*plain)->finish();
  FuncOp function = (*plain)->getIR().getFunction();
  // The least error flips some of a binary network's signs, and no number of
  // bits prevents that.
  if (!model || !options.passes.promote.automatic ||
      getScores(function).empty() || !function.getOps<BinaryOp>().empty())
    return model;

  Expected<Judge> judge = Judge::create(equalized, samples, extremes);
  if (!judge)
    return judge.takeError();
  Expected<Verdict> verdict = judge->judge(*model);
  if (!verdict)
    return verdict.takeError();
  if (verdict->getWorstSqnr() >= kRuinedSqnr)
    return model;

  Expected<Ranking> ranking = rankPromotions(
      **plain, verdict->culprits.empty() ? samples : Samples(verdict->culprits),
      options);
  if (!ranking)
    return ranking.takeError();
  // A prediction can miss. A model that is still ruined then gets twice as many
  // promotions each time, and with all of them its layers are in float.
  size_t count = 0, most = ranking->promotions.size();
  for (int attempt = 0; count < most && verdict->getWorstSqnr() < kNearEnough;
       ++attempt) {
    size_t more = count;
    if (attempt < kMostPredictions)
      more = ranking->predictCount(count, verdict->noise,
                                   std::pow(10, -kMendedSqnr / 10));
    if (more == count && verdict->getWorstSqnr() >= kRuinedSqnr)
      break;
    count = more > count ? more : std::clamp<size_t>(2 * count, 1, most);
    model = quantizeWith(ArrayRef(ranking->promotions).take_front(count),
                         equalized, samples, options);
    if (!model)
      return model;
    if (llvm::Error error = judge->judge(*model).moveInto(*verdict))
      return error;
  }
  return model;
}
