//===- Scalar.h - Scalar arithmetic that emits itself ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOLINALG_SCALAR_H
#define QKIT_CONVERSION_QKITTOLINALG_SCALAR_H

#include "qkit/Dialect/IR/MLIR.h"

#include <concepts>

namespace qkit::structured {

/// A value of the emitted code, whose operators each emit one `arith` or `math`
/// op. Integers are signed. So a formula reads as it does in an op's
/// description:
///
///     Scalar gain = 1 / (variance + epsilon).sqrt();
///
/// A number takes the type of the value that it meets.
class Scalar {
public:
  Scalar(mlir::ImplicitLocOpBuilder &builder, Value value)
      : builder(&builder), value(value) {}
  // NOLINTBEGIN(*-explicit-*)
  Scalar(std::integral auto number)
      : whole(static_cast<int64_t>(number)), real(static_cast<double>(number)) {
  }
  Scalar(std::floating_point auto number) : real(number) {}
  // NOLINTEND(*-explicit-*)

  /// Returns a constant of `type`, if this is a number, and else itself.
  Scalar as(mlir::ImplicitLocOpBuilder &builder, Type type) const;
  Scalar like(const Scalar &other) const {
    return as(*other.builder, other.getType());
  }

  Value getValue() const { return value; }
  Type getType() const { return value.getType(); }
  bool isFloat() const { return llvm::isa<mlir::FloatType>(getType()); }

  friend Scalar operator+(Scalar lhs, Scalar rhs);
  friend Scalar operator-(Scalar lhs, Scalar rhs);
  friend Scalar operator*(Scalar lhs, Scalar rhs);
  friend Scalar operator/(Scalar lhs, Scalar rhs);
  friend Scalar operator%(Scalar lhs, Scalar rhs);
  friend Scalar operator&(Scalar lhs, Scalar rhs);
  friend Scalar operator|(Scalar lhs, Scalar rhs);
  friend Scalar operator^(Scalar lhs, Scalar rhs);
  friend Scalar operator<<(Scalar lhs, Scalar rhs);
  friend Scalar operator>>(Scalar lhs, Scalar rhs);
  Scalar shiftInZeros(Scalar count) const;
  Scalar operator-() const;
  Scalar operator!() const { return *this ^ 1; }

  /// As in C, only `differs` holds for a NaN.
  friend Scalar operator<(Scalar lhs, Scalar rhs);
  friend Scalar operator<=(Scalar lhs, Scalar rhs);
  friend Scalar operator>(Scalar lhs, Scalar rhs) { return rhs < lhs; }
  friend Scalar operator>=(Scalar lhs, Scalar rhs) { return rhs <= lhs; }
  Scalar equals(Scalar other) const;
  Scalar differs(Scalar other) const { return !equals(other); }
  Scalar isNan() const { return differs(*this); }
  Scalar isFinite() const { return abs() < INFINITY; }
  Scalar isWithin(Scalar end) const { return (*this >= 0) & (*this < end); }

  /// This is the condition.
  Scalar select(Scalar ifTrue, Scalar ifFalse) const;

  /// A NaN wins, and +0 is above -0.
  Scalar min(Scalar other) const;
  Scalar max(Scalar other) const;
  Scalar clamp(Scalar least, Scalar greatest) const {
    return max(least).min(greatest);
  }

  Scalar abs() const;
  Scalar floor() const;
  Scalar roundEven() const;
  Scalar sqrt() const;
  Scalar withSignOf(Scalar other) const;
  Scalar fma(Scalar factor, Scalar addend) const;

  /// Converts between any integers and floats. Integers keep their low bits,
  /// and a float that becomes one must fit it.
  Scalar to(Type type, bool isSigned = true) const;
  Scalar toInteger(unsigned bits, bool isSigned = true) const {
    return to(builder->getIntegerType(bits), isSigned);
  }
  Scalar toIndex() const { return to(builder->getIndexType()); }
  Scalar toFloat() const { return to(builder->getF32Type()); }
  Scalar toDouble() const { return to(builder->getF64Type()); }

  /// These go between a float and the integer that has its bits.
  Scalar getBits() const;
  Scalar bitsAsFloat() const;

private:
  template <typename Op, typename... Arguments>
  Scalar emit(Arguments... arguments) const {
    return {*builder, builder->createOrFold<Op>(arguments...)};
  }
  template <typename IntegerOp, typename FloatOp = IntegerOp>
  static Scalar apply(Scalar lhs, Scalar rhs);
  static void unify(Scalar &lhs, Scalar &rhs);

  mlir::ImplicitLocOpBuilder *builder = nullptr;
  Value value;
  int64_t whole = 0;
  double real = 0;
};

using Scalars = SmallVector<Scalar, 4>;

} // namespace qkit::structured

#endif // QKIT_CONVERSION_QKITTOLINALG_SCALAR_H
