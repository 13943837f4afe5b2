//===- Index.cpp - Arithmetic on the indices of emitted code --------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "CodeBuilder.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

static bool isNarrow(Value value) { return value.getType().isInteger(32); }

Index Index::narrow(int64_t bound) const {
  // That leaves room for a loop's last step.
  constexpr int64_t kLargest = 1 << 30;
  if (bound > kLargest || isNarrow(value))
    return *this;
  return {builder,
          builder->emit<arith::TruncIOp>(builder->getI32Type(), value)};
}

Index Index::widen() const {
  if (!isNarrow(value))
    return *this;
  return {builder, builder->emit<arith::ExtSIOp>(builder->getI64Type(), value)};
}

Values CodeBuilder::unify(ArrayRef<Index::Operand> operands) {
  Values values =
      llvm::map_to_vector(operands, [&](const Index::Operand &operand) {
        return index(operand).value;
      });
  auto canNarrow = [](Value value) {
    std::optional<int64_t> constant = getConstantIntValue(value);
    return isNarrow(value) || (constant && llvm::isInt<32>(*constant));
  };
  bool narrows =
      llvm::any_of(values, isNarrow) && llvm::all_of(values, canNarrow);
  for (Value &value : values)
    value = (narrows ? index(value).narrow() : index(value).widen()).value;
  return values;
}

template <typename Op>
static Index apply(Index lhs, const Index::Operand &rhs) {
  CodeBuilder &b = *lhs.builder;
  Values sides = b.unify({lhs, rhs});
  return b.index(b.emit<Op>(sides[0], sides[1]));
}

static Value compare(arith::CmpIPredicate predicate, Index lhs,
                     const Index::Operand &rhs) {
  CodeBuilder &b = *lhs.builder;
  Values sides = b.unify({lhs, rhs});
  return b.emit<arith::CmpIOp>(predicate, sides[0], sides[1]);
}

Index Index::operator+(const Operand &rhs) const {
  return apply<arith::AddIOp>(*this, rhs);
}
Index Index::operator-(const Operand &rhs) const {
  return apply<arith::SubIOp>(*this, rhs);
}
Index Index::operator*(const Operand &rhs) const {
  return apply<arith::MulIOp>(*this, rhs);
}
Index Index::operator/(const Operand &rhs) const {
  return apply<arith::DivUIOp>(*this, rhs);
}
Index Index::operator%(const Operand &rhs) const {
  return apply<arith::RemUIOp>(*this, rhs);
}
Index Index::operator^(const Operand &rhs) const {
  return apply<arith::XOrIOp>(*this, rhs);
}

Index Index::min(const Operand &rhs) const {
  return apply<arith::MinSIOp>(*this, rhs);
}
Index Index::max(const Operand &rhs) const {
  return apply<arith::MaxSIOp>(*this, rhs);
}

Value Index::equals(const Operand &rhs) const {
  return compare(arith::CmpIPredicate::eq, *this, rhs);
}

Value Index::isLess(const Operand &rhs) const {
  return compare(arith::CmpIPredicate::slt, *this, rhs);
}

Value Index::isWithin(const Operand &end) const {
  return compare(arith::CmpIPredicate::ult, *this, end);
}

Indices codegen::delinearize(Index position, ArrayRef<Index> extents) {
  Indices coordinates(extents.size(), position);
  for (size_t axis = extents.size(); axis-- > 1;) {
    coordinates[axis - 1] = coordinates[axis] / extents[axis];
    coordinates[axis] = coordinates[axis] % extents[axis];
  }
  return coordinates;
}
