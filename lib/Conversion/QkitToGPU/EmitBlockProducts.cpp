//===- EmitBlockProducts.cpp - Blocks of 4-bit weights on tensor cores ----===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "../Kernels/Floats.h"
#include "../Kernels/PackedProduct.h"
#include "GpuKernel.h"
#include "WarpRow.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;
using enum NVVM::MMATypes;

static constexpr int64_t kRows = 8, kChannels = 32,
                         kGroup = PackedLayout::kGroup;

namespace {

/// A warp takes two panels of weights by 8 rows, straight from memory. The
/// weights are the left operand of two `mma`s, so that few rows waste little.
///
/// Quad `q` has four channels from `4q` on. Its thread `t` loads line `t` of
/// their groups and those inputs of row `q`, and has the sums of rows `2t` and
/// `2t + 1`.
class BlockTile {
public:
  BlockTile(GpuKernel &context, BlockMatMulOp op)
      : b(context.b), weights(context, op), epilogue(context),
        input(context.getView(op.getInput())), shape(context.getLoopShape(op)),
        rows(multiply(ArrayRef(shape).drop_back())) {}

  Sizes getGrid() const {
    return {rows.ceilDiv(kRows), shape.back().ceilDiv(kChannels), kWarpThreads};
  }
  void emit(Index firstRow, Index firstChannel, Index lane);

private:
  /// Rows past the last repeat it.
  Indices locateRow(Index row) const {
    return delinearize(row.min(rows - 1),
                       b.indices(ArrayRef(shape).drop_back()));
  }
  Value locateBlock(Value row, Index block) const {
    return b.offset(row, block * (weights.block + 4));
  }
  Values addBlock(Index block, ValueRange sofar) const;

  CodeBuilder &b;
  PackedOperands weights;
  Epilogue epilogue;
  View input;
  Sizes shape;
  Size rows;

  PanelLanes channels = {};
  Index member;
  Value loadedRow;
  Values summedRows;
};

} // namespace

Values BlockTile::addBlock(Index block, ValueRange sofar) const {
  Type i32 = b.getI32Type();
  Values inputSums(4, b.constant(i32, 0)), ones(4, b.constant(i32, 0x01010101));
  std::array sums = {inputSums, inputSums};
  for (int64_t first = 0; first < weights.block; first += kGroup) {
    Values codes;
    for (int64_t byte : {0, 4})
      codes.push_back(b.load(
          b.offset(locateBlock(loadedRow, block), member * 8 + (first + byte)),
          i32));
    Value line = b.offset(
        weights.locateGroup(channels.panel,
                            block * (weights.block / kGroup) + first / kGroup),
        member * PackedLayout::kLineBytes + channels.first * 4);
    Value words = b.load(line, CodeBuilder::getVectorType(4, i32));
    for (int64_t tile : {0, 1}) {
      Values nibbles;
      for (int shift : {0, 4})
        for (int64_t channel : {2 * tile, 2 * tile + 1})
          nibbles.push_back(b.emit<arith::AndIOp>(
              b.emit<arith::ShRUIOp>(b.emit<vector::ExtractOp>(words, channel),
                                     b.constant(i32, shift)),
              b.constant(i32, 0x0F0F0F0F)));
      sums[tile] = multiplyAdd(b, nibbles, u8, codes, s8, sums[tile]);
    }
    inputSums = multiplyAdd(b, ones, u8, codes, s8, inputSums);
  }

  Floats scales = {b, weights.loadScales(channels, block)},
         zeros = {b, weights.loadZeros(channels, block)};
  auto toFloats = [&](Value integers) {
    return b.emit<arith::SIToFPOp>(scales.value.getType(), integers);
  };
  return llvm::map_to_vector(llvm::seq(2), [&](size_t row) {
    Value products = toFloats(toVector(
        b, {sums[0][row], sums[0][row + 2], sums[1][row], sums[1][row + 2]}));
    Floats steps = (-zeros).fma(toFloats(b.splat(inputSums[row], 4)), products);
    Value step =
        b.load(b.offset(locateBlock(summedRows[row], block), weights.block),
               b.getF32Type());
    return steps.fma(scales * b.splat(step, 4), sofar[row]).value;
  });
}

void BlockTile::emit(Index firstRow, Index firstChannel, Index lane) {
  constexpr int64_t kPanel = PackedLayout::kPanel;
  Index quad = lane / kQuadThreads, channel = firstChannel + quad * 4;
  member = lane % kQuadThreads;
  channels = {(channel / kPanel).min(weights.layout.countPanels() - 1),
              channel % kPanel, 4};
  loadedRow = input.locate(b, locateRow(firstRow + quad));
  Indices own = {firstRow + member * 2, firstRow + member * 2 + 1};
  for (Index row : own)
    summedRows.push_back(input.locate(b, locateRow(row)));

  Value zeros = b.constant(CodeBuilder::getVectorType(4, b.getF32Type()), 0);
  Values results =
      b.reduce(b.index(0).narrow(), weights.layout.inputs / weights.block, 1,
               {zeros, zeros}, [&](Index block, ValueRange sofar) {
                 return addBlock(block, sofar);
               });

  for (auto [row, values] : llvm::zip_equal(own, results)) {
    Indices at = locateRow(row);
    at.push_back(firstChannel);
    WarpRow result(at, shape.back(), {4, kChannels / 4}, quad);
    b.branch(row.isLess(rows), [&] {
      result.forEachPart(
          result.cut(firstChannel, kChannels,
                     (weights.layout.channels - 1) % kChannels + 1),
          values,
          [&](const Lanes &lanes, Value part) { epilogue.emit(lanes, part); });
    });
  }
}

TaskCounter codegen::emitBlockProducts(GpuKernel &context, BlockMatMulOp op) {
  context.function.blockThreads = kWarpThreads;
  BlockTile tile(context, op);
  TaskCounter countTasks = GpuKernel::giveEachAThread(tile.getGrid());
  context.forEachInShare(countTasks, context.b.indices(tile.getGrid()),
                         [&](const Indices &at) {
                           tile.emit(at[0] * kRows, at[1] * kChannels, at[2]);
                         });
  return countTasks;
}
