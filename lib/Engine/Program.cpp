//===- Program.cpp - Running a compiled model -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Engine/Program.h"

#include "Jit.h"

#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Runtime/FaultText.h"
#include "qkit/Runtime/ThreadPool.h"
#include "qkit/Support/Interruption.h"

#include <cmath>

using namespace qkit;

llvm::Error qkit::getError(const cuda::Calls &calls) {
  return calls.failed() ? makeError("{0}", calls.getError())
                        : llvm::Error::success();
}

Expected<std::unique_ptr<Program>>
Program::load(const Model &model, const ProgramImage &image, WeightPool &pool) {
  Expected<LoadedObject> loaded =
      loadObject(llvm::MemoryBuffer::getMemBufferCopy(image.object));
  if (!loaded)
    return loaded.takeError();
  auto program = std::make_unique<Program>();
  program->info = image.info;
  program->results = model.getOutputs();
  program->weightBytes = image.weights.size();
  program->code = std::move(loaded->owner);
  SmallVector<Tensor, 0> shared = image.getShared(model);
  for (const Tensor &segment : shared)
    program->weightBytes += segment.size();
  if (image.ptx.empty()) {
    if (llvm::Error error =
            pool.intern(image,
                        [](const Tensor &block) { return block.getMemory(); })
                .moveInto(program->weights))
      return error;
    if (!shared.empty())
      program->source = model;
    for (const Tensor &segment : shared)
      program->weightAddresses.push_back(segment.data());
    for (const Memory &segment : program->weights)
      program->weightAddresses.push_back(segment.get());
    program->cpuProgram = {loaded->entry.toPtr<EntryFunction<RunContext>>(),
                           program->weightAddresses.data(),
                           static_cast<size_t>(program->info.threadBytes),
                           program->info.signature.getProgram()};
    return program;
  }

  cuda::Calls call;
  Expected<std::vector<Memory>> weights =
      pool.intern(image, [&](const Tensor &block) {
        return call.upload(block.data(), block.size());
      });
  if (!weights)
    return weights.takeError();
  std::vector<Memory> uploaded;
  for (const Tensor &segment : shared)
    uploaded.push_back(call.upload(segment.data(), segment.size()));
  weights->insert(weights->begin(), uploaded.begin(), uploaded.end());
  program->executor.emplace(
      call, loaded->entry.toPtr<EntryFunction<cuda::Recording>>(),
      image.ptx.c_str(), std::move(*weights));
  if (llvm::Error error = getError(call))
    return error;
  return program;
}

std::vector<Port> Program::getResults(ArrayRef<Tensor> inputs) const {
  std::vector<Port> ports = results;
  for (auto [port, shape] :
       llvm::zip_equal(ports, info.signature.getResultShapes(measure(inputs))))
    port.shape = shape;
  return ports;
}

struct Program::Call {
  ArrayRef<Tensor> inputs, outputs;
  const Signature::Registers &sizes;
  const RunOptions &options;
};

llvm::Error Program::explain(Fault fault, int64_t step,
                             int64_t firstRow) const {
  if (fault.kind == Fault::Kind::None)
    return llvm::Error::success();
  fault.position += firstRow;
  return makeError(
      "{0}: {1}",
      Origin{info.steps[step].node, info.steps[step].sourceType}.describe(),
      describeFault(fault));
}

Program::Workspace Program::takeWorkspace(size_t bytes) {
  if (std::scoped_lock lock(mutex); !idleWorkspaces.empty()) {
    Workspace idle = idleWorkspaces.pop_back_val();
    if (idle.bytes >= bytes)
      return idle;
    // Lengths often grow by a little, and fresh pages are slow to touch.
    bytes = std::max(bytes, idle.bytes + idle.bytes / 2);
  }
  return {allocateMemory(bytes), bytes};
}

llvm::Error Program::runOnCpu(const Call &call, ThreadPool &pool) {
  if (source)
    if (llvm::Error error = checkMappedFile(source->getStored().blobs))
      return error;

  SmallVector<void *, 32> buffers;
  for (ArrayRef<Tensor> tensors : {call.inputs, call.outputs})
    for (const Tensor &tensor : tensors)
      buffers.push_back(tensor.data());
  size_t bytes = cpuProgram.getWorkspaceSize(pool, call.sizes.data());
  Workspace workspace = takeWorkspace(bytes);
  if (!workspace.memory)
    return makeError("not enough memory for a workspace of {0} bytes", bytes);

  // The steps come round again for each chunk of a batch.
  bool isOnePass = call.sizes[KernelSizes::kBatch] <= 1;
  SmallVector<size_t, 0> waiting;
  if (call.options.consume) {
    llvm::append_range(waiting, llvm::seq(call.outputs.size()));
    std::ranges::sort(waiting, std::greater(),
                      [&](size_t number) { return info.lastUses[number]; });
  }
  auto consumeBefore = [&](int64_t step) {
    for (; !waiting.empty() && info.lastUses[waiting.back()] < step;
         waiting.pop_back())
      call.options.consume(waiting.back(), call.outputs[waiting.back()]);
  };
  StepListener listener(isOnePass ? function_ref<void(int64_t)>(consumeBefore)
                                  : nullptr);
  auto [fault, step] =
      cpuProgram.run(pool, workspace.memory.get(), buffers.data(),
                     call.sizes.data(), call.options.stepSeconds);
  if (llvm::Error error = checkInterruption())
    return error;

  if (fault.kind == Fault::Kind::None)
    consumeBefore(INT64_MAX);
  std::scoped_lock lock(mutex);
  idleWorkspaces.push_back(std::move(workspace));
  return explain(fault, step, call.options.firstRow);
}

