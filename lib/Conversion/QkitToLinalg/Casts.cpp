//===- Casts.cpp - Conversions between element types ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::structured;

/// Returns the scales and the zero points of a type, as floats that broadcast
/// to its tensor.
static std::array<Array, 2> listParams(Lowering &b, Type type) {
  std::optional<int64_t> axis = getQuantizedAxis(type);
  std::vector<float> scales;
  std::vector<int64_t> zeroPoints;
  Scalars sizes;
  if (axis) {
    sizes.assign(b.sizes.size() - *axis, 1);
    sizes.front() =
        cast<quant::UniformQuantizedPerAxisType>(type).getScales().size();
  }
  for (int64_t i : llvm::seq<int64_t>(
           axis
               ? std::ssize(
                     cast<quant::UniformQuantizedPerAxisType>(type).getScales())
               : 1)) {
    scales.push_back(getQuantParams(type, i).scale);
    zeroPoints.push_back(getQuantParams(type, i).zeroPoint);
  }
  return {b.list<float>(scales, b.getF32Type()).reshape(sizes),
          b.list<int64_t>(zeroPoints, b.getI64Type()).reshape(sizes)};
}

Array structured::lower(QuantizeOp, Lowering &b) {
  auto [scales, zeroPoints] = listParams(b, b.result.type);
  return b.map(b.sizes, {b.operands[0], scales, zeroPoints},
               [&](ArrayRef<Scalar> x) {
                 return b.result.store(x[0] / x[1], x[2].toFloat());
               });
}

Array structured::lower(DequantizeOp, Lowering &b) {
  const Array &input = b.operands[0];
  auto [scales, zeroPoints] = listParams(b, input.type);
  return b.map(b.sizes, {input, scales, zeroPoints}, [&](ArrayRef<Scalar> x) {
    return (input.widen(x[0]) - x[2]).toFloat() * x[1];
  });
}

Array structured::lower(RequantizeOp, Lowering &b) {
  const Array &input = b.operands[0];
  return b.mapOperands([&](ArrayRef<Scalar> x) {
    return b.result.store(input.steps(x[0]) *
                          b.result.ratio(input.params.scale));
  });
}

Array structured::lower(RecastOp, Lowering &b) { return b.operands[0]; }

Array structured::lower(LutOp op, Lowering &b) {
  Array table = b.constant(op.getTable().bitcast(b.getI8Type()));
  return b.mapOperands(
      [&](ArrayRef<Scalar> x) { return table.at(b.operands[0].widen(x[0])); });
}

/// The floats that LLVM has no arithmetic for are stored as integers.
static Scalar decode(Lowering &b, Scalar stored, FloatType type) {
  if (type.isBF16())
    return (stored.toInteger(32) << 16).bitsAsFloat();
  unsigned bits = type.getWidth();
  auto values = llvm::map_to_vector(llvm::seq(1U << bits), [&](unsigned code) {
    return APFloat(type.getFloatSemantics(), APInt(bits, code))
        .convertToFloat();
  });
  OpBuilder::InsertPoint inside = b.saveInsertionPoint();
  b.setInsertionPoint(b.getBlock()->getParentOp());
  Array table = b.list<float>(values, b.getF32Type());
  b.restoreInsertionPoint(inside);
  return table.at(stored.toInteger(32) & (values.size() - 1));
}

static Scalar encode(Scalar x, const llvm::fltSemantics &format) {
  auto getCode = [](const APFloat &value) {
    return value.bitcastToAPInt().getZExtValue();
  };
  int fraction = static_cast<int>(APFloat::semanticsPrecision(format)) - 1,
      least = APFloat::semanticsMinExponent(format), dropped = 23 - fraction;

  // Adding just under half, or half to an odd code, rounds to even.
  Scalar bits = x.abs().getBits().toInteger(64);
  Scalar code =
      (bits + ((1 << (dropped - 1)) - 1) + ((bits >> dropped) & 1)) >> dropped;
  if (least > -126) {
    Scalar isTiny = x.abs() < std::ldexp(1.F, least);
    Scalar units =
        isTiny.select(x.abs(), 0) * std::ldexp(1.F, fraction - least);
    code = isTiny.select(units.roundEven().toInteger(64),
                         code - ((126 + least) << fraction));
  }

  bool hasNan = APFloat::semanticsHasNaN(format),
       hasInfinity = APFloat::semanticsHasInf(format);
  uint64_t largest = getCode(APFloat::getLargest(format)),
           nan = hasNan ? getCode(APFloat::getQNaN(format)) : 0;
  Scalar isNan = x.isNan();
  if (hasNan && !hasInfinity)
    isNan = isNan | (code > largest);
  code = code.min(largest + hasInfinity);
  Scalar negative = code.equals(0).select(
      getCode(APFloat::getZero(format, /*Negative=*/true)),
      code | uint64_t{1} << (APFloat::semanticsSizeInBits(format) - 1));
  return isNan.select(nan, (x.getBits() < 0).select(negative, code));
}

Array structured::lower(CastOp, Lowering &b) {
  const Array &input = b.operands[0];
  Type from = input.type, to = b.result.type;
  return b.mapOperands([&](ArrayRef<Scalar> stored) {
    auto small = dyn_cast<FloatType>(from);
    Scalar x = small && !input.isFloat() ? decode(b, stored[0], small)
                                         : input.widen(stored[0]);
    if (b.result.isFloat())
      return x.to(b.getF32Type(), !from.isUnsignedInteger()).to(to);
    if (auto type = dyn_cast<FloatType>(to))
      return b.result.narrow(encode(x, type.getFloatSemantics()));
    if (to.isInteger(1))
      return x.differs(0).toInteger(8, /*isSigned=*/false);
    if (x.isFloat())
      x = x.isNan()
              .select(0, x.clamp(-0x1p63F, 0x1p63F - 0x1p39F))
              .toInteger(64);
    return b.result.narrow(x & llvm::maxUIntN(to.getIntOrFloatBitWidth()));
  });
}
