//===- Samples.cpp - Running models on samples ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Samples.h"

#include "qkit/Dialect/Transforms/Passes.h"
#include "qkit/Quantizer/Calibrator.h"

using namespace mlir;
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

/// Returns whether `both` is `first` and then `second` along some axis.
static bool isJoinOf(const Tensor &both, const Tensor &first,
                     const Tensor &second) {
  ArrayRef<int64_t> shape = first.getShape();
  if (second.getShape() != shape || both.size() != 2 * first.size())
    return false;
  const auto *axis = llvm::mismatch(shape, both.getShape()).first;
  size_t bytes = countElements(ArrayRef(axis, shape.end())) *
                 getElementSize(first.getKind());
  for (size_t at = 0; at < first.getBytes().size(); at += bytes)
    if (both.getBytes().substr(2 * at, bytes) !=
            first.getBytes().substr(at, bytes) ||
        both.getBytes().substr(2 * at + bytes, bytes) !=
            second.getBytes().substr(at, bytes))
      return false;
  return true;
}

Expected<bool> qkit::hasSeparateSamples(const Model &model,
                                        ArrayRef<Tensor> inputs) {
  auto take = [&](int64_t first, int64_t count) {
    return llvm::map_to_vector(
        inputs, [&](const Tensor &input) { return input.slice(first, count); });
  };
  ModelIR ir(model);
  if (llvm::Error error = ir.run([&](OpPassManager &pm) {
        pm.addNestedPass<FuncOp>(
            createSpecializeShapesPass({.shapes = spellShapes(inputs)}));
      }))
    return error;
  if (Signature(ir.getFunction()).isSeparable())
    return true;

  // A sample's bits never depend on its batch, so any change shows a mixing.
  auto session = startSession(model);
  if (!session)
    return session.takeError();
  SmallVector<SmallVector<Tensor>, 3> runs;
  for (const auto &part : {take(0, 2), take(0, 1), take(1, 1)})
    if (llvm::errorToBool((*session)->run(part).moveInto(runs.emplace_back())))
      return false;
  return llvm::all_of(
      llvm::zip_equal(runs[0], runs[1], runs[2]),
      [](const auto &outputs) { return std::apply(isJoinOf, outputs); });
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
