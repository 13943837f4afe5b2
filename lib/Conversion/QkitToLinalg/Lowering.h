//===- Lowering.h - The formulas of the graph ops -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOLINALG_LOWERING_H
#define QKIT_CONVERSION_QKITTOLINALG_LOWERING_H

#include "TensorBuilder.h"

#include "qkit/Dialect/IR/QkitOps.h"

namespace qkit::structured {

/// Emits one op.
class Lowering : public TensorBuilder {
public:
  explicit Lowering(Operation *op)
      : TensorBuilder(op->getLoc(), op->getContext()),
        result(getElementType(op->getResult(0))) {}

  /// Gives `formula` the elements of all operands.
  Array mapOperands(Formula formula) { return map(sizes, operands, formula); }

  SmallVector<Array> operands;

  /// What a `SizedOp` is given, static or not.
  Scalars givenSizes;

  /// These describe the first result.
  Elements result;
  Scalars sizes;
};

/// The `exp` of `qkit.softmax`, for `d <= 88` or NaN.
Scalar exponential(Scalar d);
/// Returns `2^n` for a whole float from -126 to 127, and anything for another.
Scalar raiseTwo(Scalar n);
Scalar poly(Scalar x, ArrayRef<float> coefficients);
Scalar sigmoid(Scalar x);
Scalar applyMath(MathFunction function, Scalar x);

/// Returns the remainder that has the sign of `divisor`.
Scalar modulo(Scalar dividend, Scalar divisor);

/// Combines the elements along an axis from first to last, and leaves it with
/// size 1.
Array foldAxis(const Array &input, uint64_t axis, Scalar initial,
               function_ref<Scalar(Scalar sofar, Scalar element)> combine);
/// The same in the order of the sum of `qkit.softmax`.
Array combineInOrder(const Array &input, uint64_t axis, Scalar identity,
                     function_ref<Scalar(Scalar, Scalar)> combine);
Array sumInOrder(const Array &input, uint64_t axis);
Array findLargest(const Array &input, uint64_t axis, Scalar least);

/// Returns the probabilities of `qkit.softmax`.
Array softmax(const Array &input, uint64_t axis);

/// Returns each index as a place on an axis of `size`. A run fails if there is
/// none.
Array resolveIndices(const Array &indices, Scalar size, bool wraps = true);

/// These go between a float and its bytes along the last axis, from `point` on.
Scalar readFloat(const Array &bytes, ArrayRef<Scalar> point, int64_t count = 4);
Scalar getByte(Scalar value, Scalar number);

Array lower(QuantizeOp op, Lowering &b);
Array lower(DequantizeOp op, Lowering &b);
Array lower(RequantizeOp op, Lowering &b);
Array lower(RecastOp op, Lowering &b);
Array lower(ReluOp op, Lowering &b);
Array lower(ClipOp op, Lowering &b);
Array lower(MinimumOp op, Lowering &b);
Array lower(SigmoidOp op, Lowering &b);
Array lower(ReluGradOp op, Lowering &b);
Array lower(AddOp op, Lowering &b);
Array lower(SubOp op, Lowering &b);
Array lower(MulOp op, Lowering &b);
Array lower(DivOp op, Lowering &b);
Array lower(MathOp op, Lowering &b);
Array lower(IntegerOp op, Lowering &b);
Array lower(CompareOp op, Lowering &b);
Array lower(SelectOp op, Lowering &b);
Array lower(CastOp op, Lowering &b);
Array lower(LutOp op, Lowering &b);
Array lower(BatchNormOp op, Lowering &b);
Array lower(StepOp op, Lowering &b);
Array lower(SignOp op, Lowering &b);
Array lower(PackBitsOp op, Lowering &b);
Array lower(BinarizeActivationsOp op, Lowering &b);
Array lower(BinarizeWeightsOp op, Lowering &b);
Array lower(ReshapeOp op, Lowering &b);
Array lower(TransposeOp op, Lowering &b);
Array lower(ConcatOp op, Lowering &b);
Array lower(BroadcastOp op, Lowering &b);
Array lower(FromSizesOp op, Lowering &b);
Array lower(IotaOp op, Lowering &b);
Array lower(SliceOp op, Lowering &b);
Array lower(TakeOp op, Lowering &b);
Array lower(PadOp op, Lowering &b);
Array lower(ResizeOp op, Lowering &b);
Array lower(GatherOp op, Lowering &b);
Array lower(ScatterOp op, Lowering &b);
Array lower(ReduceOp op, Lowering &b);
Array lower(CumSumOp op, Lowering &b);
Array lower(SoftmaxOp op, Lowering &b);
Array lower(NormalizeOp op, Lowering &b);
Array lower(HadamardOp op, Lowering &b);
Array lower(TopKOp op, Lowering &b);
Array lower(SuppressOp op, Lowering &b);
Array lower(RecurrenceOp op, Lowering &b);
Array lower(ConvOp op, Lowering &b);
Array lower(MatMulOp op, Lowering &b);
Array lower(BatchMatMulOp op, Lowering &b);
Array lower(BinaryConvOp op, Lowering &b);
Array lower(BinaryMatMulOp op, Lowering &b);
Array lower(MaxPoolOp op, Lowering &b);
Array lower(AvgPoolOp op, Lowering &b);
Array lower(RowwiseQuantizeOp op, Lowering &b);
Array lower(RowwiseDequantizeOp op, Lowering &b);
Array lower(SparseLengthsReduceOp op, Lowering &b);
Array lower(GatherReduceOp op, Lowering &b);
Array lower(UnpackOp op, Lowering &b);
Array lower(UnpackColumnsOp op, Lowering &b);
Array lower(BlockMatMulOp op, Lowering &b);
Array lower(RoundRowsOp op, Lowering &b);
Array lower(AttentionOp op, Lowering &b);

SmallVector<Array, 3> lower(BinarizeActivationsGradOp op, Lowering &b);

} // namespace qkit::structured

#endif // QKIT_CONVERSION_QKITTOLINALG_LOWERING_H
