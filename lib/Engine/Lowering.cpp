//===- Lowering.cpp - From a model to the LLVM dialect --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"

#include "qkit/Engine/Program.h"
#include "qkit/Pipelines/Pipelines.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;
using namespace qkit;

int64_t qkit::findBatch(const Model &model, ArrayRef<std::string> shapes) {
  for (auto [port, text] : llvm::zip(model.getInputs(), shapes)) {
    Shape shape = parseShape(text).value_or(Shape());
    if (!shape.empty() && !port.shape.empty() &&
        port.shape.front() == kDynamic && port.extent != Extent::Own)
      return shape.front() - (port.extent == Extent::BatchAndOne);
  }
  return 1;
}

llvm::Error qkit::planKernels(ModelIR &ir, const Target &target,
                              ArrayRef<std::string> shapes, int64_t batch) {
  CompileOptions options;
  options.target = target.name.str();
  options.shapes = shapes;
  options.batch = batch;
  return ir.run([&](OpPassManager &pm) { buildKernelPipeline(pm, options); });
}

Expected<std::string> qkit::lowerKernels(ModelIR &ir, const Target &machine) {
  CompileOptions options;
  options.target = machine.name.str();
  if (llvm::Error error = ir.run([&](OpPassManager &pm) {
        if (!machine.isGpu())
          return buildLoweringPipeline(pm, options);
        buildGpuPipeline(pm);
        buildPtxPipeline(pm);
      }))
    return error;
  if (!machine.isGpu())
    return "";

  gpu::BinaryOp binary = *ir.getModule().getOps<gpu::BinaryOp>().begin();
  StringAttr ptx = cast<gpu::ObjectAttr>(binary.getObjects()[0]).getObject();
  binary.erase();
  ir.getModule()->removeAttr(gpu::GPUDialect::getContainerModuleAttrName());
  return ptx.str();
}

Expected<std::string> qkit::compileToPtx(const Model &model,
                                         const Target &target,
                                         ArrayRef<std::string> shapes) {
  ModelIR ir(model);
  if (llvm::Error error =
          planKernels(ir, target, shapes, findBatch(model, shapes)))
    return error;
  return lowerKernels(ir, target);
}
