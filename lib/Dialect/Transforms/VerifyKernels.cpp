//===- VerifyKernels.cpp - What the back ends support ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/Extents.h"
#include "qkit/Dialect/Transforms/KernelAnalysis.h"

using namespace mlir;
using namespace qkit;

static bool spansBatch(Operation *op) {
  auto alongAxis = dyn_cast<AxisOp>(op);
  bool spansFirstAxis =
      sumsByChannel(op) || (alongAxis && alongAxis.getAxis() == 0);
  if (spansFirstAxis)
    return isBatch(getShape(op->getOperand(0))) ||
           isBatch(getShape(op->getResult(0)));
  return isa<BatchMatMulOp>(op) && getShape(op->getResult(0)).size() == 2 &&
         llvm::any_of(op->getOperands(),
                      [](Value x) { return isBatch(getShape(x)); });
}

static LogicalResult verifyCompilableOp(Operation *op) {
  auto refuse = [&] { return op->emitOpError("cannot be compiled: "); };
  if (isa<BatchNormOp>(op))
    return refuse() << "its parameters are not constants";
  if (isa<ReshapeOp>(op))
    return refuse() << "a reshape belongs outside kernels";
  if (auto window = dyn_cast<WindowOp>(op);
      window && window.getLayout() != Layout::NHWC)
    return refuse() << "its layout is not NHWC; run qkit-layout first";

  if (isa<IotaOp>(op))
    return refuse() << "it is a constant; run qkit-fold-constants first";
  if (spansBatch(op))
    return refuse() << "it spans the batch; run qkit-specialize-shapes first";

  SmallVector<Value> activations;
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isParameter(operand))
      activations.push_back(operand.get());
    else if (!operand.get().getDefiningOp<ConstantOp>())
      return refuse() << "its weights and bias are not constants";
  }
  if (auto layer = dyn_cast<LayerOp>(op);
      layer && getElementKind(layer.getInput()) == ElementKind::I8)
    return refuse() << "its input is signed; run qkit-unsign-activations first";
  activations.push_back(op->getResult(0));
  for (Value tensor : activations) {
    if (getQuantizedAxis(getElementType(tensor)))
      return refuse() << "only constants may be quantized per axis";
    if (tensor.getDefiningOp<ConstantOp>())
      return refuse() << "only weights and biases may be constants of a kernel";
  }
  return success();
}

/// The entry must know a reduce's tables and lists before any kernel has run.
static LogicalResult verifyLists(KernelOp kernel, BagOp op) {
  auto sparse = dyn_cast<SparseLengthsReduceOp>(*op);
  for (Value list : op->getOperands().take_front(sparse ? 4 : 1)) {
    Value input = kernel.getInputFor(list);
    bool isSegments = sparse && list == sparse.getSegments();
    if (!isSegments && isBatch(getShape(input)) &&
        getExtent(input) != Extent::Own)
      return op.emitOpError(
          "cannot be compiled: a table or list is part of the "
          "batch; run qkit-specialize-shapes first");
    if (isSegments && lookThroughReshapes(input).getDefiningOp<KernelOp>())
      return op.emitOpError("cannot be compiled: its segments are neither an "
                            "input nor a constant");
  }
  return success();
}

LogicalResult qkit::verifyCompilable(FuncOp function) {
  if (failed(verifyModel(function)))
    return failure();
  for (Value tensor : getTensors(function))
    if (ArrayRef<int64_t> shape = getShape(tensor);
        ShapedType::isDynamicShape(shape) && !isBatch(shape))
      return emitError(tensor.getLoc(), "cannot compile shape ")
             << formatShape(shape) << "; run qkit-specialize-shapes first";
  for (GraphOp op : function.getOps<GraphOp>())
    if (!isa<ReshapeOp>(op))
      return op.emitOpError("is outside a kernel; run qkit-fuse first");
  for (KernelOp kernel : function.getOps<KernelOp>()) {
    SmallVector<Operation *> chain = kernel.getChain();
    if (chain.size() > 1 &&
        !llvm::all_of(llvm::drop_begin(chain), [&](Operation *op) {
          return canFollow(chain.front(), op);
        }))
      return kernel.emitOpError("cannot be compiled: a ")
             << chain.front()->getName().stripDialect()
             << " takes no such epilogue";
    for (Operation *op : chain)
      if (failed(verifyCompilableOp(op)))
        return failure();
    if (auto bags = dyn_cast_if_present<BagOp>(kernel.getAnchor());
        bags && failed(verifyLists(kernel, bags)))
      return failure();
  }
  return success();
}

LogicalResult qkit::verifyScheduled(FuncOp function) {
  if (failed(verifyCompilable(function)))
    return failure();
  auto lacksSchedule = [](KernelOp kernel) {
    return isa_and_present<LayerOp>(kernel.getAnchor()) &&
           !kernel.getSchedule();
  };
  if (!function->hasAttr(kTargetAttr) || !function->hasAttr(kChunkAttr) ||
      llvm::any_of(function.getOps<KernelOp>(), lacksSchedule))
    return function.emitOpError("is not scheduled; run qkit-schedule first");
  return success();
}
