//===- Elementwise.cpp - TOSA's arithmetic and reductions -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "GraphWriter.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::fromtosa;
using enum IntegerOperation;

static constexpr llvm::StringLiteral kNoCounterpart =
    "qkit has no such op for these types and shapes";

static std::optional<ComparePredicate> findPredicate(Operation *op) {
  if (isa<tosa::EqualOp>(op))
    return ComparePredicate::Eq;
  if (isa<tosa::GreaterOp>(op))
    return ComparePredicate::Gt;
  return isa<tosa::GreaterEqualOp>(op) ? std::optional(ComparePredicate::Ge)
                                       : std::nullopt;
}

/// Limits wide integers to the range of the result of `op`.
static Value saturate(GraphWriter &b, Operation *op, Value wide) {
  ElementKind kind = getElementKind(op->getResult(0));
  int bits = countBits(kind);
  if (kind == ElementKind::U8 || kind == ElementKind::U16)
    return b.clamp(wide, 0, static_cast<int64_t>(llvm::maxUIntN(bits)));
  return b.clamp(wide, llvm::minIntN(bits), llvm::maxIntN(bits));
}

/// Takes a reduction on floats or on `i64`, and returns null for another op.
static Value reduce(GraphWriter &b, Operation *op, Value x) {
  auto along = [&](Value input, Combiner combiner) {
    Type element =
        combiner == Combiner::ArgMax ? b.getI64Type() : getElementType(x);
    return b.emit<ReduceOp>(element, input,
                            op->getAttrOfType<IntegerAttr>("axis").getInt(),
                            combiner);
  };
  auto flip = [&](Value input) {
    return isFloat(x) ? b.negate(input) : b.integer(Xor, input, -1);
  };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](tosa::ReduceSumOp) { return along(x, Combiner::Sum); })
      .Case([&](tosa::ReduceProductOp) { return along(x, Combiner::Product); })
      .Case<tosa::ReduceMaxOp, tosa::ReduceAnyOp>(
          [&](auto) { return along(x, Combiner::Max); })
      .Case<tosa::ReduceMinOp, tosa::ReduceAllOp>(
          [&](auto) { return flip(along(flip(x), Combiner::Max)); })
      .Case([&](tosa::ArgMaxOp argmax) {
        Shape shape(getShape(x));
        shape.erase(shape.begin() + argmax.getAxis());
        if (llvm::count(shape, kDynamic) > 1)
          return Value();
        llvm::replace(shape, kDynamic, int64_t{-1});
        return b.reshape(along(x, Combiner::ArgMax), shape);
      })
      .Default([](Operation *) { return Value(); });
}

/// With a number for a bound, it is a clip, which the quantizer can absorb.
static Value limit(GraphWriter &b, Operation *op, bool isUpper) {
  Type f32 = b.getF32Type();
  for (unsigned side : {1, 0}) {
    Value x = b.get(op->getOperand(1 - side));
    if (std::optional<float> bound =
            matchScalar<float>(b, op->getOperand(side));
        bound && !std::isnan(*bound))
      return b.emit<ClipOp>(f32, x, APFloat(isUpper ? -INFINITY : *bound),
                            APFloat(isUpper ? *bound : INFINITY));
  }
  auto orient = [&](Value x) { return isUpper ? x : b.negate(x); };
  Value lhs = orient(b.get(op->getOperand(0))),
        rhs = orient(b.get(op->getOperand(1)));
  return orient(b.emit<MinimumOp>(f32, lhs, rhs));
}

