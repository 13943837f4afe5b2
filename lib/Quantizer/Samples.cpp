//===- Samples.cpp - Running models on samples ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Samples.h"

#include "qkit/Dialect/IR/Extents.h"
#include "qkit/Dialect/Transforms/Passes.h"
#include "qkit/Engine/Excerpt.h"
#include "qkit/Quantizer/Calibrator.h"

#include <bit>

using namespace mlir;
using namespace qkit;

Expected<std::unique_ptr<Session>> qkit::startSession(Expected<Model> model,
                                                      int64_t threads) {
  if (!model)
    return model.takeError();
  return Session::create(std::move(*model), {.target = "cpu",
                                             .threads = threads,
                                             .keepsKernelsApart = true,
                                             .isHasty = true});
}

int64_t qkit::countSamples(const Model &model, ArrayRef<Tensor> inputs) {
  for (auto [port, input] : llvm::zip_equal(model.getInputs(), inputs))
    if (port.extent != Extent::Own && !port.tie)
      return port.shape.empty() ? 1
                                : input.getShape().front() -
                                      (port.extent == Extent::BatchAndOne);
  return 1;
}

static SmallVector<Tensor> takeSample(const Model &model,
                                      ArrayRef<Tensor> inputs, int64_t sample) {
  SmallVector<Tensor> slices;
  for (auto [port, input] : llvm::zip_equal(model.getInputs(), inputs)) {
    bool isSliced = !port.shape.empty() && port.shape.front() == kDynamic;
    slices.push_back(isSliced ? input.slice(sample, 1) : input);
  }
  return slices;
}

llvm::Error qkit::forEachSample(
    Session &session, ArrayRef<Tensor> inputs,
    function_ref<llvm::Error(ArrayRef<Tensor>, int64_t)> visit) {
  Expected<std::shared_ptr<Program>> program = session.getProgram(inputs);
  if (!program)
    return program.takeError();
  if (!(*program)->getInfo().signature.isSeparable()) {
    int64_t count = countSamples(session.getModel(), inputs);
    return count > 0 ? visit(inputs, count) : llvm::Error::success();
  }

  int64_t batch = (*program)->measure(inputs)[KernelSizes::kBatch];
  for (int64_t sample = 0; sample < batch; ++sample)
    if (llvm::Error error =
            visit(takeSample(session.getModel(), inputs, sample), 1))
      return error;
  return llvm::Error::success();
}

/// Returns a hash that adds up over any parts of a float tensor, in any order.
static uint64_t hashElements(const Tensor &tensor) {
  uint64_t sum = 0;
  for (float value : tensor.getValues<float>())
    sum += llvm::hash_value(std::bit_cast<uint32_t>(value));
  return sum;
}

/// Returns a model whose outputs are what the float layers read.
static Expected<Model> exposeLayerInputs(ModelIR &ir) {
  Excerpt excerpt(ir);
  excerpt.keepInputs();
  for (WeightedOp op : ir.getFunction().getOps<WeightedOp>())
    if (isFloat(op.getInput()))
      excerpt.addOutput(excerpt.get(op.getInput()));
  return excerpt.finish();
}

static llvm::Error specialize(ModelIR &ir, ArrayRef<Tensor> inputs) {
  return ir.run([&](OpPassManager &pm) {
    pm.addNestedPass<FuncOp>(
        createSpecializeShapesPass({.shapes = spellShapes(inputs)}));
  });
}

static bool showsSeparateSamples(FuncOp specialized) {
  return KernelSizes::compute(specialized)->hasBatch() &&
         llvm::all_of(specialized.getArguments(), [](Value input) {
           return getExtent(input) == Extent::Batch;
         });
}

