//===- Samples.cpp - Running models on samples ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Samples.h"

using namespace qkit;

Expected<std::unique_ptr<Session>> qkit::startSession(Expected<Model> model,
                                                      int64_t threads) {
  if (!model)
    return model.takeError();
  return Session::create(
      std::move(*model),
      {.target = "cpu", .threads = threads, .keepsKernelsApart = true});
}

/// Returns the first dimension of the first input that counts samples.
static int64_t countSamples(const Model &model, ArrayRef<Tensor> inputs) {
  for (auto [port, input] : llvm::zip_equal(model.getInputs(), inputs))
    if (port.extent != Extent::Own)
      return port.shape.empty() ? 1
                                : input.getShape().front() -
                                      (port.extent == Extent::BatchAndOne);
  return 1;
}

llvm::Error qkit::forEachSample(
    Session &session, ArrayRef<Tensor> inputs,
    function_ref<llvm::Error(ArrayRef<Tensor>, int64_t)> visit) {
  Expected<std::shared_ptr<Program>> program = session.getProgram(inputs);
  if (!program)
    return program.takeError();
  const Signature &signature = (*program)->getInfo().signature;
  if (!signature.isSeparable()) {
    int64_t count = countSamples(session.getModel(), inputs);
    return count > 0 ? visit(inputs, count) : llvm::Error::success();
  }

  for (int64_t sample = 0; sample < signature.getBatch(inputs); ++sample) {
    SmallVector<Tensor> slices;
    for (auto [port, input] :
         llvm::zip_equal(session.getModel().getInputs(), inputs)) {
      bool isSliced = !port.shape.empty() && port.shape.front() == kDynamic;
      slices.push_back(isSliced ? input.slice(sample, 1) : input);
    }
    if (llvm::Error error = visit(slices, 1))
      return error;
  }
  return llvm::Error::success();
}

std::vector<ArrayRef<Tensor>> qkit::keepCommonestShape(const Model &model,
                                                       Samples samples) {
  std::map<SmallVector<std::string>, std::vector<ArrayRef<Tensor>>> byShape;
  for (ArrayRef<Tensor> sample : samples) {
    SmallVector<std::string> shapes = spellShapes(sample);
    for (auto [port, shape] : llvm::zip(model.getInputs(), shapes))
      if (port.extent == Extent::Own)
        shape.clear();
    byShape[shapes].push_back(sample);
  }
  std::vector<ArrayRef<Tensor>> commonest;
  for (std::vector<ArrayRef<Tensor>> &group : llvm::make_second_range(byShape))
    if (group.size() > commonest.size())
      commonest = std::move(group);
  return commonest;
}
