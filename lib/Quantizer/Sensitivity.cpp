//===- Sensitivity.cpp - What each rounding adds to the error -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Sensitivity.h"

#include "Scores.h"

#include "qkit/Dialect/Transforms/FloatLayers.h"

using namespace mlir;
using namespace qkit;

/// How far a gate opens: too little to change which way a later value rounds,
/// and enough to stand out from the rounding of floats.
static constexpr float kOpening = 0x1p-7F;

static Value blend(Excerpt &excerpt, Value exact, Value rounded) {
  ImplicitLocOpBuilder &b = excerpt.getBuilder();
  Type type = exact.getType();
  Value gate = excerpt.addInput(RankedTensorType::get({}, b.getF32Type()));
  Value error = SubOp::create(b, type, rounded, exact);
  return AddOp::create(b, type, exact, MulOp::create(b, type, error, gate));
}

Expected<Sensitivity> Sensitivity::create(QdqModel &qdq,
                                          const PrecisionPlan &plan,
                                          const QuantizerOptions &options) {
  Excerpt excerpt(qdq.getIR());
  excerpt.keepInputs();
  for (size_t rounding = 0; rounding < plan.size(); ++rounding) {
    Value tensor = plan.getTensor(rounding), rounded = excerpt.get(tensor);
    Value exact = plan.isOfWeights(rounding)
                      ? qdq.recomputeUnrounded(tensor.getDefiningOp(), excerpt)
                      : excerpt.get(getRounding(tensor).getInput());
    excerpt.replace(tensor, blend(excerpt, exact, rounded));
  }
  addScores(excerpt, qdq.getIR().getFunction());
  auto session = startSession(excerpt.finish(), options.threads);
  if (!session)
    return session.takeError();
  return Sensitivity(std::move(*session), options);
}

/// About a second of a core's time.
static constexpr double kMeasuringCycles = 3e9;
static constexpr double kFewestSamples = 2, kMostSamples = 48;

/// In a single column, each row has one rounding, which is then measured
/// exactly.
static size_t countColumns(const PrecisionPlan &plan) {
  auto roundings = static_cast<double>(plan.getOpen().size());
  if (roundings * kMostSamples * plan.getFloatCycles() <= kMeasuringCycles)
    return 1;
  return static_cast<size_t>(std::ceil(std::sqrt(roundings)));
}

Expected<Sensitivity::Errors>
Sensitivity::measureSample(const PrecisionPlan &plan,
                           const Evaluator &evaluator, size_t sample) {
  SmallVector<size_t> grid = plan.getOpen();
  llvm::shuffle(grid.begin(), grid.end(), random);
  size_t columns = countColumns(plan), parts = evaluator.getParts().size();
  std::vector<float> gates(plan.size()), openings(plan.size());
  for (float &opening : openings)
    opening = random() % 2 ? kOpening : -kOpening;

  SmallVector<Tensor> inputs(evaluator.getInputs(sample));
  for (const float &gate : gates)
    inputs.push_back(Tensor::borrow(ElementKind::F32, {}, &gate));
  Expected<SmallVector<Tensor>> expected = session->run(inputs);
  if (!expected)
    return expected.takeError();
  using Effects = std::vector<std::vector<float>>;
  auto open = [&](size_t begin, size_t end, size_t step) -> Expected<Effects> {
    llvm::fill(gates, 0);
    for (size_t cell = begin; cell < std::min(end, grid.size()); cell += step)
      gates[grid[cell]] = openings[grid[cell]];
    Expected<SmallVector<Tensor>> actual = session->run(inputs);
    if (!actual)
      return actual.takeError();
    return evaluator.getErrors(*expected, *actual);
  };
  auto multiply = [](ArrayRef<float> a, ArrayRef<float> b) {
    // An infinite one must still add up.
    constexpr double kHugeError = 1e100;
    return std::min(dot(a, b), kHugeError) / (kOpening * kOpening);
  };

  Errors errors = {{plan.size(), SmallVector<double>(parts)},
                   SmallVector<double>(parts)};
  std::vector<Effects> rows;
  for (size_t first = 0; first < grid.size(); first += columns) {
    Expected<Effects> effects = open(first, first + columns, 1);
    if (!effects)
      return effects.takeError();
    for (auto [part, effect] : llvm::enumerate(*effects)) {
      errors.ofRoundings[grid[first]][part] = multiply(effect, effect);
      errors.total[part] += errors.ofRoundings[grid[first]][part];
    }
    if (columns > 1)
      rows.push_back(std::move(*effects));
  }
  for (size_t column = 0; columns > 1 && column < columns; ++column) {
    Expected<Effects> effects = open(column, grid.size(), columns);
    if (!effects)
      return effects.takeError();
    for (size_t cell = column; cell < grid.size(); cell += columns)
      for (size_t part = 0; part < parts; ++part)
        errors.ofRoundings[grid[cell]][part] =
            multiply(rows[cell / columns][part], (*effects)[part]);
  }
  return errors;
}

