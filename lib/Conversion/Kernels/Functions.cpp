//===- Functions.cpp - Transcendental functions ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Functions.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

Value codegen::emitBinarization(CodeBuilder &b, Value x, Value scale,
                                Value thresholds) {
  Value isAbove = b.emit<arith::CmpFOp>(
      arith::CmpFPredicate::OGT, x, b.emit<arith::MulFOp>(thresholds, scale));
  return b.emit<arith::SelectOp>(isAbove, scale, b.constant(x.getType(), 0));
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
