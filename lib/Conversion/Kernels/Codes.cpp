//===- Codes.cpp - Between codes and floats -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Codes.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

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
    : b(&context.b), kind(getElementKind(input)),
      isOnGpu(context.target.isGpu()) {
  QuantParams params = getQuantParams(input);
  float factor = getRatio(params.scale, result);
  bound = (static_cast<double>(params.max) - params.min) * factor;
  fuses =
      params.zeroPoint == 0 && factor > 0 && std::isfinite(factor * 0x1p23F);
  zeroPoint = params.zeroPoint ? context.addParameter(params.zeroPoint)
                               : b->constant(b->getI32Type(), 0);
  ratio = context.addParameter(factor);
}

Value codegen::spreadIntoFloats(CodeBuilder &b, Value codes) {
  Type i32 = b.getI32Type();
  Value words = b.reinterpret(codes, i32);
  Value power = b.constant(i32, std::bit_cast<int32_t>(0x1p23F));
  Values bits;
  for (int64_t lane = 0; lane < CodeBuilder::countLanes(codes); ++lane)
    bits.push_back(NVVM::PermuteOp::create(
        b, i32, b.emit<vector::ExtractOp>(words, lane / 4), power,
        b.constant(i32, 0x7650 + lane % 4), NVVM::PermuteMode::DEFAULT));
  return b.reinterpret(
      b.emit<vector::FromElementsOp>(
          CodeBuilder::getVectorType(std::ssize(bits), i32), bits),
      b.getF32Type());
}

/// Clamps `i32`s to bytes that fill whole words, two to an instruction.
static Value saturateToBytes(CodeBuilder &b, Value codes) {
  Type i32 = b.getI32Type();
  Values words(CodeBuilder::countLanes(codes) / 4, b.constant(i32, 0));
  // Each instruction pushes the word's lower half up.
  for (int64_t lane = CodeBuilder::countLanes(codes) - 2; lane >= 0;
       lane -= 2) {
    Values operands = {b.emit<vector::ExtractOp>(codes, lane + 1),
                       b.emit<vector::ExtractOp>(codes, lane), words[lane / 4]};
    words[lane / 4] =
        LLVM::InlineAsmOp::create(
            b, i32, operands, "cvt.pack.sat.u8.s32.b32 $0, $1, $2, $3;",
            "=r,r,r,r", /*has_side_effects=*/false, /*is_align_stack=*/false,
            LLVM::TailCallKind::None, nullptr, nullptr)
            .getRes();
  }
  return b.reinterpret(
      b.emit<vector::FromElementsOp>(
          CodeBuilder::getVectorType(std::ssize(words), i32), words),
      b.getI8Type());
}

static bool fillsWordsWithBytes(ElementKind kind, Value vector) {
  return kind == ElementKind::U8 && CodeBuilder::countLanes(vector) % 4 == 0;
}

Value Rescaler::operator()(Value codes) const {
  Value ratios = b->splatLike(ratio, codes);
  // A GPU does integer arithmetic at half the rate of float's.
  if (isOnGpu && fillsWordsWithBytes(kind, codes)) {
    if (fuses) {
      Value excess =
          b->emit<arith::MulFOp>(ratio, b->constant(ratio.getType(), -0x1p23));
      return b->emit<math::FmaOp>(spreadIntoFloats(*b, codes), ratios,
                                  b->splatLike(excess, codes));
    }
    Value zero = b->emit<arith::SIToFPOp>(
        b->getF32Type(), (b->index(zeroPoint) + (1 << 23)).value);
    Value steps = b->emit<arith::SubFOp>(spreadIntoFloats(*b, codes),
                                         b->splatLike(zero, codes));
    return b->emit<arith::MulFOp>(steps, ratios);
  }
  Value steps = b->emit<arith::SubIOp>(widenCodes(*b, codes, kind),
                                       b->splatLike(zeroPoint, codes));
  return b->emit<arith::MulFOp>(
      b->emit<arith::SIToFPOp>(ratios.getType(), steps), ratios);
}

Rounder::Rounder(KernelContext &context, Value result, double bound)
    : b(&context.b), kind(getElementKind(result)),
      isOnGpu(context.target.isGpu()),
      convertsPairs(context.target.capability > 80),
      hasAvx2(context.target.hasAvx2()),
      needsGuards(!(bound < kLargestRounded)) {
  if (kind == ElementKind::F32)
    return;
  params = getQuantParams(result);
  // The zero point joins after the rounding: an odd one would move the ties.
  biasBits = context.addParameter(std::bit_cast<int32_t>(kRoundingBias) -
                                  params.zeroPoint);
  if (isOnGpu)
    zeroPoint = context.addParameter(std::bit_cast<float>(params.zeroPoint));
}

/// From sm_86 on, one instruction rounds, clamps and packs two floats, and
/// turns NaN into 0.
Value Rounder::convertToBytes(Value values) const {
  Type i32 = b->getI32Type();
  StringAttr round = b->getStringAttr("llvm.nvvm.f2i.rn");
  Values codes;
  for (int64_t lane = 0; lane < CodeBuilder::countLanes(values); ++lane)
    codes.push_back(
        LLVM::CallIntrinsicOp::create(*b, i32, round,
                                      b->emit<vector::ExtractOp>(values, lane))
            .getResult(0));
  return saturateToBytes(
      *b, b->emit<vector::FromElementsOp>(
              CodeBuilder::getVectorType(std::ssize(codes), i32), codes));
}

/// A GPU takes subnormal floats at full speed, and their bits are integers. A
/// negative one has other bits, which are still negative. The zero point must
/// be even.
Value Rounder::roundBySubnormals(Value values) const {
  Type floats = values.getType();
  if (needsGuards)
    values = b->selectIf(arith::CmpFPredicate::ORD, values, values, values,
                         b->constant(floats, 0));
  Value least = b->constant(floats, std::numeric_limits<float>::denorm_min());
  return b->reinterpret(
      b->emit<math::FmaOp>(values, least, b->splatLike(zeroPoint, values)),
      b->getI32Type());
}

/// Returns codes that are yet to be clamped.
Value Rounder::roundToCodes(Value values) const {
  // That is one instruction for two, if no zero point has to join.
  if (hasAvx2 && !needsGuards && params.zeroPoint == 0)
    return LLVM::LrintOp::create(
        *b, cast<VectorType>(values.getType()).clone(b->getI32Type()), values);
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
  return b->emit<arith::SubIOp>(b->reinterpret(biased, b->getI32Type()),
                                b->splatLike(biasBits, values));
}

Value Rounder::operator()(Value values) const {
  if (kind == ElementKind::F32)
    return values;
  bool saturates = isOnGpu && fillsWordsWithBytes(kind, values);
  if (saturates && convertsPairs && params.zeroPoint == 0 && params.min == 0 &&
      params.max == UINT8_MAX)
    return convertToBytes(values);

  Value codes = isOnGpu && params.min >= 0 && params.zeroPoint % 2 == 0
                    ? roundBySubnormals(values)
                    : roundToCodes(values);
  if (!saturates || params.min > 0)
    codes = b->emit<arith::MaxSIOp>(codes,
                                    b->constant(codes.getType(), params.min));
  if (!saturates || params.max < UINT8_MAX)
    codes = b->emit<arith::MinSIOp>(codes,
                                    b->constant(codes.getType(), params.max));
  return saturates
             ? saturateToBytes(*b, codes)
             : b->convertIntegers(codes, countBits(kind), /*isSigned=*/true);
}
