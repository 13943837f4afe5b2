//===- Program.cpp - A model, compiled ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Engine/Program.h"

#include "Lowering.h"
#include "MachineCode.h"

#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/KernelAnalysis.h"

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

llvm::Error qkit::getError(const cuda::Calls &calls) {
  return calls.failed() ? makeError("{0}", calls.getError())
                        : llvm::Error::success();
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
    if (schedule.getSplits() > 1)
      step.schedule += llvm::formatv("/{0}", schedule.getSplits());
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
  auto program = std::make_unique<Program>();
  program->results = model.getOutputs();
  SmallVector<std::string> shapes = spellShapes(inputs);
  int64_t batch = findBatch(model, shapes);

  ModelIR ir(model);
  if (llvm::Error error = planKernels(ir, target, shapes, batch))
    return error;
  FuncOp function = ir.getFunction();
  program->describe(function);
  if (target.isGpu() && hasBatch(function) && getChunk(function) != kWholeBatch)
    program->batchClass = getBatchClass(batch);

  Expected<std::string> ptx = lowerKernels(ir, machine);
  if (!ptx)
    return ptx.takeError();
  if (llvm::Error error = program->load(ir.getModule(), machine, *ptx))
    return error;
  return program;
}

llvm::Error Program::load(ModuleOp module, const Target &machine,
                          StringRef ptx) {
  auto packed =
      cast<DenseResourceElementsAttr>(module->removeAttr(kWeightsAttr));
  AsmResourceBlob &blob = *packed.getRawHandle().getBlob();
  weightBytes = std::ssize(blob.getData());

  auto object = emitObject(module, machine.isGpu() ? "" : machine.features);
  if (!object)
    return object.takeError();
  Expected<LoadedObject> loaded = loadObject(std::move(*object));
  if (!loaded)
    return loaded.takeError();
  code = std::move(loaded->owner);
  if (!machine.isGpu()) {
    entry = loaded->entry.toPtr<EntryFunction<RunContext>>();
    weights = std::move(blob);
    return llvm::Error::success();
  }

  cuda::Calls call;
  executor.emplace(call, loaded->entry.toPtr<EntryFunction<cuda::Recording>>(),
                   ptx.str().c_str(), blob.getData(), workspaceBytes);
  return getError(call);
}

bool Program::accepts(ArrayRef<Tensor> inputs) const {
  return signature.accepts(inputs) &&
         (!batchClass ||
          batchClass == getBatchClass(signature.getBatch(inputs)));
}

std::vector<Port> Program::getResults(ArrayRef<Tensor> inputs) const {
  std::vector<Port> ports = results;
  for (Port &port : ports)
    port.shape = withBatch(port.shape, signature.getBatch(inputs));
  return ports;
}
