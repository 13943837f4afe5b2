//===- Codes.cpp - Between codes and floats -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Codes.h"

#include <bit>

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

static constexpr double kLargestRounded = 0x1p22;

Value codegen::widenCodes(CodeBuilder &b, Value codes, ElementKind kind) {
  Type wide = CodeBuilder::getVectorType(CodeBuilder::countLanes(codes),
                                         b.getI32Type());
  if (kind == ElementKind::I32)
    return codes;
  if (kind == ElementKind::U8 || kind == ElementKind::U16)
    return b.emit<arith::ExtUIOp>(wide, codes);
  return b.emit<arith::ExtSIOp>(wide, codes);
}

float codegen::getRatio(float scale, Value result) {
  return isFloat(result) ? scale : scale / getQuantParams(result).scale;
}

Rescaler::Rescaler(KernelContext &context, Value input, Value result)
    : b(&context.b), kind(getElementKind(input)) {
  QuantParams params = getQuantParams(input);
  float factor = getRatio(params.scale, result);
  bound = (static_cast<double>(params.max) - params.min) * factor;
  zeroPoint = context.addParameter(params.zeroPoint);
  ratio = context.addParameter(factor);
}

Value Rescaler::operator()(Value codes) const {
  Value ratios = b->splatLike(ratio, codes);
  Value steps = b->emit<arith::SubIOp>(widenCodes(*b, codes, kind),
                                       b->splatLike(zeroPoint, codes));
  return b->emit<arith::MulFOp>(
      b->emit<arith::SIToFPOp>(ratios.getType(), steps), ratios);
}

Rounder::Rounder(KernelContext &context, Value result, double bound)
    : b(&context.b), kind(getElementKind(result)),
      needsGuards(!(bound < kLargestRounded)) {
  if (kind == ElementKind::F32)
    return;
  params = getQuantParams(result);
  // The zero point joins after the rounding: an odd one would move the ties.
  biasBits = context.addParameter(std::bit_cast<int32_t>(kRoundingBias) -
                                  params.zeroPoint);
}

Value Rounder::operator()(Value values) const {
  if (kind == ElementKind::F32)
    return values;
  Type floats = values.getType();
  auto keepIf = [&](arith::CmpFPredicate predicate, double limit) {
    Value limits = b->constant(floats, limit);
    values = b->emit<arith::SelectOp>(
        b->emit<arith::CmpFOp>(predicate, values, limits), values, limits);
  };
  // Large positive values need no guard, since their bits only keep growing.
  if (needsGuards) {
    keepIf(arith::CmpFPredicate::ORD, 0);
    keepIf(arith::CmpFPredicate::OGT, -kLargestRounded);
  }

  Value biased =
      b->emit<arith::AddFOp>(values, b->constant(floats, kRoundingBias));
  Value codes = b->emit<arith::SubIOp>(b->reinterpret(biased, b->getI32Type()),
                                       b->splatLike(biasBits, values));
  codes =
      b->emit<arith::MaxSIOp>(codes, b->constant(codes.getType(), params.min));
  codes =
      b->emit<arith::MinSIOp>(codes, b->constant(codes.getType(), params.max));
  return b->emit<arith::TruncIOp>(
      CodeBuilder::getVectorType(CodeBuilder::countLanes(codes),
                                 b->getScalarType(kind)),
      codes);
}