/// A large model gets few samples. A small one goes through them again, with
/// another grid.
static SmallVector<size_t> chooseSamples(const PrecisionPlan &plan,
                                         const Evaluation &evaluation) {
  std::vector<double> blame(evaluation.parts.front().blame.size());
  for (const PartEvaluation &part : evaluation.parts)
    if (part.excess > 1 || !evaluation.isBelowFloor())
      for (auto [total, own] : llvm::zip_equal(blame, part.blame))
        total += own;
  auto samples = llvm::to_vector(llvm::seq(blame.size()));
  std::ranges::sort(samples, {},
                    [&](size_t i) { return std::pair(-blame[i], i); });
  while (samples.size() > 1 && blame[samples.back()] == 0)
    samples.pop_back();

  auto runs = static_cast<double>(2 * countColumns(plan));
  auto count = static_cast<size_t>(
      std::clamp(kMeasuringCycles / (runs * plan.getFloatCycles()),
                 kFewestSamples, kMostSamples));
  if (countColumns(plan) == 1)
    count = std::min(count, samples.size());
  // A sample comes again at once, while its shape is still compiled.
  return llvm::map_to_vector<6>(llvm::seq(count), [&](size_t i) {
    return samples[i * std::min(count, samples.size()) / count];
  });
}

Expected<ErrorShares> Sensitivity::measure(const PrecisionPlan &plan,
                                           const Evaluator &evaluator,
                                           const Evaluation &evaluation) {
  size_t parts = evaluation.parts.size();
  ErrorShares shares = {{plan.size(), SmallVector<double>(parts)},
                        SmallVector<double>(parts),
                        SmallVector<double>(parts)};
  SmallVector<double> weights(parts);
  SmallVector<size_t> samples = chooseSamples(plan, evaluation);
  for (auto [index, sample] : llvm::enumerate(samples)) {
    Expected<Errors> errors = measureSample(plan, evaluator, sample);
    if (!errors)
      return errors.takeError();
    for (auto [part, own] : llvm::enumerate(evaluation.parts)) {
      constexpr double kLeastBlame = 1e-6;
      double weight = own.blame[sample] + kLeastBlame,
             total = errors->total[part];
      weights[part] += weight;
      if (total == 0)
        continue;
      shares.explained[part] +=
          weight * std::min(total / own.errors[sample], 1.0);
      for (auto [share, error] :
           llvm::zip_equal(shares.ofRoundings, errors->ofRoundings))
        share[part] += weight * std::clamp(error[part] / total, -1.0, 1.0);
    }
    options->report("measuring sensitivity", index + 1, samples.size());
  }

  for (size_t part = 0; part < parts; ++part) {
    shares.explained[part] /= weights[part];
    double sum = 0, negative = 0;
    for (SmallVector<double> &share : shares.ofRoundings) {
      negative -= std::min(share[part], 0.0);
      share[part] = std::max(share[part], 0.0);
      sum += share[part];
    }
    for (SmallVector<double> &share : shares.ofRoundings)
      share[part] /= sum > 0 ? sum : 1;
    // No true share is negative, and chance has added as much as it took away.
    shares.spurious[part] = sum > 0 ? negative / sum : 0;
  }
  return shares;
}
