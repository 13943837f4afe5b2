//===- TiedTables.cpp - Embeddings that a matmul shares -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "TiedTables.h"

#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/Rewriting.h"
#include "qkit/Dialect/Transforms/ScaleTokens.h"

using namespace mlir;
using namespace qkit;

static bool areTransposes(const Tensor &table, const Tensor &weights) {
  int64_t rows = table.getShape()[0], width = table.getShape()[1];
  if (weights.getShape() != ArrayRef{width, rows})
    return false;

  // A few rows at a time use the whole of each line that they fetch.
  constexpr int64_t kRows = 16;
  ArrayRef<float> first = table.getValues<float>(),
                  second = weights.getValues<float>();
  for (int64_t begin = 0; begin < rows; begin += kRows)
    for (int64_t column = 0; column < width; ++column)
      for (int64_t row = begin; row < std::min(begin + kRows, rows); ++row)
        if (first[row * width + column] != second[column * rows + row])
          return false;
  return true;
}

SmallVector<GatherReduceOp> qkit::findTiedLookups(MatMulOp op) {
  return llvm::filter_to_vector<6>(
      op->getBlock()->getOps<GatherReduceOp>(), [&](GatherReduceOp lookup) {
        if (!isFloat(lookup.getTable()) || !isFloat(op.getWeights()) ||
            lookup.getWeights() || !lookup.getWraps() ||
            getShape(lookup.getIndices()).back() != 1)
          return false;
        std::optional<Tensor> table = matchConstant(lookup.getTable()),
                              weights = matchConstant(op.getWeights());
        return table && weights && areTransposes(*table, *weights);
      });
}

void qkit::readFromWeights(GatherReduceOp lookup, UnpackOp weights,
                           const Levelling &levelling) {
  IRRewriter b(lookup);
  Type f32 = b.getF32Type();
  auto name = [&](StringRef suffix) { return addSuffix(lookup, suffix); };
  Value indices = lookup.getIndices();
  Shape shape(getShape(indices).size() - 1, 0);
  Value x = createInferred<ReshapeOp>(b, name(".indices"),
                                      getElementType(indices), indices, shape);
  x = createInferred<UnpackColumnsOp>(
      b, name(".codes"), f32, x, weights.getCodes(), weights.getParameters(),
      weights.getShape());
  if (levelling.block > 1)
    x = createInferred<HadamardOp>(b, name(".rotated"), f32, x,
                                   levelling.block);
  if (!levelling.gains.empty())
    x = createInferred<MulOp>(b, name(".smoothed"), f32, x,
                              createFloats(b, lookup.getLoc(),
                                           std::ssize(levelling.gains),
                                           levelling.gains));

  std::vector<float> scales;
  for (int64_t row : llvm::seq(weights.getShape().back()))
    scales.push_back(getQuantParams(weights, row).scale *
                     ScaledTokens::kLargestCode);
  llvm::fill(shape, 1);
  shape.push_back(std::ssize(scales));
  Value own = createInferred<GatherOp>(
      b, name(".scales"), f32, createFloats(b, lookup.getLoc(), shape, scales),
      indices, shape.size() - 1);
  b.replaceOpWithNewOp<MulOp>(lookup, lookup.getType(), x, own);
}
