//===- Scalar.cpp - Scalar arithmetic that emits itself -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Scalar.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::structured;

Scalar Scalar::as(ImplicitLocOpBuilder &b, Type type) const {
  if (value)
    return *this;
  TypedAttr number;
  if (isa<FloatType>(type))
    number = b.getFloatAttr(type, real);
  else
    number = b.getIntegerAttr(type, whole);
  return {b, arith::ConstantOp::create(b, number)};
}

void Scalar::unify(Scalar &lhs, Scalar &rhs) {
  if (lhs.value)
    rhs = rhs.like(lhs);
  else
    lhs = lhs.like(rhs);
}

template <typename IntegerOp, typename FloatOp>
Scalar Scalar::apply(Scalar lhs, Scalar rhs) {
  unify(lhs, rhs);
  return lhs.isFloat() ? lhs.emit<FloatOp>(lhs.value, rhs.value)
                       : lhs.emit<IntegerOp>(lhs.value, rhs.value);
}

namespace qkit::structured {

Scalar operator+(Scalar lhs, Scalar rhs) {
  return Scalar::apply<arith::AddIOp, arith::AddFOp>(lhs, rhs);
}
Scalar operator-(Scalar lhs, Scalar rhs) {
  return Scalar::apply<arith::SubIOp, arith::SubFOp>(lhs, rhs);
}
Scalar operator*(Scalar lhs, Scalar rhs) {
  return Scalar::apply<arith::MulIOp, arith::MulFOp>(lhs, rhs);
}
Scalar operator/(Scalar lhs, Scalar rhs) {
  return Scalar::apply<arith::DivSIOp, arith::DivFOp>(lhs, rhs);
}
Scalar operator%(Scalar lhs, Scalar rhs) {
  return Scalar::apply<arith::RemSIOp>(lhs, rhs);
}
Scalar operator&(Scalar lhs, Scalar rhs) {
  return Scalar::apply<arith::AndIOp>(lhs, rhs);
}
Scalar operator|(Scalar lhs, Scalar rhs) {
  return Scalar::apply<arith::OrIOp>(lhs, rhs);
}
Scalar operator^(Scalar lhs, Scalar rhs) {
  return Scalar::apply<arith::XOrIOp>(lhs, rhs);
}
Scalar operator<<(Scalar lhs, Scalar rhs) {
  return Scalar::apply<arith::ShLIOp>(lhs, rhs);
}
Scalar operator>>(Scalar lhs, Scalar rhs) {
  return Scalar::apply<arith::ShRSIOp>(lhs, rhs);
}

Scalar operator<(Scalar lhs, Scalar rhs) {
  Scalar::unify(lhs, rhs);
  return lhs.isFloat() ? lhs.emit<arith::CmpFOp>(arith::CmpFPredicate::OLT,
                                                 lhs.value, rhs.value)
                       : lhs.emit<arith::CmpIOp>(arith::CmpIPredicate::slt,
                                                 lhs.value, rhs.value);
}

Scalar operator<=(Scalar lhs, Scalar rhs) {
  Scalar::unify(lhs, rhs);
  return lhs.isFloat() ? lhs.emit<arith::CmpFOp>(arith::CmpFPredicate::OLE,
                                                 lhs.value, rhs.value)
                       : lhs.emit<arith::CmpIOp>(arith::CmpIPredicate::sle,
                                                 lhs.value, rhs.value);
}

} // namespace qkit::structured

Scalar Scalar::equals(Scalar other) const {
  Value rhs = other.like(*this).value;
  return isFloat() ? emit<arith::CmpFOp>(arith::CmpFPredicate::OEQ, value, rhs)
                   : emit<arith::CmpIOp>(arith::CmpIPredicate::eq, value, rhs);
}

Scalar Scalar::shiftInZeros(Scalar count) const {
  return apply<arith::ShRUIOp>(*this, count);
}

Scalar Scalar::operator-() const {
  return isFloat() ? emit<arith::NegFOp>(value) : 0 - *this;
}

Scalar Scalar::select(Scalar ifTrue, Scalar ifFalse) const {
  unify(ifTrue, ifFalse);
  return emit<arith::SelectOp>(value, ifTrue.value, ifFalse.value);
}

Scalar Scalar::min(Scalar other) const {
  return apply<arith::MinSIOp, arith::MinimumFOp>(*this, other);
}
Scalar Scalar::max(Scalar other) const {
  return apply<arith::MaxSIOp, arith::MaximumFOp>(*this, other);
}

Scalar Scalar::abs() const { return emit<math::AbsFOp>(value); }
Scalar Scalar::floor() const { return emit<math::FloorOp>(value); }
Scalar Scalar::roundEven() const { return emit<math::RoundEvenOp>(value); }
Scalar Scalar::sqrt() const { return emit<math::SqrtOp>(value); }

Scalar Scalar::withSignOf(Scalar other) const {
  return apply<math::CopySignOp>(*this, other);
}

Scalar Scalar::fma(Scalar factor, Scalar addend) const {
  factor = factor.like(*this);
  return emit<math::FmaOp>(value, factor.value, addend.like(*this).value);
}

Scalar Scalar::to(Type type, bool isSigned) const {
  if (type == getType())
    return *this;
  bool givesFloat = isa<FloatType>(type);
  if (getType().isIndex() && givesFloat)
    return toInteger(64).to(type);
  if (getType().isIndex() || type.isIndex())
    return emit<arith::IndexCastOp>(type, value);
  if (isFloat() != givesFloat) {
    if (isFloat())
      return emit<arith::FPToSIOp>(type, value);
    return isSigned ? emit<arith::SIToFPOp>(type, value)
                    : emit<arith::UIToFPOp>(type, value);
  }
  if (type.getIntOrFloatBitWidth() < getType().getIntOrFloatBitWidth())
    return givesFloat ? emit<arith::TruncFOp>(type, value)
                      : emit<arith::TruncIOp>(type, value);
  if (givesFloat)
    return emit<arith::ExtFOp>(type, value);
  return isSigned ? emit<arith::ExtSIOp>(type, value)
                  : emit<arith::ExtUIOp>(type, value);
}

Scalar Scalar::getBits() const {
  return emit<arith::BitcastOp>(
      builder->getIntegerType(getType().getIntOrFloatBitWidth()), value);
}

Scalar Scalar::bitsAsFloat() const {
  return emit<arith::BitcastOp>(getType().isInteger(16) ? builder->getF16Type()
                                                        : builder->getF32Type(),
                                value);
}
