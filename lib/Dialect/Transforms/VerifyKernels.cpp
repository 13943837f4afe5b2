//===- VerifyKernels.cpp - What the back ends support ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/Extents.h"
#include "qkit/Dialect/Transforms/KernelAnalysis.h"
#include "qkit/Dialect/Transforms/PackedLayers.h"

using namespace mlir;
using namespace qkit;

static LogicalResult verifyCompilableOp(Operation *op) {
  auto refuse = [&] { return op->emitOpError("cannot be compiled: "); };
  if (isa<BatchNormOp>(op))
    return refuse() << "its parameters are not constants";
  if (auto attention = dyn_cast<AttentionOp>(op);
      attention && !attention.getRounds())
    return refuse() << "it is in float; run qkit-expand-attention first";
  if (isa<ReshapeOp>(op))
    return refuse() << "a reshape belongs outside kernels";
  if (auto window = dyn_cast<WindowOp>(op);
      window && window.getLayout() != Layout::NHWC)
    return refuse() << "its layout is not NHWC; run qkit-layout first";

  SmallVector<Value> activations;
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isTensor(operand.get()))
      continue;
    if (!isParameter(operand))
      activations.push_back(operand.get());
    else if (!isa_and_present<ConstantOp, UnpackOp>(
                 operand.get().getDefiningOp()))
      return refuse() << "its weights and bias are not constants";
  }
  if (auto unpack =
          dyn_cast_if_present<UnpackOp>(findPackedWeights(op).getOperation());
      unpack && (!staysPacked(unpack)))
    return refuse() << "no kernel reads its packed weights; run "
                       "qkit-unpack-weights first";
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

/// The entry must know a reduce's bags before any kernel has run.
static LogicalResult verifySegments(KernelOp kernel, SparseLengthsReduceOp op) {
  if (lookThroughReshapes(kernel.getInputFor(op.getSegments()))
          .getDefiningOp<KernelOp>())
    return op.emitOpError("cannot be compiled: its segments are neither an "
                          "input nor a constant");
  return success();
}

static FailureOr<KernelSizes> verifySizes(FuncOp function) {
  FailureOr<KernelSizes> sizes = KernelSizes::compute(function);
  if (failed(sizes))
    return failure();
  size_t axes = 0;
  for (Value input : function.getArguments())
    axes += getShape(input).size();
  auto isSpecialized = [&](GraphOp op, Value tensor) {
    Sizes own = sizes->getSizes(tensor);
    return llvm::all_of(llvm::seq(std::ssize(own)), [&](int64_t axis) {
      return getShape(tensor)[axis] != kDynamic ||
             (takesAnySize(op, tensor, axis) &&
              llvm::all_of(own[axis].getSymbols(),
                           [&](unsigned symbol) { return symbol <= axes; }));
    });
  };
  WalkResult walk = function.walk([&](GraphOp op) -> WalkResult {
    for (Value tensor :
         llvm::concat<Value>(getDataOperands(op), op->getResults()))
      if (!isSpecialized(op, tensor))
        return emitError(op.getLoc(), "cannot compile shape ")
               << formatShape(getShape(tensor))
               << "; run qkit-specialize-shapes first";
    return WalkResult::advance();
  });
  if (walk.wasInterrupted())
    return failure();
  if (Operation *mixer = sizes->findSampleMixer(function))
    return mixer->emitOpError("cannot be compiled: it spans the batch; run "
                              "qkit-specialize-shapes first");
  return sizes;
}

FailureOr<KernelSizes> qkit::verifyCompilable(FuncOp function) {
  if (failed(verifyModel(function)))
    return failure();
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
    if (auto bags =
            dyn_cast_if_present<SparseLengthsReduceOp>(kernel.getAnchor());
        bags && failed(verifySegments(kernel, bags)))
      return failure();
  }
  return verifySizes(function);
}

FailureOr<KernelSizes> qkit::verifyScheduled(FuncOp function) {
  FailureOr<KernelSizes> sizes = verifyCompilable(function);
  if (failed(sizes))
    return failure();
  auto lacksSchedule = [](KernelOp kernel) {
    return isa_and_present<LayerOp>(kernel.getAnchor()) &&
           !findPackedWeights(kernel.getAnchor()) && !kernel.getSchedule();
  };
  if (!function->hasAttr(kTargetAttr) || !function->hasAttr(kChunkAttr) ||
      llvm::any_of(function.getOps<KernelOp>(), lacksSchedule))
    return function.emitOpError("is not scheduled; run qkit-schedule first");
  return sizes;
}
