//===- Index.cpp - Arithmetic on the indices of emitted code --------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "CodeBuilder.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

template <typename Op>
static Index apply(Index lhs, Index::Operand rhs) {
  CodeBuilder &b = *lhs.builder;
  return b.index(b.emit<Op>(lhs.value, b.index(rhs).value));
}

Index Index::operator+(Operand rhs) const {
  return apply<arith::AddIOp>(*this, rhs);
}
Index Index::operator-(Operand rhs) const {
  return apply<arith::SubIOp>(*this, rhs);
}
Index Index::operator*(Operand rhs) const {
  return apply<arith::MulIOp>(*this, rhs);
}
Index Index::operator/(Operand rhs) const {
  return apply<arith::DivUIOp>(*this, rhs);
}
Index Index::operator%(Operand rhs) const {
  return apply<arith::RemUIOp>(*this, rhs);
}
Index Index::operator^(Operand rhs) const {
  return apply<arith::XOrIOp>(*this, rhs);
}

Index Index::min(Operand rhs) const {
  return apply<arith::MinSIOp>(*this, rhs);
}
Index Index::max(Operand rhs) const {
  return apply<arith::MaxSIOp>(*this, rhs);
}

Value Index::equals(Operand rhs) const {
  return builder->emit<arith::CmpIOp>(arith::CmpIPredicate::eq, value,
                                      builder->index(rhs).value);
}

Value Index::isLess(Operand rhs) const {
  return builder->emit<arith::CmpIOp>(arith::CmpIPredicate::slt, value,
                                      builder->index(rhs).value);
}

Value Index::isWithin(Operand end) const {
  return builder->emit<arith::CmpIOp>(arith::CmpIPredicate::ult, value,
                                      builder->index(end).value);
}

Indices codegen::delinearize(Index position, ArrayRef<Index> extents) {
  Indices coordinates(extents.size(), position);
  for (size_t axis = extents.size(); axis-- > 1;) {
    coordinates[axis - 1] = coordinates[axis] / extents[axis];
    coordinates[axis] = coordinates[axis] % extents[axis];
  }
  return coordinates;
}
