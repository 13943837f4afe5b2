//===- MatrixTile.cpp - The sums that tensor cores keep in registers ------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "MatrixTile.h"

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
  return toVector(b, elements);
}
