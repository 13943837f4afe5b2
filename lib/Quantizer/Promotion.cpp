//===- Promotion.cpp - Finds the roundings that need more bits ------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Promotion.h"

#include "Sensitivity.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/Origin.h"

using namespace mlir;
using namespace qkit;

Expected<Attempt>
PromotionSearch::attempt(ArrayRef<Promotion> promotions) const {
  auto qdq = QdqModel::create(equalized, promotions, refiner, options);
  if (!qdq)
    return qdq.takeError();
  Expected<Evaluation> evaluation =
      (*qdq)->evaluate(evaluator, options.threads);
  if (!evaluation)
    return evaluation.takeError();
  return Attempt{std::move(*qdq), std::move(*evaluation)};
}

Expected<std::optional<Attempt>>
PromotionSearch::narrow(const Budget *budget) const {
  auto isGood = [&](Attempt &made) -> Expected<bool> {
    constexpr double kMostExcess = 10;
    if (!budget)
      return !options.passes.promote.automatic ||
             llvm::all_of(made.evaluation.parts, [](const PartEvaluation &it) {
               return it.excess <= kMostExcess;
             });
    Expected<Model> model = made.qdq->finish();
    auto shortfall = model ? budget->findShortfall(*model) : model.takeError();
    if (!shortfall)
      return shortfall.takeError();
    return shortfall->empty();
  };

  // It first tries them all, and then bisects.
  std::optional<Attempt> best;
  size_t least = 0, enough = refiner.countNarrowable();
  for (size_t count = 0; least < enough; count = (least + enough) / 2) {
    refiner.keepWide(count);
    Expected<Attempt> made = attempt({});
    Expected<bool> suffices = made ? isGood(*made) : made.takeError();
    if (!suffices)
      return suffices.takeError();
    if (*suffices) {
      best = std::move(*made);
      enough = count;
    } else {
      least = count + 1;
    }
  }
  refiner.keepWide(refiner.countNarrowable());
  return best;
}

//===----------------------------------------------------------------------===//
// Meeting a budget
//===----------------------------------------------------------------------===//

/// Those come first that take the most noise from some part, for their cost.
static SmallVector<size_t> rankRoundings(const PrecisionPlan &plan,
                                         const ErrorShares &shares,
                                         const Evaluation &evaluation) {
  std::vector<double> gains(plan.size());
  for (auto [rounding, gain] : llvm::enumerate(gains))
    for (auto [share, part] :
         llvm::zip_equal(shares.ofRoundings[rounding], evaluation.parts))
      gain = std::max(gain, share * std::min(part.noise, 1.0) /
                                plan.getCost(rounding));
  SmallVector<size_t> ranking = plan.getOpen();
  std::ranges::sort(ranking, {},
                    [&](size_t i) { return std::pair(-gains[i], i); });
  return ranking;
}

/// Bisects a ranking, taking it that more promotions do no harm.
Expected<Attempt> PromotionSearch::meetBudget(const Budget &budget) const {
  std::string shortfall;
  auto check = [&](QdqModel &qdq) {
    Expected<Model> model = qdq.finish();
    return model ? budget.findShortfall(*model).moveInto(shortfall)
                 : model.takeError();
  };
  Expected<Attempt> plain = attempt({});
  if (!plain)
    return plain;
  if (llvm::Error error = check(*plain->qdq))
    return error;
  if (shortfall.empty())
    return plain;
  if (!evaluator.hasScores())
    return makeError("cannot promote layers, since the model has no float "
                     "output to judge by");

  Expected<PrecisionPlan> plan = PrecisionPlan::create(
      *plain->qdq, equalized, evaluator.getInputs(0), /*hasBudget=*/true);
  if (!plan)
    return plan.takeError();
  SmallVector<size_t> ranking;
  if (plan->size() > 0) {
    auto sensitivity = Sensitivity::create(*plain->qdq, *plan, options);
    if (!sensitivity)
      return sensitivity.takeError();
    auto shares = sensitivity->measure(*plan, evaluator, plain->evaluation);
    if (!shares)
      return shares.takeError();
    ranking = rankRoundings(*plan, *shares, plain->evaluation);
  }
  auto promoteFirst = [&](size_t count) {
    for (auto [rank, rounding] : llvm::enumerate(ranking))
      plan->setPromoted(rounding, rank < count);
    return plan->getPromotions();
  };
  auto tryFirst = [&](size_t count) {
    auto qdq =
        QdqModel::create(equalized, promoteFirst(count), refiner, options);
    return qdq ? check(**qdq) : qdq.takeError();
  };

  size_t tooFew = 0, enough = ranking.size();
  if (llvm::Error error = tryFirst(enough))
    return error;
  if (!shortfall.empty())
    return makeError(
        "cannot meet the budget: even with 16 bits throughout, {0}{1}",
        shortfall,
        options.passes.hasNarrowTables() ? "; tables of 4 or 2 bits keep them, "
                                           "so try a larger embedding_bits"
                                         : "");
  while (tooFew + 1 < enough) {
    size_t count = (tooFew + enough) / 2;
    if (llvm::Error error = tryFirst(count))
      return error;
    (shortfall.empty() ? enough : tooFew) = count;
  }
  return attempt(promoteFirst(enough));
}

//===----------------------------------------------------------------------===//
// Meeting the quality floor
//===----------------------------------------------------------------------===//

