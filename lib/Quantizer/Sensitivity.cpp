//===- Sensitivity.cpp - Ranks roundings by what they cost ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Sensitivity.h"

#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/FloatLayers.h"
#include "qkit/Engine/Excerpt.h"

#include <cmath>

using namespace mlir;
using namespace qkit;

void OutputErrors::add(ArrayRef<Tensor> expected, ArrayRef<Tensor> actual) {
  outputs.resize(expected.size());
  for (auto [output, wanted, got] : llvm::zip_equal(outputs, expected, actual))
    output.add(wanted, got);
}

double OutputErrors::getWorstSqnr() const {
  double worst = INFINITY;
  for (const Deviation &output : outputs)
    worst = std::min(worst, output.getSqnr());
  return worst;
}

namespace {
struct Candidate {
  Promotion promotion;
  /// The work that it slows down.
  double cost;
  double error = 0;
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
static std::vector<Candidate> addGates(Excerpt &excerpt, FuncOp function) {
  auto isCandidate = [](QuantizeOp rounding) {
    return rounding && countBits(getElementKind(rounding)) == 8;
  };
  std::vector<Candidate> candidates;
  for (Value tensor : getTensors(function)) {
    if (QuantizeOp rounding = getRounding(tensor);
        isCandidate(rounding) &&
        !rounding.getInput().getDefiningOp<ConstantOp>()) {
      Value exact = excerpt.get(rounding.getInput());
      excerpt.replace(tensor, blend(excerpt, exact, excerpt.get(tensor)));
      candidates.push_back({{getTensorName(rounding.getInput()).str(), false},
                            countWork(tensor)});
    }
    auto layer = tensor.getDefiningOp<WeightedOp>();
    if (layer && isCandidate(getRounding(layer.getWeights()))) {
      Value rounded = excerpt.get(tensor);
      excerpt.replace(layer.getWeights(),
                      excerpt.get(getRounding(layer.getWeights()).getInput()));
      excerpt.replace(tensor,
                      blend(excerpt, excerpt.recompute(tensor), rounded));
      candidates.push_back({{getTensorName(tensor).str(), true},
                            static_cast<double>(countMultiplies(layer))});
    }
  }
  return candidates;
}

/// Returns as many samples as take a large model about a second.
static Samples limitSamples(Samples samples, FuncOp function) {
  constexpr int64_t kMultiplies = int64_t{1} << 33, kFewest = 2, kMost = 32;
  int64_t multiplies = 1;
  for (WeightedOp op : function.getOps<WeightedOp>())
    multiplies += countMultiplies(op);
  return samples.take_front(
      std::clamp(kMultiplies / multiplies, kFewest, kMost));
}

Expected<std::vector<Promotion>>
qkit::rankPromotions(ModelIR &ir, Samples samples,
                     const QuantizerOptions &options) {
  FuncOp function = ir.getFunction();
  Excerpt excerpt(ir);
  excerpt.keepInputs();
  std::vector<Candidate> candidates = addGates(excerpt, function);
  for (Value result : getReturned(function))
    excerpt.addOutput(excerpt.get(result));
  auto session = startSession(excerpt.finish());
  if (!session)
    return session.takeError();

  static constexpr float kClosed = 0, kOpen = 1;
  std::vector<OutputErrors> errors(candidates.size());
  samples = limitSamples(samples, function);
  for (auto [index, sample] : llvm::enumerate(samples)) {
    SmallVector<Tensor> inputs(sample);
    inputs.append(candidates.size(),
                  Tensor::borrow(ElementKind::F32, {}, &kClosed));
    Expected<SmallVector<Tensor>> expected = (*session)->run(inputs);
    if (!expected)
      return expected.takeError();
    for (auto [gate, error] :
         llvm::zip_equal(llvm::drop_begin(inputs, sample.size()), errors)) {
      Tensor closed =
          std::exchange(gate, Tensor::borrow(ElementKind::F32, {}, &kOpen));
      Expected<SmallVector<Tensor>> actual = (*session)->run(inputs);
      if (!actual)
        return actual.takeError();
      error.add(*expected, *actual);
      gate = closed;
    }
    options.report("measuring sensitivity", index + 1, samples.size());
  }

  for (auto [candidate, error] : llvm::zip_equal(candidates, errors))
    candidate.error = std::pow(10, -error.getWorstSqnr() / 10);
  llvm::sort(candidates, [](const Candidate &a, const Candidate &b) {
    return std::tuple(b.error / b.cost, a.promotion.tensor,
                      a.promotion.isWeights) <
           std::tuple(a.error / a.cost, b.promotion.tensor,
                      b.promotion.isWeights);
  });
  std::vector<Promotion> ranked;
  llvm::transform(candidates, std::back_inserter(ranked),
                  std::mem_fn(&Candidate::promotion));
  return ranked;
}
