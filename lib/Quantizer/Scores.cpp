//===- Scores.cpp - The tensors by which to judge a model -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Scores.h"

#include <numeric>

using namespace mlir;
using namespace qkit;

static bool isReal(Value tensor) {
  return isFloat(tensor) || isa<quant::QuantizedType>(getElementType(tensor));
}

static bool onlyMoves(Operation *op) {
  return isa_and_present<CastOp, DequantizeOp, QuantizeOp, ReshapeOp,
                         TransposeOp>(op);
}

static Score lookBeforeDecisions(Value output) {
  Score score = {output};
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
    else if (isReal(operand) && !onlyMoves(op))
      break;
    op = operand.getDefiningOp();
  }
  return score;
}

static Value lookThroughMoves(Value tensor) {
  while (onlyMoves(tensor.getDefiningOp()) &&
         isReal(tensor.getDefiningOp()->getOperand(0)))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

/// Returns the computed tensors that concats have joined into `whole`.
static SmallVector<Score> findPieces(const Score &whole) {
  SmallVector<Score> pieces, pending = {whole};
  DenseSet<Value> seen;
  while (!pending.empty()) {
    Score next = pending.pop_back_val();
    // A move would take the axis elsewhere.
    if (!next.centredAxis)
      next.tensor = lookThroughMoves(next.tensor);
    Operation *op = next.tensor.getDefiningOp();
    if (!op || isa<ConstantOp>(op) || !seen.insert(next.tensor).second)
      continue;
    if (isa<ConcatOp>(op) && !next.centredAxis)
      for (Value operand : llvm::reverse(op->getOperands()))
        pending.push_back(lookBeforeDecisions(operand));
    else
      pieces.push_back({next.tensor, next.centredAxis, whole.output, true});
  }
  return pieces;
}

SmallVector<Score> qkit::getScores(FuncOp function) {
  SmallVector<Score> scores;
  for (auto [index, output] : llvm::enumerate(getReturned(function))) {
    Score whole = lookBeforeDecisions(output);
    if (!isReal(whole.tensor))
      continue;
    whole.output = index;
    scores.push_back(whole);
    if (SmallVector<Score> pieces = findPieces(whole); pieces.size() > 1)
      llvm::append_range(scores, pieces);
  }
  return scores;
}

void qkit::addScores(Excerpt &excerpt, FuncOp source) {
  for (const Score &score : getScores(source))
    excerpt.addOutput(
        excerpt.toSourceUnits(excerpt.get(score.tensor), score.tensor));
}

static std::vector<float> keepWhatCounts(std::vector<float> values,
                                         const Tensor &expected,
                                         std::optional<size_t> centredAxis) {
  ArrayRef<float> wanted = expected.getValues<float>();
  for (auto [value, reference] : llvm::zip_equal(values, wanted))
    value = std::isfinite(reference) ? value : 0;
  if (!centredAxis)
    return values;

  ArrayRef<int64_t> shape = expected.getShape();
  int64_t length = shape[*centredAxis];
  int64_t stride = countElements(shape.drop_front(*centredAxis + 1));
  for (int64_t row = 0; row * length < expected.size(); ++row) {
    auto forEachValue = [&](auto visit) {
      int64_t first = row / stride * stride * length + row % stride;
      for (int64_t i = first; i < first + length * stride; i += stride)
        if (std::isfinite(wanted[i]))
          visit(values[i]);
    };
    double count = 0, sum = 0;
    forEachValue([&](float value) {
      ++count;
      sum += value;
    });
    forEachValue(
        [&](float &value) { value = static_cast<float>(value - sum / count); });
  }
  return values;
}

std::vector<float> qkit::getSignal(const Tensor &expected,
                                   std::optional<size_t> centredAxis) {
  return keepWhatCounts(expected.getValues<float>().vec(), expected,
                        centredAxis);
}

std::vector<float> qkit::getError(const Tensor &expected, const Tensor &actual,
                                  std::optional<size_t> centredAxis) {
  std::vector<float> errors(expected.size());
  std::ranges::transform(actual.getValues<float>(), expected.getValues<float>(),
                         errors.begin(), std::minus());
  return keepWhatCounts(std::move(errors), expected, centredAxis);
}

double qkit::dot(ArrayRef<float> a, ArrayRef<float> b) {
  double sum = std::inner_product(a.begin(), a.end(), b.begin(), 0.0,
                                  std::plus(), std::multiplies<double>());
  return std::isfinite(sum) ? sum : INFINITY;
}
