//===- Sensitivity.cpp - Ranks roundings by what they cost ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Sensitivity.h"

#include "Scores.h"

#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/FloatLayers.h"
#include "qkit/Engine/Excerpt.h"

using namespace mlir;
using namespace qkit;

namespace {
struct Candidate {
  Promotion promotion;
  /// The work that it slows down.
  double cost;
  /// What it alone adds to each score.
  SmallVector<Energies> errors = {};

  SmallVector<double> getNoise() const {
    return llvm::map_to_vector(errors, [](const Energies &each) {
      // An infinite one must still add up.
      constexpr double kRuin = 1e30;
      return std::min(each.getNoise(), kRuin);
    });
  }
  double getGain() const { return *llvm::max_element(getNoise()) / cost; }
};
} // namespace

/// Counts the elements of `tensor`, and the multiplies of the layers that read
/// it.
static double countWork(Value tensor) {
  auto work = static_cast<double>(countElements(getShape(tensor)));
  for (Operation *user : tensor.getUsers()) {
    if (auto layer = dyn_cast<WeightedOp>(user))
      work += static_cast<double>(countMultiplies(layer));
    else if (user->hasTrait<KeepsCodes>() && user->getNumOperands() == 1)
      work += countWork(user->getResult(0));
  }
  return work;
}

static Value blend(Excerpt &excerpt, Value exact, Value rounded) {
  ImplicitLocOpBuilder &b = excerpt.getBuilder();
  Type type = exact.getType();
  Value gate = excerpt.addInput(RankedTensorType::get({}, b.getF32Type()));
  Value negated =
      MulOp::create(b, type, exact, createFloats(b, b.getLoc(), {}, -1.0F));
  Value error = AddOp::create(b, type, rounded, negated);
  return AddOp::create(b, type, exact, MulOp::create(b, type, error, gate));
}

/// Adds a gate for each 8-bit rounding to the inputs of `excerpt`.
static std::vector<Candidate> addGates(Excerpt &excerpt, Draft &draft) {
  std::vector<Candidate> candidates;
  for (Value tensor : getTensors(draft.getIR().getFunction())) {
    if (QuantizeOp rounding = getRounding(tensor);
        rounding && countBits(getElementKind(rounding)) == 8 &&
        !rounding.getInput().getDefiningOp<ConstantOp>()) {
      Value exact = excerpt.get(rounding.getInput());
      excerpt.replace(tensor, blend(excerpt, exact, excerpt.get(tensor)));
      candidates.push_back({{getTensorName(rounding.getInput()).str(), false},
                            countWork(tensor)});
    }
    auto layer = tensor.getDefiningOp<WeightedOp>();
    if (auto floats = layer ? draft.getFloatOperands(layer) : std::nullopt) {
      Value rounded = excerpt.get(tensor),
            weights = excerpt.get(floats->weights),
            bias = excerpt.get(floats->bias);
      auto exact = excerpt.recompute(tensor).getDefiningOp<WeightedOp>();
      exact.getWeightsMutable().set(weights);
      exact.getBiasMutable().set(bias);
      excerpt.replace(tensor, blend(excerpt, exact->getResult(0), rounded));
      candidates.push_back({{getTensorName(tensor).str(), true},
                            static_cast<double>(countMultiplies(layer))});
    }
  }
  return candidates;
}

/// Every sample runs once for each gate, so a large model gets few.
static Samples limitSamples(Samples samples, FuncOp function) {
  constexpr int64_t kMultiplies = int64_t{1} << 31, kFewest = 2, kMost = 16;
  int64_t multiplies = 1;
  for (WeightedOp op : function.getOps<WeightedOp>())
    multiplies += countMultiplies(op);
  return samples.take_front(
      std::clamp(kMultiplies / multiplies, kFewest, kMost));
}

Expected<Ranking> qkit::rankPromotions(Draft &draft, Samples samples,
                                       const QuantizerOptions &options) {
  FuncOp function = draft.getIR().getFunction();
  Excerpt excerpt(draft.getIR());
  excerpt.keepInputs();
  std::vector<Candidate> candidates = addGates(excerpt, draft);
  SmallVector<Score> scores = getScores(function);
  if (scores.empty())
    return makeError("cannot promote layers, since the model has no float "
                     "output to judge by");
  for (const Score &score : scores)
    excerpt.addOutput(
        excerpt.toSourceUnits(excerpt.get(score.tensor), score.tensor));
  auto session = startSession(excerpt.finish());
  if (!session)
    return session.takeError();

  static constexpr float kClosed = 0, kOpen = 1;

  samples = limitSamples(samples, function);
  for (auto [index, sample] : llvm::enumerate(samples)) {
    SmallVector<Tensor> inputs(sample);
    inputs.append(candidates.size(),
                  Tensor::borrow(ElementKind::F32, {}, &kClosed));
    Expected<SmallVector<Tensor>> expected = (*session)->run(inputs);
    if (!expected)
      return expected.takeError();
    for (auto [gate, candidate] :
         llvm::zip_equal(llvm::drop_begin(inputs, sample.size()), candidates)) {
      Tensor closed =
          std::exchange(gate, Tensor::borrow(ElementKind::F32, {}, &kOpen));
      Expected<SmallVector<Tensor>> actual = (*session)->run(inputs);
      if (!actual)
        return actual.takeError();
      candidate.errors.resize(scores.size());
      for (auto [errors, wanted, got, score] :
           llvm::zip_equal(candidate.errors, *expected, *actual, scores))
        errors += Energies(wanted, got, score.centredAxis);
      gate = closed;
    }
    options.report("measuring sensitivity", index + 1, samples.size());
  }

  llvm::sort(candidates, [](const Candidate &a, const Candidate &b) {
    return std::tuple(b.getGain(), a.promotion.tensor, a.promotion.isWeights) <
           std::tuple(a.getGain(), b.promotion.tensor, b.promotion.isWeights);
  });
  Ranking ranking;
  for (const Candidate &candidate : candidates) {
    ranking.promotions.push_back(candidate.promotion);
    ranking.noise.push_back(candidate.getNoise());
  }
  return ranking;
}

size_t Ranking::predictCount(size_t done, ArrayRef<double> actual,
                             double wanted) const {
  size_t count = done;
  for (auto [output, whole] : llvm::enumerate(actual)) {
    // Nothing can be foretold from an infinite error.
    if (std::isinf(whole))
      continue;
    double left = 0;
    for (ArrayRef<double> added : llvm::drop_begin(noise, done))
      left += added[output];
    // Errors do not quite add up, so they count as shares of the whole.
    double allowed = left * wanted / whole;
    size_t taken = done;
    for (; taken < noise.size() && left > allowed; ++taken)
      left -= noise[taken][output];
    count = std::max(count, taken);
  }
  return count;
}
