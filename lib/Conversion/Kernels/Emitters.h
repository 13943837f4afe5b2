//===- Emitters.h - The kernels that serve every target -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_EMITTERS_H
#define QKIT_CONVERSION_KERNELS_EMITTERS_H

#include "KernelContext.h"

namespace qkit::codegen {

/// Calls the emitter for the kernel's anchor. Each target has its own for a
/// reduce and for `qkit.rowwise_quantize`, and may have for any other.
TaskCounter emitGenericKernel(KernelContext &context);

TaskCounter emitMap(KernelContext &context);
TaskCounter emitConcat(KernelContext &context, ConcatOp op);
TaskCounter emitLayer(KernelContext &context, LayerOp op);
TaskCounter emitPool(KernelContext &context, WindowOp op);
TaskCounter emitBatchMatMul(KernelContext &context, BatchMatMulOp op);
TaskCounter emitSelection(KernelContext &context, SelectionOp op);
TaskCounter emitIota(KernelContext &context, IotaOp op);
TaskCounter emitFromSizes(KernelContext &context, FromSizesOp op);
TaskCounter emitResize(KernelContext &context, ResizeOp op);
TaskCounter emitGather(KernelContext &context, GatherOp op);
TaskCounter emitScatter(KernelContext &context, ScatterOp op);
TaskCounter emitCumSum(KernelContext &context, CumSumOp op);
TaskCounter emitTopK(KernelContext &context, TopKOp op);
TaskCounter emitSuppression(KernelContext &context, SuppressOp op);
TaskCounter emitRecurrence(KernelContext &context, RecurrenceOp op);
TaskCounter emitAttention(KernelContext &context, AttentionOp op);
TaskCounter emitRoundRows(KernelContext &context, RoundRowsOp op);
TaskCounter emitColumns(KernelContext &context, UnpackColumnsOp op);

/// Emits a layer whose weights are packed, or a `qkit.block_matmul`.
TaskCounter emitPackedLayer(KernelContext &context, Operation *op);

TaskCounter emitHadamard(KernelContext &context, HadamardOp op);

/// Emits a softmax, a `qkit.normalize` or a `qkit.reduce`.
TaskCounter emitRows(KernelContext &context, AxisOp op);
TaskCounter emitBinarizeWeights(KernelContext &context, BinarizeWeightsOp op);
TaskCounter emitBinarizeGradients(KernelContext &context,
                                  BinarizeActivationsGradOp op);
TaskCounter emitUnpacking(KernelContext &context, RowwiseDequantizeOp op);

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_EMITTERS_H