static Value convertFloats(GraphWriter &b, Operation *op) {
  Type f32 = b.getF32Type();
  Value x = b.get(op->getOperand(0));
  auto other = [&] { return b.get(op->getOperand(1)); };
  auto invert = [&](Value divisor) {
    return b.emit<DivOp>(f32, b.number(1), divisor);
  };
  using enum MathFunction;
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](tosa::AddOp) { return b.emit<AddOp>(f32, x, other()); })
      .Case([&](tosa::SubOp) { return b.emit<SubOp>(f32, x, other()); })
      .Case([&](tosa::MulOp) { return b.emit<MulOp>(f32, x, other()); })
      .Case([&](tosa::MinimumOp) { return limit(b, op, /*isUpper=*/true); })
      .Case([&](tosa::MaximumOp) { return limit(b, op, /*isUpper=*/false); })
      .Case([&](tosa::NegateOp) { return b.negate(x); })
      .Case([&](tosa::ReciprocalOp) { return invert(x); })
      .Case([&](tosa::RsqrtOp) { return invert(b.math(Sqrt, x)); })
      .Case([&](tosa::SigmoidOp) { return b.emit<SigmoidOp>(f32, x); })
      .Case([&](tosa::AbsOp) { return b.math(Abs, x); })
      .Case([&](tosa::CeilOp) { return b.negate(b.math(Floor, b.negate(x))); })
      .Case([&](tosa::CosOp) { return b.math(Cos, x); })
      .Case([&](tosa::ErfOp) { return b.math(Erf, x); })
      .Case([&](tosa::ExpOp) { return b.math(Exp, x); })
      .Case([&](tosa::FloorOp) { return b.math(Floor, x); })
      .Case([&](tosa::LogOp) { return b.math(Log, x); })
      .Case([&](tosa::SinOp) { return b.math(Sin, x); })
      .Case([&](tosa::TanhOp) { return b.math(Tanh, x); })
      .Case([&](tosa::ClampOp clamp) {
        APFloat min = cast<FloatAttr>(clamp.getMinVal()).getValue(),
                max = cast<FloatAttr>(clamp.getMaxVal()).getValue();
        // Converters write a ReLU with the largest float as its bound.
        if (min.isZero() &&
            max.convertToFloat() >= std::numeric_limits<float>::max())
          return b.emit<ReluOp>(f32, x);
        return b.emit<ClipOp>(f32, x, min, max);
      })
      .Case([&](tosa::CastOp) {
        if (isFloat(op->getResult(0)))
          return x;
        if (isBits(op->getResult(0)))
          return b.emit<CastOp>(b.convertType(b.getI1Type()), x);
        return saturate(b, op,
                        b.emit<CastOp>(b.getI64Type(), b.math(Round, x)));
      })
      .Default([&](Operation *) { return reduce(b, op, x); });
}

static Value countLeadingZeros(GraphWriter &b, Value x) {
  x = b.integer(And, x, UINT32_MAX);
  Value count = b.integers(32);
  for (int64_t half = 16; half > 0; half /= 2) {
    Value shift = b.integer(
        Mul, b.integer(Greater, b.integer(ShiftRight, x, half), 0), half);
    x = b.integer(ShiftRight, x, shift);
    count = b.integer(Sub, count, shift);
  }
  return b.integer(Sub, count, x);
}

/// A table for 16 bits has an entry for every 128th input, and interpolates.
static Value lookUp(GraphWriter &b, tosa::TableOp op, Value x) {
  Shape shape(getShape(x).size(), 1);
  if (shape.empty())
    return {};
  shape.back() = -1;
  Value table = b.reshape(b.widen(op.getTable()), shape);
  auto read = [&](Value index, int64_t offset) {
    return b.emit<GatherOp>(b.getI64Type(), table,
                            b.integer(Add, index, offset), shape.size() - 1);
  };
  if (getElementKind(op.getInput1()) == ElementKind::I8)
    return read(x, 128);
  Value index = b.integer(ShiftRight, x, 7), base = read(index, 256);
  Value slope = b.integer(Sub, read(index, 257), base);
  Value rise = b.integer(Mul, slope, b.integer(And, x, 127));
  return b.integer(Add, b.integer(ShiftLeft, base, 7), rise);
}

/// Returns `x >> shift`, rounded half up.
static Value shiftRounding(GraphWriter &b, Value x, Value shift) {
  return b.integer(
      ShiftRight,
      b.integer(Add, b.integer(ShiftRight, b.integer(Add, x, x), shift), 1), 1);
}

