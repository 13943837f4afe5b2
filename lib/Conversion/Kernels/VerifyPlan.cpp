//===- VerifyPlan.cpp - What a conversion takes for granted ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "ModelEmitter.h"

#include "qkit/Dialect/Transforms/KernelGroups.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

static LogicalResult verifyBuffer(KernelOp kernel, BufferAttr buffer,
                                  const Size &bytes, int64_t mostSlots) {
  auto model = kernel->getParentOfType<FuncOp>();
  Size end = model->getAttrOfType<IntegerAttr>(kWorkspaceAttr).getInt() + 1 -
             KernelSizes::withBatch(bytes, getChunk(model));
  if (buffer.getSpace() != Space::Workspace)
    end = buffer.getSpace() == Space::Slot ? mostSlots : model.getNumResults();
  if (!end.isStatic() || buffer.getPosition() >= end.getStatic())
    return kernel.emitOpError(
               "has a buffer outside the results and the workspace: ")
           << buffer;
  return success();
}

static KernelOp getOnlyReader(Value result) {
  return result.hasOneUse() ? dyn_cast<KernelOp>(*result.user_begin())
                            : nullptr;
}

static bool liesInConcat(Value result, BufferAttr buffer) {
  KernelOp reader = getOnlyReader(result);
  if (!reader || !isa_and_present<ConcatOp>(reader.getAnchor()))
    return false;
  BufferAttr whole = reader.getBufferAttr();
  int64_t total = getShape(reader).back();
  return whole.getSpace() == buffer.getSpace() &&
         whole.getPosition() == buffer.getPosition() &&
         whole.getHalo() == buffer.getHalo() &&
         buffer.getChannels()[1] == total &&
         buffer.getChannels()[0] + getShape(result).back() <= total;
}

/// Only some convolutions of a GPU know to skip unused channels.
static bool padsPixels(Value result, BufferAttr buffer) {
  KernelOp reader = getOnlyReader(result);
  if (!reader || buffer.getChannels()[0] != 0)
    return false;
  int64_t total = buffer.getChannels()[1];
  return (total > 0 && total == countSectorChannels(reader)) ||
         (copiesPixelsInWords(reader) &&
          total == llvm::divideCeilSigned(getShape(result).back(), 4) * 4);
}

/// Returns whether a convolution finds its padding in its input's halo.
static bool hasPadding(KernelOp kernel) {
  auto op = dyn_cast_if_present<LayerOp>(kernel.getAnchor());
  if (!op)
    return true;
  auto writer = kernel.getInputFor(op->getOperand(0)).getDefiningOp<KernelOp>();
  Shape halo(writer ? writer.getBufferAttr().getHalo() : ArrayRef<int64_t>());
  halo.resize(4);
  Shape needed = getNeededHalo(op);
  return needed.empty() || llvm::equal(halo, needed, std::greater_equal());
}

FailureOr<KernelSizes> codegen::verifyPlanned(FuncOp model, bool forGpu) {
  FailureOr<KernelSizes> sizes = verifyScheduled(model);
  if (failed(sizes))
    return failure();
  if (const Target &target = getTarget(model); target.isGpu() != forGpu)
    return model.emitOpError("is scheduled for '")
           << target.name << "', which is not a " << (forGpu ? "GPU" : "CPU");
  auto kernels = model.getOps<KernelOp>();
  auto isPlanned = [&](KernelOp kernel) {
    return llvm::all_of(kernel->getResults(), KernelOp::getBufferOf) &&
           (kernel.getScratch() || getScratchBytes(kernel, *sizes) == 0);
  };
  if (!model->hasAttr(kWorkspaceAttr) || kernels.empty() ||
      !llvm::all_of(kernels, isPlanned))
    return model.emitOpError("has no memory plan; run qkit-plan-memory first");

  KernelGroups groups(model, *sizes);
  // A kernel has at most two side results, and scratch memory.
  int64_t mostSlots = 4 * llvm::range_size(kernels);
  for (KernelOp kernel : kernels) {
    if (ScheduleAttr schedule = kernel.getScheduleAttr())
      if (llvm::Error error =
              checkAlgorithm(schedule.getAlgorithm(),
                             describeLayer(cast<LayerOp>(kernel.getAnchor()),
                                           *sizes, getChunk(model)),
                             getTarget(model)))
        return kernel.emitOpError("cannot keep its schedule: ")
               << llvm::toString(std::move(error));
    if (!hasPadding(kernel))
      return kernel.emitOpError("pads by more than its input's halo");
    for (Value result : kernel->getResults()) {
      BufferAttr buffer = KernelOp::getBufferOf(result);
      if (buffer.getSpace() == Space::Ring) {
        if (!canStream(kernel) && !groups.staysInside(kernel))
          return kernel.emitOpError("cannot pass its rows through a ring");
        continue;
      }
      if (!buffer.getChannels().empty() && !liesInConcat(result, buffer) &&
          !padsPixels(result, buffer))
        return kernel.emitOpError("has channels outside those of a concat");
      if (failed(verifyBuffer(kernel, buffer,
                              getBufferBytes(result, *sizes, buffer),
                              mostSlots)))
        return failure();
    }
    // A second phase would be launched outside the kernel's group.
    if (forGpu && kernel.getScratch() && getScratchBytes(kernel, *sizes) == 0)
      return kernel.emitOpError("has scratch memory, but only one phase");
    if (kernel.getScratch() &&
        failed(verifyBuffer(kernel, kernel.getScratchAttr(),
                            getScratchBytes(kernel, *sizes), mostSlots)))
      return failure();
  }
  return sizes;
}