static SmallVector<cuda::Buffer> toBuffers(ArrayRef<Tensor> tensors,
                                           bool isOnDevice) {
  return llvm::map_to_vector(tensors, [&](const Tensor &tensor) {
    return cuda::Buffer{tensor.data(), tensor.getBytes().size(), isOnDevice};
  });
}

llvm::Error Program::runOnGpu(const Call &call) {
  Placement placement = call.options.placement.value_or(
      Placement{.stream = cuda::kPerThreadStream});
  auto inputs = toBuffers(call.inputs, /*isOnDevice=*/false);
  for (auto [input, isOnDevice] : llvm::zip(inputs, placement.inputsOnDevice))
    input.isOnDevice = isOnDevice;
  auto outputs = toBuffers(call.outputs, !placement.outputs.empty());

  cuda::Calls calls(executor->getDevice());
  auto [fault, step] = executor->run(
      calls, {inputs, outputs, call.sizes.data(),
              static_cast<size_t>(info.signature.getWorkspaceBytes(call.sizes)),
              cuda::toStream(placement.stream), call.options.stepSeconds,
              placement.checks});
  if (llvm::Error error = getError(calls))
    return error;
  return explain(fault, step, call.options.firstRow);
}

static bool overlap(const Tensor &a, const Tensor &b) {
  StringRef first = a.getBytes(), second = b.getBytes();
  return std::max(first.begin(), second.begin()) <
         std::min(first.end(), second.end());
}

/// Checks the outputs that a caller has given.
static llvm::Error checkOutputs(ArrayRef<Port> results, ArrayRef<Tensor> inputs,
                                ArrayRef<Tensor> outputs) {
  if (outputs.size() != results.size())
    return makeError("the model has {0} outputs, but got {1}", results.size(),
                     outputs.size());
  for (auto [index, port, output] : llvm::enumerate(results, outputs)) {
    if (output.getKind() != port.kind ||
        output.getShape() != ArrayRef(port.shape))
      return makeError("output '{0}' must be {1}{2}, but is {3}{4}", port.name,
                       stringifyKind(port.kind), formatShape(port.shape),
                       stringifyKind(output.getKind()),
                       formatShape(output.getShape()));
    for (ArrayRef<Tensor> others : {inputs, outputs.take_front(index)})
      for (const Tensor &other : others)
        if (overlap(output, other))
          return makeError(
              "output '{0}' shares memory with an input or another output",
              port.name);
  }
  return llvm::Error::success();
}

Expected<SmallVector<Tensor>> Program::run(ArrayRef<Tensor> inputs,
                                           ThreadPool &pool,
                                           const RunOptions &options) {
  Signature::Registers sizes = measure(inputs);
  SmallVector<Tensor> outputs;
  if (options.placement && !options.placement->outputs.empty()) {
    outputs.assign(options.placement->outputs);
    if (llvm::Error error = checkOutputs(getResults(inputs), inputs, outputs))
      return error;
  } else {
    outputs.reserve(results.size());
    for (auto [number, result, shape] :
         llvm::enumerate(results, info.signature.getResultShapes(sizes))) {
      Expected<Tensor> output =
          options.allocate ? options.allocate(number, result.kind, shape)
                           : Tensor::tryCreate(result.kind, shape);
      if (!output)
        return output.takeError();
      outputs.push_back(std::move(*output));
    }
  }

  Call call = {inputs, outputs, sizes, options};
  if (llvm::Error error = executor ? runOnGpu(call) : runOnCpu(call, pool))
    return error;
  return outputs;
}

Expected<std::vector<double>>
Program::profile(ArrayRef<Tensor> inputs, ThreadPool &pool, double seconds) {
  constexpr int kFewestRuns = 3, kMostRuns = 1000;
  std::vector<double> best(info.steps.size(), INFINITY);
  for (int count = 0; count < (seconds > 0 ? kMostRuns : kFewestRuns);
       ++count) {
    std::vector<double> times(best.size());
    if (llvm::Error error =
            run(inputs, pool, {.stepSeconds = times.data()}).takeError())
      return error;
    for (auto [least, time] : llvm::zip_equal(best, times)) {
      least = std::min(least, time);
      seconds -= time;
    }
  }
  return best;
}
