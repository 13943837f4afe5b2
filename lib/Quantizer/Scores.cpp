//===- Scores.cpp - Judging a model as its user would ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Scores.h"

#include "qkit/Engine/Excerpt.h"

using namespace mlir;
using namespace qkit;

static bool isReal(Value tensor) {
  return isFloat(tensor) || isa<quant::QuantizedType>(getElementType(tensor));
}

static Score lookBeforeDecisions(Value output) {
  Score score = {output, std::nullopt};
  for (Operation *op = output.getDefiningOp(); op;) {
    auto computed =
        llvm::filter_to_vector(op->getOperands(), [](Value operand) {
          return !operand.getDefiningOp<ConstantOp>();
        });
    if (computed.size() != 1)
      break;
    Value operand = computed.front();
    auto reduce = dyn_cast<ReduceOp>(op);
    bool isCentred =
        isa<SoftmaxOp>(op) ||
        (reduce && llvm::is_contained({Combiner::ArgMax, Combiner::LastArgMax},
                                      reduce.getCombiner()));
    bool decides = isCentred || !isReal(op->getResult(0)) ||
                   (isa<StepOp>(op) && operand == op->getOperand(0));
    // Integers are followed back to the floats that they were made of.
    if (isReal(operand) && decides)
      score = {operand, isCentred
                            ? std::optional<size_t>(cast<AxisOp>(op).getAxis())
                            : std::nullopt};
    else if (isReal(operand) &&
             !isa<CastOp, DequantizeOp, QuantizeOp, ReshapeOp, TransposeOp>(op))
      break;
    op = operand.getDefiningOp();
  }
  return score;
}

SmallVector<Score> qkit::getScores(FuncOp function) {
  SmallVector<Score> scores;
  for (Value output : getReturned(function))
    if (Score score = lookBeforeDecisions(output); isReal(score.tensor))
      scores.push_back(score);
  return scores;
}

Energies::Energies(const Tensor &expected, const Tensor &actual,
                   std::optional<size_t> centredAxis) {
  ArrayRef<int64_t> shape = expected.getShape();
  int64_t length = centredAxis ? shape[*centredAxis] : expected.size();
  int64_t stride =
      centredAxis ? countElements(shape.drop_front(*centredAxis + 1)) : 1;
  ArrayRef<float> wanted = expected.getValues<float>(),
                  got = actual.getValues<float>();
  for (int64_t row = 0; row * length < expected.size(); ++row) {
    auto forEachValue = [&](auto visit) {
      int64_t first = row / stride * stride * length + row % stride;
      for (int64_t i = first; i < first + length * stride; i += stride)
        if (std::isfinite(wanted[i]))
          visit(double{wanted[i]}, double{got[i]} - wanted[i]);
    };
    double count = 0, values = 0, errors = 0;
    if (centredAxis)
      forEachValue([&](double value, double difference) {
        ++count;
        values += value;
        errors += difference;
      });
    count = std::max(count, 1.0);
    forEachValue([&](double value, double difference) {
      signal += (value - values / count) * (value - values / count);
      error += (difference - errors / count) * (difference - errors / count);
    });
  }
  if (std::isnan(error))
    error = INFINITY;
}

double Verdict::getWorstSqnr() const {
  return -10 * std::log10(*llvm::max_element(noise));
}

/// Returns a session whose outputs are the model's scores, as floats.
static Expected<std::unique_ptr<Session>> startScoring(const Model &model) {
  ModelIR ir(model);
  Excerpt excerpt(ir);
  excerpt.keepInputs();
  for (const Score &score : getScores(ir.getFunction()))
    excerpt.addOutput(
        excerpt.toSourceUnits(excerpt.get(score.tensor), score.tensor));
  return startSession(excerpt.finish());
}

Expected<Judge> Judge::create(const Model &reference, Samples samples,
                              Samples extremes) {
  Judge judge;
  judge.samples = samples;
  judge.ordinaryCount = samples.size();
  llvm::append_range(judge.samples, extremes);
  ModelIR ir(reference);
  for (const Score &score : getScores(ir.getFunction()))
    judge.centredAxes.push_back(score.centredAxis);
  if (llvm::Error error = startScoring(reference).moveInto(judge.reference))
    return error;
  return judge;
}

Expected<Verdict> Judge::judge(const Model &model) const {
  auto session = startScoring(model);
  if (!session)
    return session.takeError();
  // By score, and then by sample.
  std::vector<std::vector<Energies>> energies(centredAxes.size());
  for (ArrayRef<Tensor> sample : samples) {
    SmallVector<Tensor> expected, actual;
    if (llvm::Error error = reference->run(sample).moveInto(expected))
      return error;
    if (llvm::Error error = (*session)->run(sample).moveInto(actual))
      return error;
    for (auto [own, wanted, got, axis] :
         llvm::zip_equal(energies, expected, actual, centredAxes))
      own.emplace_back(wanted, got, axis);
  }

  const double ordinaryShare = std::pow(10, -0.5), extremeShare = 0.1;
  Verdict verdict;
  for (ArrayRef<Energies> own : energies) {
    Energies pool;
    for (const Energies &each : own.take_front(ordinaryCount))
      pool += each;
    // A sample near a boundary between classes has next to no signal, and no
    // number of bits would give it a good ratio. So it gets the median's.
    auto signals =
        llvm::map_to_vector(own.take_front(ordinaryCount),
                            [](const Energies &each) { return each.signal; });
    llvm::sort(signals);
    double median = signals[signals.size() / 2];
    auto weigh = [&](size_t sample) {
      double signal = std::max(own[sample].signal, median);
      double noise = signal > 0 ? own[sample].error / signal : pool.getNoise();
      return noise * (sample < ordinaryCount ? ordinaryShare : extremeShare);
    };
    SmallVector<double> noises =
        llvm::map_to_vector(llvm::seq(own.size()), weigh);
    std::sort(noises.begin(), noises.begin() + ordinaryCount, std::greater());
    double single =
        *std::max_element(noises.begin() + ordinaryCount / 10, noises.end());
    double noise = std::max(pool.getNoise(), single);
    if (llvm::all_of(verdict.noise,
                     [&](double other) { return other < noise; })) {
      verdict.culprits.clear();
      for (size_t i = 0; single > pool.getNoise() && i < own.size(); ++i)
        if (weigh(i) >= single)
          verdict.culprits.push_back(samples[i]);
    }
    verdict.noise.push_back(noise);
  }
  return verdict;
}
