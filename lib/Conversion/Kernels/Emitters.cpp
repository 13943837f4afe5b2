//===- Emitters.cpp - The kernels that serve every target -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Emitters.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

TaskCounter codegen::emitGenericKernel(KernelContext &context) {
  Operation *anchor = context.kernel.getAnchor();
  if (!anchor)
    return emitMap(context);
  if (isa<ContractionOp>(anchor) && findPackedWeights(anchor))
    return emitPackedLayer(context, anchor);
  return llvm::TypeSwitch<Operation *, TaskCounter>(anchor)
      .Case([&](LayerOp op) { return emitLayer(context, op); })
      .Case([&](WindowOp op) { return emitPool(context, op); })
      .Case([&](BatchMatMulOp op) { return emitBatchMatMul(context, op); })
      .Case([&](SelectionOp op) { return emitSelection(context, op); })
      .Case([&](ResizeOp op) { return emitResize(context, op); })
      .Case([&](IotaOp op) { return emitIota(context, op); })
      .Case([&](FromSizesOp op) { return emitFromSizes(context, op); })
      .Case([&](GatherOp op) { return emitGather(context, op); })
      .Case([&](ScatterOp op) { return emitScatter(context, op); })
      .Case([&](CumSumOp op) { return emitCumSum(context, op); })
      .Case([&](TopKOp op) { return emitTopK(context, op); })
      .Case([&](SuppressOp op) { return emitSuppression(context, op); })
      .Case([&](RecurrenceOp op) { return emitRecurrence(context, op); })
      .Case([&](AttentionOp op) { return emitAttention(context, op); })
      .Case([&](RoundRowsOp op) { return emitRoundRows(context, op); })
      .Case([&](UnpackColumnsOp op) { return emitColumns(context, op); })
      .Case([&](HadamardOp op) { return emitHadamard(context, op); })
      .Case<NormalizeOp, ReduceOp, SoftmaxOp>(
          [&](AxisOp op) { return emitRows(context, op); })
      .Case([&](ConcatOp op) { return emitConcat(context, op); })
      .Case([&](BinarizeWeightsOp op) {
        return emitBinarizeWeights(context, op);
      })
      .Case([&](BinarizeActivationsGradOp op) {
        return emitBinarizeGradients(context, op);
      })
      .Case([&](RowwiseDequantizeOp op) { return emitUnpacking(context, op); })
      .Default([&](Operation *) { return emitMap(context); });
}
