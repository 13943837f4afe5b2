//===- Floats.h - Formulas on floats --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_FLOATS_H
#define QKIT_CONVERSION_KERNELS_FLOATS_H

#include "CodeBuilder.h"

namespace qkit::codegen {

/// A float or a vector of the emitted code, whose operators each emit one
/// operation.
struct Floats {
  CodeBuilder &b;
  Value value;

  using Operand = std::variant<Value, float>;
  operator Operand() const { return value; } // NOLINT(*-explicit-*)

  Value get(Operand operand) const {
    const auto *known = std::get_if<float>(&operand);
    return known ? b.constant(value.getType(), *known)
                 : std::get<Value>(operand);
  }
  template <typename Op, typename... Rest>
  Floats apply(Rest... rest) const {
    // Braces fix the order in which constants are emitted.
    return {b, b.emit<Op>(mlir::TypeRange(value.getType()),
                          Values{value, get(rest)...})};
  }
  Floats operator+(Operand rhs) const {
    return apply<mlir::arith::AddFOp>(rhs);
  }
  Floats operator-(Operand rhs) const {
    return apply<mlir::arith::SubFOp>(rhs);
  }
  Floats operator*(Operand rhs) const {
    return apply<mlir::arith::MulFOp>(rhs);
  }
  Floats operator/(Operand rhs) const {
    return apply<mlir::arith::DivFOp>(rhs);
  }
  Floats fma(Operand factor, Operand addend) const {
    return apply<mlir::math::FmaOp>(factor, addend);
  }
  Floats abs() const { return apply<mlir::math::AbsFOp>(); }
  Floats withSignOf(Operand other) const {
    return apply<mlir::math::CopySignOp>(other);
  }
  Floats clamp(float least, float greatest) const {
    return {b, b.clampFloats(value, least, greatest)};
  }
  /// The same as `clamp(-limit, limit)`, in half a GPU's instructions.
  Floats clampByExtremes(Operand limit) const {
    return apply<mlir::arith::MaximumFOp>(-Floats{b, get(limit)})
        .apply<mlir::arith::MinimumFOp>(limit);
  }
  Floats operator-() const { return apply<mlir::arith::NegFOp>(); }
  Floats choose(mlir::arith::CmpFPredicate order, Operand rhs, Operand ifTrue,
                Operand ifFalse) const {
    Values all = {get(rhs), get(ifTrue), get(ifFalse)};
    return {b, b.selectIf(order, value, all[0], all[1], all[2])};
  }
  Floats poly(ArrayRef<float> coefficients) const {
    Value sum = get(coefficients.front());
    for (float coefficient : coefficients.drop_front())
      sum = fma(sum, coefficient).value;
    return {b, sum};
  }
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_FLOATS_H
