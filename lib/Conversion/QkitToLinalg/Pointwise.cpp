//===- Pointwise.cpp - Arithmetic on single elements ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::structured;

/// Gives `formula` the operands' floats or wide integers.
static Array mapWide(Lowering &b, TensorBuilder::Formula formula) {
  return b.mapOperands([&](ArrayRef<Scalar> stored) {
    Scalars wide;
    for (auto [operand, element] : llvm::zip_equal(b.operands, stored))
      wide.push_back(operand.widen(element));
    return b.result.narrow(formula(wide));
  });
}

Array structured::lower(ReluOp, Lowering &b) {
  int64_t zero = b.result.params.zeroPoint;
  return mapWide(
      b, [&](ArrayRef<Scalar> x) { return (x[0] < zero).select(zero, x[0]); });
}

Array structured::lower(ClipOp op, Lowering &b) {
  auto convert = [&](const APFloat &bound) {
    return b.result.widen(
        b.result.store(b.f32(b.result.ratio(bound.convertToFloat()))));
  };
  Scalar min = convert(op.getMin()), max = convert(op.getMax());
  return mapWide(b, [&](ArrayRef<Scalar> x) {
    Scalar low = (x[0] < min).select(min, x[0]);
    return (low > max).select(max, low);
  });
}

Array structured::lower(MinimumOp, Lowering &b) {
  return mapWide(b, [](ArrayRef<Scalar> x) {
    return ((x[0] > x[1]) | x[1].isNan()).select(x[1], x[0]);
  });
}

Array structured::lower(ReluGradOp, Lowering &b) {
  return b.mapOperands(
      [](ArrayRef<Scalar> x) { return (x[0] > 0).select(x[1], 0); });
}

Array structured::lower(AddOp, Lowering &b) {
  return b.mapOperands([&](ArrayRef<Scalar> x) {
    auto rescale = [&](int i) {
      return b.operands[i].steps(x[i]) *
             b.result.ratio(b.operands[i].params.scale);
    };
    Scalar lhs = rescale(0);
    return b.result.store(lhs + rescale(1));
  });
}

Array structured::lower(SubOp, Lowering &b) {
  return b.mapOperands([](ArrayRef<Scalar> x) { return x[0] - x[1]; });
}

Array structured::lower(MulOp, Lowering &b) {
  return b.mapOperands([](ArrayRef<Scalar> x) { return x[0] * x[1]; });
}

Array structured::lower(DivOp, Lowering &b) {
  return b.mapOperands([](ArrayRef<Scalar> x) { return x[0] / x[1]; });
}

/// `arith.divsi` is not defined for a divisor of 0, nor for all dividends of
/// -1.
static Scalar divide(Scalar x, Scalar y) {
  Scalar isSpecial = y.equals(0) | y.equals(-1);
  return isSpecial.select(x * y, x / isSpecial.select(1, y));
}

Scalar structured::modulo(Scalar dividend, Scalar divisor) {
  Scalar rest = dividend - divide(dividend, divisor) * divisor;
  return (rest.differs(0) & ((rest < 0) ^ (divisor < 0)))
      .select(rest + divisor, rest);
}

static Scalar apply(IntegerOperation operation, Scalar x, Scalar y) {
  switch (operation) {
  case IntegerOperation::Add:
    return x + y;
  case IntegerOperation::Sub:
    return x - y;
  case IntegerOperation::Mul:
    return x * y;
  case IntegerOperation::Div:
    return divide(x, y);
  case IntegerOperation::Rem:
    return x - divide(x, y) * y;
  case IntegerOperation::Mod:
    return modulo(x, y);
  case IntegerOperation::Min:
    return x.min(y);
  case IntegerOperation::Max:
    return x.max(y);
  case IntegerOperation::Greater:
    return (x > y).toInteger(64, /*isSigned=*/false);
  case IntegerOperation::Equal:
    return x.equals(y).toInteger(64, /*isSigned=*/false);
  case IntegerOperation::And:
    return x & y;
  case IntegerOperation::Or:
    return x | y;
  case IntegerOperation::Xor:
    return x ^ y;
  case IntegerOperation::ShiftLeft:
    return y.isWithin(64).select(x << (y & 63), 0);
  case IntegerOperation::ShiftRight:
    return x >> y.isWithin(64).select(y, 63);
  }
  llvm_unreachable("unknown operation");
}

Array structured::lower(IntegerOp op, Lowering &b) {
  return mapWide(
      b, [&](ArrayRef<Scalar> x) { return apply(op.getKind(), x[0], x[1]); });
}

static Scalar compare(ComparePredicate predicate, Scalar x, Scalar y) {
  switch (predicate) {
  case ComparePredicate::Eq:
    return x.equals(y);
  case ComparePredicate::Ne:
    return x.differs(y);
  case ComparePredicate::Lt:
    return x < y;
  case ComparePredicate::Le:
    return x <= y;
  case ComparePredicate::Gt:
    return x > y;
  case ComparePredicate::Ge:
    return x >= y;
  }
  llvm_unreachable("unknown predicate");
}

Array structured::lower(CompareOp op, Lowering &b) {
  return mapWide(b, [&](ArrayRef<Scalar> x) {
    return compare(op.getPredicate(), x[0], x[1])
        .toInteger(8, /*isSigned=*/false);
  });
}

Array structured::lower(SelectOp, Lowering &b) {
  return b.mapOperands(
      [](ArrayRef<Scalar> x) { return x[0].toInteger(1).select(x[1], x[2]); });
}

Array structured::lower(BatchNormOp op, Lowering &b) {
  Scalars sizes(b.sizes.size() - 1, 1);
  sizes.front() = b.sizes[1];
  for (Array &operand : llvm::drop_begin(b.operands))
    operand = operand.reshape(sizes);
  return b.mapOperands([&](ArrayRef<Scalar> x) {
    Scalar gain = x[1] / (x[4] + op.getEpsilon().convertToFloat()).sqrt();
    Scalar shift = x[2] - x[3] * gain;
    return x[0] * gain + shift;
  });
}
