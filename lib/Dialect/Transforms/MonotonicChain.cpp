//===- MonotonicChain.cpp - Pointwise ops by constants --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "MonotonicChain.h"

#include "qkit/Numerics/Statistics.h"
#include "qkit/Reference/Interpreter.h"

using namespace mlir;
using namespace qkit;

Value MonotonicChain::prepend(Operation *op) {
  // A quotient is monotonic only in its dividend.
  auto div = dyn_cast_if_present<DivOp>(op);
  if (div ? !div.getRhs().getDefiningOp<ConstantOp>()
          : !hasAnyTrait<Monotonic>(op))
    return {};
  Value variable;
  for (Value operand : op->getOperands()) {
    ArrayRef<int64_t> shape = getShape(operand);
    if (!isFloat(operand))
      return {};
    if (!operand.getDefiningOp<ConstantOp>()) {
      if (std::exchange(variable, operand) ||
          shape != getShape(op->getResult(0)))
        return {};
    } else if (!shape.empty() && countElements(shape) != shape.back()) {
      return {};
    }
  }
  if (variable)
    ops.insert(ops.begin(), op);
  return variable;
}

bool MonotonicChain::isUniform() const {
  return llvm::all_of(ops, [](Operation *op) {
    return llvm::all_of(op->getOperands(), [](Value operand) {
      return !operand.getDefiningOp<ConstantOp>() ||
             countElements(getShape(operand)) == 1;
    });
  });
}

std::optional<std::vector<float>>
MonotonicChain::evaluate(ArrayRef<float> values) const {
  int64_t count = std::ssize(values);
  Tensor variable = Tensor::borrow(ElementKind::F32, count, values.data());
  for (Operation *op : ops) {
    FailureOr<Tensor> results = evaluateFlat(
        op, llvm::map_to_vector<4>(op->getOperands(), [&](Value operand) {
          return matchConstant(operand).value_or(variable);
        }));
    if (failed(results))
      return std::nullopt;
    variable = *results;
    if (isFloat(op->getResult(0)) && !findRange(variable.getValues<float>()))
      return std::nullopt;
  }
  std::vector<float> results(count);
  for (int64_t i = 0; i < count; ++i)
    results[i] = variable.getAs<float>(i);
  return results;
}

std::optional<std::vector<MonotonicChain::Crossing>>
MonotonicChain::findCrossings(int64_t channels, int32_t bound,
                              function_ref<bool(float)> test) const {
  std::vector<float> probes(channels, static_cast<float>(-bound));
  std::optional<std::vector<float>> first = evaluate(probes);
  if (!first || !evaluate(std::vector(channels, static_cast<float>(bound))))
    return std::nullopt;
  std::vector<Crossing> crossings;
  for (float result : *first)
    crossings.push_back({-bound, test(result)});

  for (auto step = static_cast<int32_t>(llvm::bit_floor(2U * bound)); step > 0;
       step /= 2) {
    for (auto [probe, crossing] : llvm::zip_equal(probes, crossings))
      probe = static_cast<float>(std::min(crossing.last + step, bound));
    std::optional<std::vector<float>> results = evaluate(probes);
    if (!results)
      return std::nullopt;
    for (auto [crossing, probe, result] :
         llvm::zip_equal(crossings, probes, *results))
      if (test(result) == crossing.holdsFirst)
        crossing.last = static_cast<int32_t>(probe);
  }
  return crossings;
}
