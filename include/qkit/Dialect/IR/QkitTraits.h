//===- QkitTraits.h - What an op promises to passes -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// Passes keep no lists of ops. They ask for these traits and for interfaces,
// and leave alone an op that has none.
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_QKITTRAITS_H
#define QKIT_DIALECT_IR_QKITTRAITS_H

#include "qkit/Dialect/IR/MLIR.h"

#include "mlir/IR/OpDefinition.h"

namespace qkit {
namespace detail {
LogicalResult verifyKeepsCodes(Operation *op);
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

/// The op copies elements, or writes zeros, whatever the values are.
template <typename Op>
class DataMovement : public mlir::OpTrait::TraitBase<Op, DataMovement> {};

/// The result has each element of the one operand just once.
template <typename Op>
class Rearrangement : public mlir::OpTrait::TraitBase<Op, Rearrangement> {};

/// The result stands for the operand's values, as nearly as its type allows,
/// and one of the two is quantized.
template <typename Op>
class QuantCast : public mlir::OpTrait::TraitBase<Op, QuantCast> {};

/// As any one operand rises and the others stay, a result that is finite only
/// rises or only falls.
template <typename Op>
class Monotonic : public mlir::OpTrait::TraitBase<Op, Monotonic> {};

/// A positive factor on all operands comes out as that factor on the result.
template <typename Op>
class Homogeneous : public mlir::OpTrait::TraitBase<Op, Homogeneous> {};

/// The op compares its first operand, so that the least error in that may
/// change the result altogether.
template <typename Op>
class Thresholding : public mlir::OpTrait::TraitBase<Op, Thresholding> {};

/// Returns whether `op`, which may be null, has one of `Traits`.
template <template <typename> class... Traits>
bool hasAnyTrait(Operation *op) {
  return op && (op->hasTrait<Traits>() || ...);
}

} // namespace qkit

#endif // QKIT_DIALECT_IR_QKITTRAITS_H
