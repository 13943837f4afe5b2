//===- Warp.cpp - A warp's instructions -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Warp.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

static Value shuffle(CodeBuilder &b, Value scalar, Value lane,
                     NVVM::ShflKind kind) {
  Type i32 = b.getI32Type();
  Value wholeWarp = b.constant(i32, -1),
        last = b.constant(i32, kWarpThreads - 1);
  return NVVM::ShflOp::create(b, scalar.getType(), wholeWarp, scalar, lane,
                              last, kind, UnitAttr());
}

Value codegen::exchange(CodeBuilder &b, Value vector, int64_t distance) {
  Value words = b.reinterpret(vector, b.getI32Type()),
        bit = b.index(distance).narrow().value;
  Values others;
  for (int64_t i = 0; i < CodeBuilder::countLanes(words); ++i)
    others.push_back(shuffle(b, b.emit<vector::ExtractOp>(words, i), bit,
                             NVVM::ShflKind::bfly));
  return b.reinterpret(toVector(b, others), getElementTypeOrSelf(vector));
}

Value codegen::readLane(Value scalar, Index lane) {
  return shuffle(*lane.builder, scalar, lane.value, NVVM::ShflKind::idx);
}

Index codegen::makeUniform(Index index) {
  CodeBuilder &b = *index.builder;
  return b.index(readLane(index.value, b.index(0).narrow()));
}

Value codegen::pickBytes(CodeBuilder &b, Value low, Value high,
                         int32_t selector) {
  Type i32 = b.getI32Type();
  return NVVM::PermuteOp::create(b, i32, low, high, b.constant(i32, selector),
                                 NVVM::PermuteMode::DEFAULT);
}

Values codegen::transposeBytes(CodeBuilder &b, ArrayRef<Value> rows) {
  Values columns;
  if (rows.size() <= 2) {
    for (int32_t column = 0; column < 4; ++column)
      columns.push_back(
          pickBytes(b, rows.front(), rows.back(), 0x40 + 0x11 * column));
    return columns;
  }
  for (int32_t column : {0, 2}) {
    int32_t interleave = 0x5140 + 0x1111 * column;
    Value upper = pickBytes(b, rows[0], rows[1], interleave);
    if (rows.size() == 3) {
      columns.append({pickBytes(b, upper, rows[2], 0x410 + 0x100 * column),
                      pickBytes(b, upper, rows[2], 0x532 + 0x100 * column)});
      continue;
    }
    Value lower = pickBytes(b, rows[2], rows[3], interleave);
    columns.append({pickBytes(b, upper, lower, 0x5410),
                    pickBytes(b, upper, lower, 0x7632)});
  }
  return columns;
}

Value codegen::toWord(CodeBuilder &b, Value bytes) {
  return b.emit<vector::ExtractOp>(b.reinterpret(bytes, b.getI32Type()), 0);
}

Value codegen::toVector(CodeBuilder &b, ValueRange scalars) {
  return b.emit<vector::FromElementsOp>(
      CodeBuilder::getVectorType(std::ssize(scalars),
                                 scalars.front().getType()),
      scalars);
}

Values codegen::multiplyAdd(CodeBuilder &b, ValueRange lhs,
                            NVVM::MMATypes lhsType, ValueRange rhs,
                            NVVM::MMATypes rhsType, ValueRange sums) {
  int64_t depth = 16 * std::ssize(rhs);
  std::optional<NVVM::MMAB1Op> bitOp;
  std::optional<NVVM::MMAIntOverflow> overflow;
  if (lhsType == NVVM::MMATypes::b1) {
    depth *= 8;
    bitOp = NVVM::MMAB1Op::and_popc;
  } else {
    overflow = NVVM::MMAIntOverflow::wrapped;
  }
  return unpackWords(
      b, NVVM::MmaOp::create(
             b, getWordsType(b, 4), lhs, rhs, sums, {16, 8, depth}, bitOp,
             overflow, std::array{lhsType, rhsType},
             std::array{NVVM::MMALayout::row, NVVM::MMALayout::col}));
}

Type codegen::getWordsType(CodeBuilder &b, int64_t count) {
  return LLVM::LLVMStructType::getLiteral(
      b.getContext(), SmallVector<Type>(count, b.getI32Type()));
}

Values codegen::unpackWords(CodeBuilder &b, Value words) {
  int64_t count =
      std::ssize(cast<LLVM::LLVMStructType>(words.getType()).getBody());
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t i) -> Value {
    return LLVM::ExtractValueOp::create(b, words, i);
  });
}
