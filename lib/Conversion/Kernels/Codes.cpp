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
  bool isSigned = kind != ElementKind::U8 && kind != ElementKind::U16;
  return b.convertIntegers(codes, 32, isSigned);
}

Value codegen::lookUpCodes(CodeBuilder &b, const Target &target, Value table,
                           Value codes) {
  int64_t lanes = CodeBuilder::countLanes(codes);
  Type type = codes.getType();
  Values entries;
  if (target.lookupIntrinsic.empty() || lanes != 4 * target.lanes) {
    for (int64_t lane = 0; lane < lanes; ++lane) {
      Value code = b.emit<arith::ExtUIOp>(
          b.getI64Type(), b.emit<vector::ExtractOp>(codes, lane));
      entries.push_back(b.load(b.offset(table, code), b.getI8Type()));
    }
    return b.emit<vector::FromElementsOp>(type, entries);
  }
  // The low nibble picks from each row of 16 entries, and each higher bit then
  // halves the rows.
  Value columns = b.emit<arith::AndIOp>(codes, b.constant(type, 15));
  Values isSet;
  for (int shift : {3, 2, 1, 0}) {
    Value raised = b.emit<arith::ShLIOp>(codes, b.constant(type, shift));
    isSet.push_back(b.emit<arith::CmpIOp>(arith::CmpIPredicate::slt, raised,
                                          b.constant(type, 0)));
  }
  for (unsigned row = 0; row < 16; ++row) {
    Value found =
        b.emit<LookupOp>(type,
                         b.load(b.offset(table, int64_t{16} * row),
                                CodeBuilder::getVectorType(16, b.getI8Type())),
                         columns);
    for (int bit = 0; bit < llvm::countr_one(row); ++bit)
      found =
          b.emit<arith::SelectOp>(isSet[bit], found, entries.pop_back_val());
    entries.push_back(found);
  }
  return entries.front();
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
    values = b->selectIf(predicate, values, limits, values, limits);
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
  return b->convertIntegers(codes, countBits(kind), /*isSigned=*/true);
}
