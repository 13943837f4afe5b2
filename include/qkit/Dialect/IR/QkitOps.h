//===- QkitOps.h - The ops ------------------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_QKITOPS_H
#define QKIT_DIALECT_IR_QKITOPS_H

#include "qkit/Dialect/IR/QkitDialect.h"
#include "qkit/Numerics/Rows.h"
#include "qkit/Numerics/Window.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace qkit {
namespace detail {
LogicalResult verifyGraphOp(Operation *op);
LogicalResult verifyKeepsCodes(Operation *op);
/// Returns the shape of the first operand, if `axis` is one of its axes.
FailureOr<Shape> getShapeWithAxis(Operation *op, uint64_t axis);
/// For ops that may read codes and write floats, but not the reverse.
LogicalResult verifyFloatStaysFloat(Operation *op);
} // namespace detail

/// Each result element depends only on the operands' elements at its position.
template <typename Op>
class Pointwise : public mlir::OpTrait::TraitBase<Op, Pointwise> {};

/// The op selects, moves or clamps elements, and keeps their type. So it
/// commutes with quantization.
template <typename Op>
class KeepsCodes : public mlir::OpTrait::TraitBase<Op, KeepsCodes> {
public:
  static LogicalResult verifyTrait(Operation *op) {
    return detail::verifyKeepsCodes(op);
  }
};

/// Returns whether a `DenseI64ArrayAttr` has only values in `[least,
/// greatest]`.
bool allWithin(mlir::Attribute values, int64_t least, int64_t greatest);

/// Returns whether `type` is the LLVM dialect's pointer.
bool isPointer(Type type);

} // namespace qkit

#include "qkit/Dialect/IR/QkitInterfaces.h.inc"

#define GET_OP_CLASSES
#include "qkit/Dialect/IR/QkitOps.h.inc"

namespace qkit {

/// Gives the result of `op` the shape that its operands imply.
LogicalResult updateResultShape(GraphOp op);

/// Returns the tensor whose elements `tensor` has, before any reshapes.
Value lookThroughReshapes(Value tensor);

/// Returns the operands whose elements `op` reads. They come first.
inline mlir::OperandRange getDataOperands(Operation *op) {
  return op->getOperands().take_front(llvm::isa<IotaOp>(op) ? 0
                                      : llvm::isa<ResizeOp>(op)
                                          ? 1
                                          : op->getNumOperands());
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

/// Returns the format of the rows that `op` reads, if they are fused.
std::optional<RowFormat> getRowFormat(TableOp op);

/// Returns whether `op` takes the sums by channel of `qkit.binarize_weights`,
/// which span the batch.
inline bool sumsByChannel(Operation *op) {
  return llvm::isa_and_present<BinarizeWeightsOp, BinarizeActivationsGradOp>(
      op);
}

/// Returns the products in the whole of a layer or a batch matmul, and 0 for
/// any other op. An unknown dimension counts as 1.
int64_t countMultiplies(Operation *op);

/// Returns the products in one sum of `op`.
int64_t countTerms(BinaryOp op);
inline constexpr int64_t kMostBinaryTerms = 1 << 24;

/// Returns the shape to which the operands of `op` broadcast, or reports why
/// there is none.
FailureOr<Shape> inferBroadcast(Operation *op);

} // namespace qkit

#endif // QKIT_DIALECT_IR_QKITOPS_H