/// Promotes the cheapest roundings that should take from each part's error the
/// share that it `needs` to lose, if errors add up, and at least `fewest`.
static void promoteEnough(PrecisionPlan &plan, const ErrorShares &shares,
                          SmallVector<double> needs, size_t fewest) {
  auto getGain = [&](size_t rounding) {
    double gain = 0;
    for (auto [need, share] :
         llvm::zip_equal(needs, shares.ofRoundings[rounding]))
      gain += std::clamp(need, 0.0, share);
    return gain;
  };
  auto set = [&](size_t rounding, bool isPromoted) {
    plan.setPromoted(rounding, isPromoted);
    for (auto [need, share] :
         llvm::zip_equal(needs, shares.ofRoundings[rounding]))
      need += isPromoted ? -share : share;
  };

  SmallVector<size_t> added;
  for (auto open = plan.getOpen(); !open.empty(); open = plan.getOpen()) {
    size_t best = *std::ranges::max_element(open, {}, [&](size_t rounding) {
      double cost = plan.getCost(rounding);
      return std::pair(getGain(rounding) / cost,
                       *llvm::max_element(shares.ofRoundings[rounding]) / cost);
    });
    if (getGain(best) == 0 && added.size() >= fewest)
      break;
    set(best, true);
    added.push_back(best);
  }
  // A large one that came last may have made some small ones needless.
  size_t count = added.size();
  for (size_t rounding : llvm::reverse(added)) {
    set(rounding, false);
    if (getGain(rounding) > 0 || count <= fewest)
      set(rounding, true);
    else
      --count;
  }
}

/// Promotes so that each part below the floor should have `aim` times the
/// error that is allowed. Where the shares are too rough to tell, it takes the
/// large ones first, and measures what is left.
static llvm::Error aimFor(double aim, size_t fewest, ErrorShares shares,
                          const Evaluation &evaluation, PrecisionPlan &plan,
                          function_ref<Expected<ErrorShares>()> measure) {
  // Nothing can be foretold from an infinite error.
  constexpr double kLargestExcess = 1000, kMostDoubt = 0.25;
  SmallVector<double> allowed, needs;
  bool isRough = false;
  for (auto [part, spurious] :
       llvm::zip_equal(evaluation.parts, shares.spurious)) {
    allowed.push_back(
        part.excess > 1 ? aim / std::min(part.excess, kLargestExcess) : 1);
    double doubt = std::min(spurious, kMostDoubt);
    needs.push_back(1 - std::max(allowed.back(), doubt));
    isRough |= doubt > allowed.back();
  }
  promoteEnough(plan, shares, needs, fewest);
  if (!isRough || plan.getOpen().empty())
    return llvm::Error::success();

  SmallVector<double> before = shares.explained;
  if (llvm::Error error = measure().moveInto(shares))
    return error;
  for (auto [need, share, all, left] :
       llvm::zip_equal(needs, allowed, before, shares.explained))
    need = left > share * all ? 1 - share * all / left : 0;
  promoteEnough(plan, shares, needs, /*fewest=*/0);
  return llvm::Error::success();
}

/// Returns whether the worst part's error is mostly not that of an open
/// rounding, and so that of one which has 16 bits.
static bool needsFloats(const ErrorShares &shares,
                        const Evaluation &evaluation) {
  constexpr double kLittle = 0.1;
  const PartEvaluation *worst =
      std::ranges::max_element(evaluation.parts, {}, &PartEvaluation::excess);
  return shares.explained[worst - evaluation.parts.begin()] < kLittle;
}

static std::vector<Promotion> keepAllInFloat(FuncOp function) {
  std::vector<Promotion> promotions;
  for (Operation &op : function.getOps())
    if ((isa<ContractionOp>(op) && isa<QuantizableOp>(op)) ||
        isa<AttentionOp, BagOp>(op))
      promotions.push_back(
          {getTensorName(op.getResult(0)).str(), true, kFloatBits});
  return promotions;
}

Expected<Attempt> PromotionSearch::meetQualityFloor() const {
  Expected<Attempt> last = attempt({});
  if (!last || !last->evaluation.isBelowFloor() ||
      !options.passes.promote.automatic)
    return last;

  std::unique_ptr<QdqModel> plain = std::move(last->qdq);
  Expected<PrecisionPlan> plan = PrecisionPlan::create(
      *plain, equalized, evaluator.getInputs(0), /*hasBudget=*/false);
  if (!plan)
    return plan.takeError();
  Expected<Sensitivity> sensitivity =
      Sensitivity::create(*plain, *plan, options);
  if (!sensitivity)
    return sensitivity.takeError();

  // Each prediction that misses makes the next one bolder. After a few, each
  // adds half as many promotions again, so that the search ends soon.
  constexpr int kPredictions = 4;
  constexpr double kBolder = 0.88;
  double aim = 1;
  auto measure = [&] {
    return sensitivity->measure(*plan, evaluator, last->evaluation);
  };
  for (int round = 0; last->evaluation.isBelowFloor(); ++round) {
    size_t open = plan->getOpen().size(), promoted = plan->size() - open;
    if (open == 0 && plan->prefersFloats())
      return attempt(keepAllInFloat(plain->getIR().getFunction()));
    std::optional<ErrorShares> shares;
    if (open > 0)
      if (llvm::Error error = measure().moveInto(shares))
        return error;
    aim *= kBolder;
    size_t fewest =
        1 + (round < kPredictions ? 0 : std::min(promoted, open) / 2);
    if (!shares || (promoted > 0 && !plan->prefersFloats() &&
                    needsFloats(*shares, last->evaluation)))
      plan->preferFloats();
    else if (llvm::Error error =
                 aimFor(aim, fewest, *shares, last->evaluation, *plan, measure))
      return error;
    plan->promoteCheapVectors();
    last = attempt(plan->getPromotions());
    if (!last)
      break;
  }
  return last;
}
