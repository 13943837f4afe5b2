//===- QkitOps.h - The ops ------------------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_QKITOPS_H
#define QKIT_DIALECT_IR_QKITOPS_H

#include "qkit/Dialect/IR/QkitDialect.h"
#include "qkit/Dialect/IR/QkitTraits.h"
#include "qkit/Numerics/Rows.h"
#include "qkit/Numerics/Size.h"
#include "qkit/Numerics/Window.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace qkit {
class SizeAnalysis;

namespace detail {
LogicalResult verifyGraphOp(Operation *op);
/// Checks that a `SizedOp` has an operand for each size that is no number.
LogicalResult verifySizes(Operation *op);
/// Answers `GraphOp::mixesAxis` by an op's traits and interfaces.
bool mixesAxis(mlir::OpOperand &operand, int64_t axis);
/// Returns the sizes of the first operand, if `axis` is one of its axes.
FailureOr<Sizes> getSizesWithAxis(Operation *op, uint64_t axis,
                                  SizeAnalysis &analysis);
/// For ops that may read codes and write floats, but not the reverse.
LogicalResult verifyFloatStaysFloat(Operation *op);
} // namespace detail

/// Returns whether a `DenseI64ArrayAttr` has only values in `[least,
/// greatest]`.
bool allWithin(mlir::Attribute values, int64_t least, int64_t greatest);

/// Returns the sizes to which the operands of `op` broadcast, or reports why
/// there are none.
FailureOr<Sizes> inferBroadcast(Operation *op, SizeAnalysis &analysis);

/// Returns whether `type` is the LLVM dialect's pointer.
bool isPointer(Type type);

} // namespace qkit

#include "qkit/Dialect/IR/QkitInterfaces.h.inc"

#define GET_OP_CLASSES
#include "qkit/Dialect/IR/QkitOps.h.inc"

namespace qkit {

/// Returns the tensor whose elements `tensor` has, before any reshapes.
Value lookThroughReshapes(Value tensor);

/// Returns whether `op` works on sizes alone, and so runs before any kernel.
inline bool isSizeOp(Operation *op) {
  return llvm::isa<DimOp, RequireOp, SizeOp>(op);
}

/// Returns the operands that are tensors. Any others are sizes, and come last.
inline mlir::OperandRange getDataOperands(Operation *op) {
  return op->getOperands().take_front(
      llvm::count_if(op->getOperands(), isTensor));
}

/// Returns the values of `value` if it is a constant.
std::optional<Tensor> matchConstant(Value value);

/// These return a blob or a resource that shares `bytes`, a tensor of u8 that
/// owns its memory.
mlir::AsmResourceBlob createBlob(const Tensor &bytes);
mlir::DenseResourceElementsAttr
createResource(RankedTensorType type, StringRef name, const Tensor &bytes);

/// Returns a share in the bytes of `blob` that may outlive its context. It is
/// a copy only if they lack `kBufferAlignment`.
Tensor shareBlob(mlir::AsmResourceBlob &blob);

/// Creates a constant of floats.
Value createFloats(OpBuilder &builder, Location loc, ArrayRef<int64_t> shape,
                   ArrayRef<float> values);

/// Returns the op whose packed weights `op` reads, which may be itself, or
/// null.
PackedOp findPackedWeights(Operation *op);

/// Returns the format of the rows that `op` reads, if they are fused.
std::optional<RowFormat> getRowFormat(TableOp op);

/// Returns whether `op` takes the sums by channel of `qkit.binarize_weights`,
/// which span the batch.
inline bool sumsByChannel(Operation *op) {
  return llvm::isa_and_present<BinarizeWeightsOp, BinarizeActivationsGradOp>(
      op);
}

/// Returns whether `op` is a contraction without weights, as in attention.
inline bool multipliesActivations(Operation *op) {
  return llvm::isa<ContractionOp>(op) && !llvm::isa<LayerOp>(op);
}

/// Returns whether `lengths` has one number for each sample of `tensor`.
inline bool countsTokens(Value lengths, Value tensor) {
  return getElementType(lengths).isSignlessInteger(64) &&
         llvm::equal(getShape(lengths), Shape{getShape(tensor)[0], 1, 1, 1});
}

/// Returns the products in the whole of a contraction or a recurrence, and 0
/// for any other op. An unknown dimension counts as 1.
int64_t countMultiplies(Operation *op);

/// The greatest depth of a `BinaryOp`.
inline constexpr int64_t kMostBinaryTerms = 1 << 24;

} // namespace qkit

#endif // QKIT_DIALECT_IR_QKITOPS_H
