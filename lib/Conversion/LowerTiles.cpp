//===- LowerTiles.cpp - From qkit.dot_tiles to AMX ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "LowerTiles.h"

#include "Kernels/CodeBuilder.h"

#include "qkit/Schedule/Packing.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

/// A register has up to 16 rows of 64 bytes. The op's weights and sums have
/// rows as wide as two registers.
static constexpr int64_t kRowBytes = 64, kWideBytes = 2 * kRowBytes;
static constexpr int64_t kStepBytes = kTileSteps * kWideBytes;
/// The first of the four registers of sums, the two of inputs and of weights.
static constexpr int64_t kSums = 0, kInputs = 4, kWeights = 6, kRegisters = 8;

static void expandToLoops(CodeBuilder &b, DotTilesOp op) {
  VectorType sums = CodeBuilder::getVectorType(kWideBytes / 4, b.getI32Type());
  VectorType bytes = CodeBuilder::getVectorType(kWideBytes, b.getI8Type());
  auto rows = static_cast<int64_t>(op.getRows());
  auto steps = static_cast<int64_t>(op.getSteps());
  b.loop(0, 2 * rows, 1, [&](Index row) {
    Value strip = b.emit<arith::SelectOp>(row.isLess(rows), op.getFirst(),
                                          op.getSecond());
    Value pixel =
        b.offset(strip, row % rows * static_cast<int64_t>(op.getStride()));
    Values total = b.reduce(
        0, steps * kTileSteps, 1, b.constant(sums, 0),
        [&](Index quad, ValueRange sofar) -> Values {
          Index at = b.loadIndex(op.getOffsets(), quad / kTileSteps) +
                     quad % kTileSteps * 4;
          Value inputs = b.splat(b.load(b.offset(pixel, at), b.getI32Type()),
                                 sums.getNumElements());
          return {b.emit<DotOp>(
              sums, sofar[0], b.reinterpret(inputs, b.getI8Type()),
              b.load(b.offset(op.getWeights(), quad * kWideBytes), bytes))};
        });
    b.store(b.offset(op.getSums(), row * kWideBytes), total[0]);
  });
}

static void call(CodeBuilder &b, StringRef name, ValueRange operands) {
  LLVM::CallIntrinsicOp::create(b, b.getStringAttr("llvm.x86." + name),
                                operands);
}

/// Gives the registers their shapes, which also sets them to 0.
static void configure(CodeBuilder &b, int64_t rows) {
  constexpr int64_t kWidthsAt = 16, kRowsAt = 48;
  std::array<int8_t, 64> bytes = {/*palette=*/1};
  for (int64_t tile = 0; tile < kRegisters; ++tile) {
    bytes[kWidthsAt + 2 * tile] = kRowBytes;
    bytes[kRowsAt + tile] =
        static_cast<int8_t>(tile < kWeights ? rows : kTileSteps);
  }
  Value memory = b.allocateWords(bytes.size() / kPointerBytes);
  b.store(memory,
          arith::ConstantOp::create(
              b, DenseElementsAttr::get(
                     CodeBuilder::getVectorType(bytes.size(), b.getI8Type()),
                     ArrayRef<int8_t>(bytes))));
  call(b, "ldtilecfg", memory);
}

static void multiplyInRegisters(CodeBuilder &b, DotTilesOp op) {
  auto name = [&](int64_t tile) { return b.constant(b.getI8Type(), tile); };
  auto move = [&](StringRef how, int64_t tile, Value pointer, int64_t stride) {
    call(b, how, {name(tile), pointer, b.index(stride).value});
  };
  for (int64_t tile = kSums; tile < kInputs; ++tile)
    call(b, "tilezero", name(tile));

  b.loop(0, static_cast<int64_t>(op.getSteps()), 1, [&](Index step) {
    Index offset = b.loadIndex(op.getOffsets(), step);
    for (int64_t half : {0, 1})
      move("tileloadd64", kWeights + half,
           b.offset(op.getWeights(), step * kStepBytes + half * kRowBytes),
           kWideBytes);
    for (int64_t strip : {0, 1}) {
      move("tileloadd64", kInputs + strip,
           b.offset(strip ? op.getSecond() : op.getFirst(), offset),
           static_cast<int64_t>(op.getStride()));
      for (int64_t half : {0, 1})
        call(b, "tdpbusd",
             {name(kSums + 2 * strip + half), name(kInputs + strip),
              name(kWeights + half)});
    }
  });

  int64_t stripBytes = static_cast<int64_t>(op.getRows()) * kWideBytes;
  for (int64_t i = 0; i < kInputs - kSums; ++i)
    move("tilestored64", kSums + i,
         b.offset(op.getSums(), i / 2 * stripBytes + i % 2 * kRowBytes),
         kWideBytes);
}

void qkit::lowerDotTiles(Operation *root, const Target &target) {
  root->walk([&](func::FuncOp function) {
    SmallVector<DotTilesOp> ops;
    function.walk([&](DotTilesOp op) { ops.push_back(op); });
    for (DotTilesOp op : ops) {
      CodeBuilder b(op.getLoc(), op);
      if (!target.hasTiles) {
        expandToLoops(b, op);
      } else {
        // Configuring is slow, so a lone op has it done around all its loops.
        Operation *scope = ops.size() == 1
                               ? function.getBody().findAncestorOpInRegion(*op)
                               : op;
        b.setInsertionPoint(scope);
        configure(b, static_cast<int64_t>(op.getRows()));
        b.setInsertionPoint(op);
        multiplyInRegisters(b, op);
        b.setInsertionPointAfter(scope);
        call(b, "tilerelease", {});
      }
      op.erase();
    }
  });
}
