//===- Math.cpp - Functions of one float ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::structured;

Scalar structured::poly(Scalar x, ArrayRef<float> coefficients) {
  Scalar sum = Scalar(coefficients.front()).like(x);
  for (float coefficient : coefficients.drop_front())
    sum = sum.fma(x, coefficient);
  return sum;
}

Scalar structured::raiseTwo(Scalar n) {
  // A float that does not fit would give poison.
  Scalar whole = (n.abs() < 128).select(n, 0).toInteger(32);
  return ((whole + 127) << 23).bitsAsFloat();
}

Scalar structured::exponential(Scalar d) {
  Scalar n = (d * 1.44269502F).roundEven();
  Scalar r = n.fma(2.12194440e-4F, n.fma(-0.693359375F, d));
  Scalar series = poly(
      r, {1 / 5040.F, 1 / 720.F, 1 / 120.F, 1 / 24.F, 1 / 6.F, 0.5F, 1, 1});
  return (d < -87).select(0, series * raiseTwo(n));
}

Scalar structured::sigmoid(Scalar x) {
  Scalar e = exponential(-x.abs());
  return (x < 0).select(e, 1) / (1 + e);
}

static Scalar logarithm(Scalar x) {
  Scalar isTiny = x < 0x1p-126F, bits = isTiny.select(x * 0x1p23F, x).getBits();
  Scalar m = ((bits & 0x7FFFFF) | 0x3F000000).bitsAsFloat();
  Scalar n = ((bits >> 23) - 126).toFloat(), isLow = m < 0.707106769F;
  n = isTiny.select(n - 23, n);
  n = isLow.select(n - 1, n);
  m = isLow.select(m * 2, m);
  Scalar s = (m - 1) / (m + 1);
  Scalar y = n.fma(0.693147182F,
                   s * poly(s * s, {2 / 9.F, 2 / 7.F, 2 / 5.F, 2 / 3.F, 2}));
  y = (x > 0).select(x.isFinite().select(y, x), NAN);
  return x.equals(0).select(-INFINITY, y);
}

/// Returns the sine of `|x|` plus some quarter turns.
static Scalar sine(Scalar x, int quarterTurns) {
  // The words of floor(2^168 / (2 * pi)). Only 64 bits of the product matter.
  constexpr uint64_t kLow = 0x4D377036D8A5664F, kMiddle = 0x91054A7F09D5F47D,
                     kHigh = 0x28BE60DB93;
  Scalar bits = x.abs().getBits().toInteger(64);
  Scalar shift = (254 - (bits >> 23)).clamp(0, 127), isFar = shift > 63;
  Scalar lower = isFar.select(kMiddle, Scalar(kLow).like(bits)),
         upper = isFar.select(kHigh, Scalar(kMiddle).like(bits));
  shift = shift & 63;
  Scalar turns = (lower.shiftInZeros(shift) | (upper << 1 << (63 - shift))) *
                 ((bits & 0x7FFFFF) | 0x800000);
  Scalar k = (turns + (int64_t{1} << 61)).shiftInZeros(62);
  Scalar r = ((turns - (k << 62)) >> 30).toFloat() * (1.57079637F * 0x1p-32F);

  Scalar isSmall = x.abs() < 1;
  k = isSmall.select(0, k) + quarterTurns;
  r = isSmall.select(x.abs(), r);
  Scalar s =
      r * poly(r * r, {1 / 362880.F, -1 / 5040.F, 1 / 120.F, -1 / 6.F, 1});
  Scalar c = poly(
      r * r, {-1 / 3628800.F, 1 / 40320.F, -1 / 720.F, 1 / 24.F, -0.5F, 1});
  Scalar y = (k & 1).equals(0).select(s, c);
  return x.isFinite().select((k & 2).equals(0).select(y, -y), NAN);
}

Scalar structured::applyMath(MathFunction function, Scalar x) {
  switch (function) {
  case MathFunction::Abs:
    return x.abs();
  case MathFunction::Cos:
    return sine(x, 1);
  case MathFunction::Erf: {
    Scalar c = x.clamp(-4, 4);
    Scalar p = poly(c * c, {1.98678003e-6F, 2.8456733e-4F, 3.88338813e-3F,
                            0.0531018786F, 0.193546027F, 1.12837911F});
    Scalar q = poly(c * c, {3.74202282e-5F, 1.18558272e-3F, 0.0152073372F,
                            0.115350403F, 0.504858255F, 1});
    return (c * p / q).clamp(-1, 1);
  }
  case MathFunction::Exp: {
    Scalar isLarge = x > 88,
           e = exponential(isLarge.select(x.min(176) * 0.5F, x));
    return isLarge.select(e * e, e);
  }
  case MathFunction::Floor:
    return x.floor();
  case MathFunction::Log:
    return logarithm(x);
  case MathFunction::RoughGelu: {
    Scalar t = x.abs().min(5);
    Scalar p =
        poly(t, {5.37604047e-3F, -0.0406673513F, -0.0865338296F, 0.916176677F});
    for (int i = 0; i < 3; ++i)
      p = p * p;
    return (-t).fma(p, (x < 0).select(0, x));
  }
  case MathFunction::Round:
    return x.roundEven();
  case MathFunction::Sin: {
    Scalar y = sine(x, 0);
    return (x.getBits() < 0).select(-y, y);
  }
  case MathFunction::Sqrt:
    return x.sqrt();
  case MathFunction::Tanh: {
    Scalar near =
        x * poly(x * x, {62 / 2835.F, -17 / 315.F, 2 / 15.F, -1 / 3.F, 1});
    Scalar e = exponential(x.abs() * -2);
    return (x.abs() < 0.25F).select(near, ((1 - e) / (1 + e)).withSignOf(x));
  }
  }
  llvm_unreachable("unknown function");
}

Array structured::lower(MathOp op, Lowering &b) {
  return b.mapOperands(
      [&](ArrayRef<Scalar> x) { return applyMath(op.getFunction(), x[0]); });
}

Array structured::lower(SigmoidOp, Lowering &b) {
  return b.mapOperands([&](ArrayRef<Scalar> x) { return sigmoid(x[0]); });
}