static Value convertIntegers(GraphWriter &b, Operation *op) {
  Value x = b.widen(op->getOperand(0));
  int bits = countBits(getElementKind(op->getOperand(0)));
  auto apply = [&](IntegerOperation kind) {
    return b.integer(kind, x, b.widen(op->getOperand(1)));
  };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](tosa::AddOp) { return apply(Add); })
      .Case([&](tosa::SubOp) { return apply(Sub); })
      .Case([&](tosa::IntDivOp) { return apply(Div); })
      .Case([&](tosa::MinimumOp) { return apply(Min); })
      .Case([&](tosa::MaximumOp) { return apply(Max); })
      .Case<tosa::BitwiseAndOp, tosa::LogicalAndOp>(
          [&](auto) { return apply(And); })
      .Case<tosa::BitwiseOrOp, tosa::LogicalOrOp>(
          [&](auto) { return apply(Or); })
      .Case<tosa::BitwiseXorOp, tosa::LogicalXorOp>(
          [&](auto) { return apply(Xor); })
      .Case([&](tosa::BitwiseNotOp) { return b.integer(Xor, x, -1); })
      .Case([&](tosa::LogicalNotOp) { return b.integer(Xor, x, 1); })
      .Case([&](tosa::LogicalLeftShiftOp) { return apply(ShiftLeft); })
      .Case([&](tosa::LogicalRightShiftOp) {
        x = b.integer(And, x, static_cast<int64_t>(llvm::maxUIntN(bits)));
        return apply(ShiftRight);
      })
      .Case([&](tosa::ArithmeticRightShiftOp shift) {
        return shift.getRound()
                   ? shiftRounding(b, x, b.widen(shift.getInput2()))
                   : apply(ShiftRight);
      })
      .Case([&](tosa::MulOp mul) {
        Value product = apply(Mul);
        return matchScalar(b, mul.getShift()) == 0
                   ? product
                   : shiftRounding(b, product,
                                   b.reshape(b.widen(mul.getShift()), {}));
      })
      .Case([&](tosa::NegateOp negate) {
        Value zero = b.widen(negate.getInput1Zp());
        zero =
            b.reshape(b.integer(Add, zero, b.widen(negate.getOutputZp())), {});
        return saturate(b, op, b.integer(Sub, zero, x));
      })
      .Case(
          [&](tosa::AbsOp) { return b.integer(Max, x, b.integer(Mul, x, -1)); })
      .Case([&](tosa::ClzOp) { return countLeadingZeros(b, x); })
      .Case([&](tosa::TableOp table) { return lookUp(b, table, x); })
      .Case([&](tosa::CastOp) {
        return isFloat(op->getResult(0)) ? b.emit<CastOp>(b.getF32Type(), x)
                                         : x;
      })
      .Case([&](tosa::ClampOp clamp) {
        auto read = [](Attribute bound) {
          auto number = cast<IntegerAttr>(bound);
          return number.getType().isUnsignedInteger()
                     ? static_cast<int64_t>(number.getUInt())
                     : number.getValue().getSExtValue();
        };
        int64_t min = read(clamp.getMinVal()), max = read(clamp.getMaxVal());
        if (bits > 8)
          return b.clamp(x, min, max);
        Value codes = b.get(clamp.getInput());
        QuantParams params = getQuantParams(codes);
        if (min <= params.min && max >= params.max)
          return codes;
        auto real = [&](int64_t code) {
          return APFloat(static_cast<float>(code - params.zeroPoint) *
                         params.scale);
        };
        return b.emit<ClipOp>(getElementType(codes), codes, real(min),
                              real(max));
      })
      .Default([&](Operation *) { return reduce(b, op, x); });
}

Value fromtosa::convertElementwise(GraphWriter &b, Operation *op) {
  if (op->getNumOperands() == 0)
    return refuse(op, kNoCounterpart);
  bool hasFloats = isFloat(op->getOperand(0));
  if (std::optional<ComparePredicate> predicate = findPredicate(op)) {
    auto sides = llvm::map_to_vector(op->getOperands(), [&](Value x) {
      return hasFloats ? b.get(x) : b.widen(x);
    });
    return b.emit<CompareOp>(b.convertType(b.getI1Type()), sides[0], sides[1],
                             *predicate);
  }
  Value result = hasFloats ? convertFloats(b, op) : convertIntegers(b, op);
  if (!result)
    return refuse(op, kNoCounterpart);
  return getElementType(result).isInteger(64)
             ? b.narrow(result, op->getResult(0))
             : result;
}
