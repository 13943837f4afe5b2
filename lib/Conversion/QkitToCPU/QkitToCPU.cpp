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
          .Case([&](WeightedOp op) { return emitLayer(context, op); })
          .Case([&](WindowOp op) { return emitPool(context, op); })
          .Case([&](SoftmaxOp op) { return emitSoftmax(context, op); })
          .Case([&](ConcatOp op) { return emitConcat(context, op); })
          .Case([&](BagOp op) { return emitBags(context, op); })
          .Case([&](RowwiseQuantizeOp op) { return emitPacking(context, op); })
          .Case([&](RowwiseDequantizeOp op) {
            return emitUnpacking(context, op);
          })
          .Default([&](Operation *) { return emitMap(context); });
  func::ReturnOp::create(b);
  return {kernel, function, context.getParametersOffset(), countTasks};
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

static LogicalResult verifyPlanned(FuncOp model) {
  if (failed(verifyScheduled(model)))
    return failure();
  auto kernels = model.getOps<KernelOp>();
  if (!model->hasAttr(kWorkspaceAttr) || kernels.empty() ||
      llvm::any_of(kernels,
                   [](KernelOp kernel) { return !kernel.getBuffer(); }))
    return model.emitOpError("has no memory plan; run qkit-plan-memory first");
  int64_t workspace =
      model->getAttrOfType<IntegerAttr>(kWorkspaceAttr).getInt();
  for (KernelOp kernel : kernels) {
    BufferAttr buffer = kernel.getBufferAttr();
    int64_t bytes = countElements(getStoredShape(kernel, getChunk(model),
                                                 buffer.getHalo())) *
                    getElementSize(getElementKind(kernel));
    if (buffer.getSpace() == Space::Result
            ? buffer.getPosition() >= model.getNumResults()
            : buffer.getPosition() > workspace - bytes)
      return kernel.emitOpError(
                 "has a buffer outside the results and the workspace: ")
             << buffer;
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
