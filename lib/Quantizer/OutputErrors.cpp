//===- OutputErrors.cpp - How far a model's outputs are off ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "OutputErrors.h"

#include "qkit/Engine/Excerpt.h"

using namespace mlir;
using namespace qkit;

Expected<OutputErrors> OutputErrors::measure(const Model &reference,
                                             const Model &model,
                                             Samples samples) {
  auto exact = startSession(reference);
  if (!exact)
    return exact.takeError();
  auto rounded = startSession(model);
  if (!rounded)
    return rounded.takeError();
  OutputErrors errors;
  for (ArrayRef<Tensor> sample : samples) {
    SmallVector<Tensor> expected, actual;
    if (llvm::Error error = (*exact)->run(sample).moveInto(expected))
      return error;
    if (llvm::Error error = (*rounded)->run(sample).moveInto(actual))
      return error;
    errors.add(expected, actual);
  }
  return errors;
}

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

SmallVector<double> OutputErrors::getNoise() const {
  return llvm::map_to_vector(outputs, [](const Deviation &output) {
    return std::pow(10, -output.getSqnr() / 10);
  });
}

SmallVector<Value> qkit::getScores(FuncOp function) {
  SmallVector<Value> scores;
  for (Value output : getReturned(function)) {
    Operation *last = lookThroughReshapes(output).getDefiningOp();
    if (isa_and_present<SoftmaxOp>(last))
      output = last->getOperand(0);
    if (isFloat(output))
      scores.push_back(output);
  }
  return scores;
}

Expected<Model> qkit::selectScores(const Model &model) {
  ModelIR ir(model);
  Excerpt excerpt(ir);
  excerpt.keepInputs();
  for (Value scores : getScores(ir.getFunction()))
    excerpt.addOutput(excerpt.get(scores));
  return excerpt.finish();
}