std::vector<SmallVector<Tensor>> qkit::splitBatch(const Model &model,
                                                  ArrayRef<Tensor> inputs) {
  int64_t count = countSamples(model, inputs);
  if (count == 1)
    return {SmallVector<Tensor>(inputs)};

  // Whoever runs such samples reports what is wrong with them.
  ModelIR ir(model);
  if (llvm::errorToBool(specialize(ir, inputs)) ||
      !showsSeparateSamples(ir.getFunction()))
    return {SmallVector<Tensor>(inputs)};
  std::vector<SmallVector<Tensor>> samples;
  for (int64_t sample : llvm::seq(count))
    samples.push_back(takeSample(model, inputs, sample));
  return samples;
}

Expected<bool> qkit::hasSeparateSamples(const Model &model,
                                        ArrayRef<Tensor> inputs) {
  // A branch may depend on all of them.
  if (model.hasStages())
    return false;
  ModelIR specialized(model), ir(model);
  if (llvm::errorToBool(specialize(specialized, inputs)))
    return false;
  if (showsSeparateSamples(specialized.getFunction()) ||
      llvm::none_of(ir.getFunction().getOps<WeightedOp>(),
                    [](WeightedOp op) { return isFloat(op.getInput()); }))
    return true;

  // A sample's bits never depend on its batch, so any change shows a mixing.
  // One that no layer sees, such as a final loss, does no harm.
  auto session = startSession(exposeLayerInputs(ir), /*threads=*/1);
  if (!session)
    return session.takeError();
  SmallVector<Tensor> together, alone;
  if (llvm::Error error = (*session)->run(inputs).moveInto(together))
    return error;
  int64_t count = inputs.front().getShape().front();
  SmallVector<uint64_t> sums(together.size());
  for (int64_t sample = 0; sample < count; ++sample) {
    auto slices = llvm::map_to_vector(
        inputs, [&](const Tensor &input) { return input.slice(sample, 1); });
    if (llvm::errorToBool((*session)->run(slices).moveInto(alone)))
      return false;
    for (auto [sum, tensor] : llvm::zip_equal(sums, alone))
      sum += hashElements(tensor);
  }
  // A tensor that does not depend on the samples comes once with each.
  for (auto [sum, all, one] : llvm::zip_equal(sums, together, alone))
    if (sum != hashElements(all) * (all.size() == one.size() ? count : 1))
      return false;
  return true;
}

ShapeFilter::ShapeFilter(const Model &model, Samples samples) {
  ModelIR ir(model);
  // Whoever runs such samples reports what is wrong with them.
  if (samples.empty() || llvm::errorToBool(specialize(ir, samples.front())))
    return;
  for (Value input : ir.getFunction().getArguments())
    compiled.emplace_back(getShape(input));
}

ShapeFilter::Key ShapeFilter::getKey(ArrayRef<Tensor> sample) const {
  Key key;
  for (auto [shape, input] : llvm::zip(compiled, sample))
    for (auto [stated, size] : llvm::zip(shape, input.getShape()))
      if (stated != kDynamic)
        key.push_back(size);
  return key;
}

std::vector<ArrayRef<Tensor>> ShapeFilter::takeCommonest(Samples samples,
                                                         size_t enough) {
  llvm::MapVector<Key, size_t, std::map<Key, unsigned>> counts;
  for (ArrayRef<Tensor> sample : samples)
    ++counts[getKey(sample)];
  // Of equals, the one that comes first wins, which is as good as chance.
  for (size_t taken = 0; taken < std::min(enough, samples.size());) {
    auto &[key, count] = *llvm::max_element(counts, llvm::less_second());
    admitted.insert(key);
    taken += std::exchange(count, 0);
  }
  return takeFirst(samples, /*newShapes=*/0);
}

std::vector<ArrayRef<Tensor>> ShapeFilter::takeFirst(Samples samples,
                                                     size_t newShapes) {
  size_t most = admitted.size() + newShapes;
  std::vector<ArrayRef<Tensor>> taken;
  for (ArrayRef<Tensor> sample : samples) {
    Key key = getKey(sample);
    if (admitted.size() < most)
      admitted.insert(key);
    if (admitted.contains(key))
      taken.push_back(sample);
  }
  return taken;
}
