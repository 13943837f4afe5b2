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
  return Session::create(std::move(*model), "cpu", threads);
}

llvm::Error qkit::forEachSample(
    Session &session, ArrayRef<Tensor> inputs,
    function_ref<llvm::Error(ArrayRef<Tensor>, int64_t)> visit) {
  Expected<std::shared_ptr<Program>> program = session.getProgram(inputs);
  if (!program)
    return program.takeError();
  if (!(*program)->isBatched()) {
    bool hasAxis = !inputs.empty() && !inputs.front().getShape().empty();
    return visit(inputs, hasAxis ? inputs.front().getShape().front() : 1);
  }

  for (int64_t sample = 0; sample < (*program)->getBatch(inputs); ++sample) {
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

std::vector<ArrayRef<Tensor>> qkit::keepCommonestShape(Samples samples) {
  std::map<SmallVector<std::string>, std::vector<ArrayRef<Tensor>>> byShape;
  for (ArrayRef<Tensor> sample : samples)
    byShape[spellShapes(sample)].push_back(sample);
  std::vector<ArrayRef<Tensor>> commonest;
  for (std::vector<ArrayRef<Tensor>> &group : llvm::make_second_range(byShape))
    if (group.size() > commonest.size())
      commonest = std::move(group);
  return commonest;
}
