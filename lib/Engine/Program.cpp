//===- Program.cpp - A model, compiled ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Engine/Program.h"

#include "MachineCode.h"

#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Pipelines/Pipelines.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace qkit;

SmallVector<std::string> qkit::spellShapes(ArrayRef<Tensor> inputs) {
  SmallVector<std::string> shapes;
  for (const Tensor &input : inputs)
    shapes.push_back(
        llvm::formatv("{0:$[x]}", llvm::iterator_range(input.getShape())));
  return shapes;
}

static Program::Step describeStep(KernelOp kernel) {
  SmallVector<StringRef> ops;
  for (Operation *op : kernel.getChain())
    ops.push_back(op->getName().stripDialect());
  Origin origin = Origin::get(kernel.getLoc());
  Program::Step step = {origin.node.str(),
                        origin.type.str(),
                        ops.empty() ? "copy" : llvm::join(ops, "+"),
                        "",
                        Shape(getShape(kernel)),
                        0};
  if (ScheduleAttr schedule = kernel.getScheduleAttr()) {
    step.schedule = llvm::formatv("{0} {1}x{2}",
                                  stringifyAlgorithm(schedule.getAlgorithm()),
                                  schedule.getPixels(), schedule.getVectors());
    step.multiplies = countMultiplies(cast<LayerOp>(kernel.getAnchor()));
  }
  return step;
}

void Program::describe(FuncOp function) {
  signature = Signature(function);
  for (auto [port, value] : llvm::zip_equal(results, getReturned(function)))
    port.shape = Shape(getShape(value));
  for (KernelOp kernel : function.getOps<KernelOp>())
    steps.push_back(describeStep(kernel));
  workspaceBytes =
      function->getAttrOfType<IntegerAttr>(kWorkspaceAttr).getInt();
}

Expected<std::unique_ptr<Program>> Program::compile(const Model &model,
                                                    const Target &target,
                                                    const Target &machine,
                                                    ArrayRef<Tensor> inputs) {
  CompileOptions options;
  options.target = target.name.str();
  options.shapes = spellShapes(inputs);
  auto program = std::make_unique<Program>();
  program->results = model.getOutputs();

  ModelIR ir(model);
  if (llvm::Error error =
          ir.run([&](OpPassManager &pm) { buildKernelPipeline(pm, options); }))
    return error;
  program->describe(ir.getFunction());
  options.target = machine.name.str();
  if (llvm::Error error = ir.run(
          [&](OpPassManager &pm) { buildLoweringPipeline(pm, options); }))
    return error;
  auto weights =
      cast<DenseResourceElementsAttr>(ir.getModule()->removeAttr(kWeightsAttr));
  program->weights = std::move(*weights.getRawHandle().getBlob());

  auto object = emitObject(ir.getModule(), machine);
  if (!object)
    return object.takeError();
  Expected<LoadedObject> loaded = loadObject(std::move(*object));
  if (!loaded)
    return loaded.takeError();
  program->entry = loaded->entry;
  program->code = std::move(loaded->owner);
  return program;
}

Memory Program::takeWorkspace() {
  std::scoped_lock lock(mutex);
  return idleWorkspaces.empty() ? allocateMemory(workspaceBytes)
                                : idleWorkspaces.pop_back_val();
}

Expected<SmallVector<Tensor>>
Program::run(ArrayRef<Tensor> inputs, ThreadPool &pool, RunOptions options) {
  int64_t batch = signature.getBatch(inputs);
  SmallVector<Tensor> outputs;
  for (const Port &result : results) {
    Expected<Tensor> output =
        Tensor::tryCreate(result.kind, withBatch(result.shape, batch));
    if (!output)
      return output.takeError();
    outputs.push_back(std::move(*output));
  }
  SmallVector<void *> buffers;
  for (ArrayRef<Tensor> tensors : {inputs, ArrayRef(outputs)})
    for (const Tensor &tensor : tensors)
      buffers.push_back(tensor.data());

  Memory workspace = takeWorkspace();
  if (!workspace)
    return makeError("not enough memory for a workspace of {0} bytes",
                     workspaceBytes);
  SmallVector<int64_t> extents = {batch};
  for (const Tensor &input : inputs)
    extents.push_back(input.getShape().empty() ? 1 : input.getShape().front());

  DefaultFloatMode floatMode;
  RunContext context = {.pool = &pool, .stepSeconds = options.stepSeconds};
  int32_t status = entry(&context, weights.getData().data(), workspace.get(),
                         buffers.data(), extents.data());
  std::scoped_lock lock(mutex);
  idleWorkspaces.push_back(std::move(workspace));
  if (status == 0)
    return outputs;
  const Step &step = steps[context.faultStep];
  context.fault.position += options.firstRow;
  return makeError("{0}: {1}", Origin{step.node, step.sourceType}.describe(),
                   context.fault.describe());
}
