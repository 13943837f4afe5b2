//===- QkitToCPU.cpp - From kernels to functions --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "EmitEntry.h"

#include "qkit/Conversion/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace qkit {
#define GEN_PASS_DEF_CONVERTQKITTOCPUPASS
#include "qkit/Conversion/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;
using namespace qkit::cpu;

static Launch emitKernel(CodeBuilder &b, KernelOp kernel, size_t step,
                         WeightsBlob &blob) {
  b.setInsertionPoint(kernel->getParentOp());
  Operation *anchor = kernel.getAnchor();
  StringRef family = anchor ? anchor->getName().stripDialect() : "copy";
  FuncOp function =
      b.beginFunction((family + "_" + Twine(step)).str(),
                      {b.getPointerType(), b.getI64Type(), b.getI64Type()}, {});
  function.setPrivate();
  function->setAttr("llvm.linkage",
                    b.getAttr<LLVM::LinkageAttr>(LLVM::Linkage::Internal));

  KernelContext context(b, kernel, function, blob);
  context.fillHalo();
  TaskCounter countTasks =
      llvm::TypeSwitch<Operation *, TaskCounter>(anchor ? anchor : kernel)
          .Case([&](LayerOp op) { return emitLayer(context, op); })
          .Case([&](WindowOp op) { return emitPool(context, op); })
          .Case([&](SoftmaxOp op) { return emitSoftmax(context, op); })
          .Case([&](ConcatOp op) { return emitConcat(context, op); })
          .Case([&](BinarizeWeightsOp op) {
            return emitBinarizeWeights(context, op);
          })
          .Case([&](BinarizeActivationsGradOp op) {
            return emitBinarizeGradients(context, op);
          })
          .Case([&](BagOp op) { return emitBags(context, op); })
          .Case([&](RowwiseQuantizeOp op) { return emitPacking(context, op); })
          .Case([&](RowwiseDequantizeOp op) {
            return emitUnpacking(context, op);
          })
          .Default([&](Operation *) { return emitMap(context); });
  func::ReturnOp::create(b);
  SmallVector<TaskCounter, 1> phases = {countTasks};
  if (context.getFirstPhase())
    phases.insert(phases.begin(), context.getFirstPhase());
  return {kernel, function, context.getParametersOffset(), phases};
}

/// Emits all functions in front of the model, and returns the weights.
static FailureOr<DenseResourceElementsAttr> emitModel(FuncOp model) {
  CodeBuilder b(UnknownLoc::get(model.getContext()), model);
  WeightsBlob blob;
  SmallVector<Launch, 0> launches;
  for (KernelOp kernel : model.getOps<KernelOp>())
    launches.push_back(emitKernel(b, kernel, launches.size(), blob));
  emitEntry(model, launches, blob);
  if (DenseResourceElementsAttr weights = blob.finish(model.getContext()))
    return weights;
  return model.emitError("not enough memory for the packed weights");
}

static LogicalResult verifyBuffer(KernelOp kernel, BufferAttr buffer,
                                  int64_t bytes) {
  auto model = kernel->getParentOfType<FuncOp>();
  int64_t workspace =
      model->getAttrOfType<IntegerAttr>(kWorkspaceAttr).getInt();
  if (buffer.getSpace() == Space::Result
          ? buffer.getPosition() >= model.getNumResults()
          : buffer.getPosition() > workspace - bytes)
    return kernel.emitOpError(
               "has a buffer outside the results and the workspace: ")
           << buffer;
  return success();
}

static LogicalResult verifyPlanned(FuncOp model) {
  if (failed(verifyScheduled(model)))
    return failure();
  auto kernels = model.getOps<KernelOp>();
  auto isPlanned = [](KernelOp kernel) {
    return llvm::all_of(kernel->getResults(), KernelOp::getBufferOf) &&
           (kernel.getScratch() || getScratchBytes(kernel) == 0);
  };
  if (!model->hasAttr(kWorkspaceAttr) || kernels.empty() ||
      !llvm::all_of(kernels, isPlanned))
    return model.emitOpError("has no memory plan; run qkit-plan-memory first");

  for (KernelOp kernel : kernels) {
    for (Value result : kernel->getResults()) {
      BufferAttr buffer = KernelOp::getBufferOf(result);
      Shape shape =
          getWorkspaceShape(result, getChunk(model), buffer.getHalo());
      if (failed(verifyBuffer(kernel, buffer,
                              countElements(shape) *
                                  getElementSize(getElementKind(result)))))
        return failure();
    }
    if (kernel.getScratch() &&
        failed(verifyBuffer(kernel, kernel.getScratchAttr(),
                            getScratchBytes(kernel))))
      return failure();
  }
  return success();
}

namespace {
struct ConvertQkitToCPU
    : qkit::impl::ConvertQkitToCPUPassBase<ConvertQkitToCPU> {
  void runOnOperation() override {
    FailureOr<FuncOp> model = getModelFunction(getOperation());
    if (failed(model) || failed(verifyPlanned(*model)))
      return signalPassFailure();
    FailureOr<DenseResourceElementsAttr> weights = emitModel(*model);
    if (failed(weights))
      return signalPassFailure();
    getOperation()->setAttr(kWeightsAttr, *weights);
    model->erase();
  }
};
} // namespace
