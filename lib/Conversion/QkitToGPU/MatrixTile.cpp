//===- MatrixTile.cpp - The sums that tensor cores keep in registers ------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "MatrixTile.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

Values codegen::spreadFirstSums(CodeBuilder &b, Value firstSums) {
  Values sums;
  for (int64_t column = 0; column < CodeBuilder::countLanes(firstSums);
       column += 2) {
    Value left = b.emit<vector::ExtractOp>(firstSums, column),
          right = b.emit<vector::ExtractOp>(firstSums, column + 1);
    sums.append({left, right, left, right});
  }
  return sums;
}

Value codegen::gatherPixel(CodeBuilder &b, ValueRange sums, int64_t pixel) {
  Values elements;
  for (size_t i = 2 * pixel; i < sums.size(); i += 4)
    llvm::append_range(elements, sums.slice(i, 2));
  return b.emit<vector::FromElementsOp>(
      CodeBuilder::getVectorType(std::ssize(elements), b.getI32Type()),
      elements);
}

Index codegen::makeUniform(Index index) {
  CodeBuilder &b = *index.builder;
  Type i32 = b.getI32Type();
  Value wholeWarp = b.constant(i32, -1), first = b.constant(i32, 0),
        last = b.constant(i32, MmaLayout::kWarpThreads - 1);
  return b.index(NVVM::ShflOp::create(b, i32, wholeWarp, index.value, first,
                                      last, NVVM::ShflKind::idx, nullptr));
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
