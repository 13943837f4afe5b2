//===- Functions.cpp - Transcendental functions ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Functions.h"

#include "Codes.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

Value codegen::emitExponential(CodeBuilder &b, Value d) {
  auto all = [&](float value) { return b.constant(d.getType(), value); };
  Value biased = b.emit<arith::AddFOp>(
      b.emit<arith::MulFOp>(d, all(1.44269502F)), all(kRoundingBias));
  Value n = b.emit<arith::SubFOp>(biased, all(kRoundingBias));
  Value r = b.emit<math::FmaOp>(n, all(-0.693359375F), d);
  r = b.emit<math::FmaOp>(n, all(2.12194440e-4F), r);

  Value series = all(1 / 5040.F);
  for (float factorial : {720.F, 120.F, 24.F, 6.F, 2.F, 1.F, 1.F})
    series = b.emit<math::FmaOp>(series, r, all(1 / factorial));

  // The low bits of `biased` are n. The shift makes n + 127 a float's exponent.
  Value bits = b.reinterpret(biased, b.getI32Type());
  bits = b.emit<arith::AddIOp>(bits, b.constant(bits.getType(), 127));
  bits = b.emit<arith::ShLIOp>(bits, b.constant(bits.getType(), 23));
  Value power =
      b.emit<arith::MulFOp>(series, b.reinterpret(bits, b.getF32Type()));
  Value isTiny = b.emit<arith::CmpFOp>(arith::CmpFPredicate::OLT, d, all(-87));
  return b.emit<arith::SelectOp>(isTiny, all(0), power);
}

Value codegen::emitSigmoid(CodeBuilder &b, Value x) {
  Value one = b.constant(x.getType(), 1);
  Value e = emitExponential(b, b.emit<arith::NegFOp>(b.emit<math::AbsFOp>(x)));
  Value isNegative = b.emit<arith::CmpFOp>(arith::CmpFPredicate::OLT, x,
                                           b.constant(x.getType(), 0));
  return b.emit<arith::DivFOp>(b.emit<arith::SelectOp>(isNegative, e, one),
                               b.emit<arith::AddFOp>(one, e));
}

Value codegen::emitBinarization(CodeBuilder &b, Value x, Value scale,
                                Value thresholds) {
  Value isAbove = b.emit<arith::CmpFOp>(
      arith::CmpFPredicate::OGT, x, b.emit<arith::MulFOp>(thresholds, scale));
  return b.emit<arith::SelectOp>(isAbove, scale, b.constant(x.getType(), 0));
}

Value codegen::addToPartialSums(CodeBuilder &b, Value sums, Value terms) {
  Value zeros = b.constant(terms.getType(), 0);
  return b.emit<arith::AddFOp>(
      sums, b.padLanes(terms, CodeBuilder::countLanes(sums), zeros));
}

Value codegen::addPartialSums(CodeBuilder &b, Value sums) {
  for (int64_t half = CodeBuilder::countLanes(sums) / 2; half > 0; half /= 2) {
    Value lower = b.takeLanes(sums, 0, half),
          upper = b.takeLanes(sums, half, half);
    sums = b.emit<arith::AddFOp>(lower, upper);
  }
  return b.emit<vector::ExtractOp>(sums, 0);
}

/// Which NaN an instruction gives depends on the target and on the order of its
/// operands. This works on the bits, which no optimizer may swap for others.
Value codegen::emitResultBits(CodeBuilder &b, Value floats) {
  auto type = cast<FloatType>(getElementTypeOrSelf(floats));
  APInt nan = APFloat::getQNaN(type.getFloatSemantics()).bitcastToAPInt();
  Value isNaN =
      b.emit<arith::CmpFOp>(arith::CmpFPredicate::UNO, floats, floats);
  Value bits = b.reinterpret(floats, b.getIntegerType(type.getWidth()));
  return b.emit<arith::SelectOp>(
      isNaN, b.constant(bits.getType(), nan.roundToDouble()), bits);
}
