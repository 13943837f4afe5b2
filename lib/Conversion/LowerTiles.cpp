//===- LowerTiles.cpp - From the ops on matrix registers to AMX -----------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "LowerTiles.h"

#include "Kernels/CodeBuilder.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

/// A register has up to 16 rows of 64 bytes.
static constexpr int64_t kMostRows = 16, kRowBytes = 64, kRegisters = 8;

/// Returns the rows of a register, and the bytes of each.
static std::pair<int64_t, int64_t> getTileShape(WithTilesOp scope,
                                                int64_t tile) {
  int64_t rows = scope.getRows(), quads = scope.getQuads();
  if (tile >= kWeightTiles)
    return {quads, kRowBytes};
  return {rows, tile >= kInputTiles ? 4 * quads : kRowBytes};
}

/// Returns the registers of the sums, the inputs and the weights.
static std::array<int64_t, 3> getTiles(DotTilesOp op) {
  int64_t strip = op.getStrip(), half = op.getHalf();
  return {2 * strip + half, kInputTiles + strip, kWeightTiles + half};
}

namespace {
/// Keeps the registers on the stack.
class PortableTiles {
public:
  PortableTiles(CodeBuilder &b, WithTilesOp scope)
      : b(b), scope(scope), memory(b.allocateWords(kRegisters * kMostRows *
                                                   kRowBytes / kPointerBytes)) {
  }

  void lower(LoadTileOp op) {
    forEachRow(op.getTile(), [&](Index row, Value own, Type type) {
      b.store(own, op.getPointer()
                       ? b.load(b.offset(op.getPointer(),
                                         row * op.getStrideAttr().getInt()),
                                type)
                       : b.constant(type, 0));
    });
  }
  void lower(StoreTileOp op) {
    forEachRow(op.getTile(), [&](Index row, Value own, Type type) {
      b.store(b.offset(op.getPointer(), row * op.getStrideAttr().getInt()),
              b.load(own, type));
    });
  }
  void lower(DotTilesOp op);
  void finish() {}

private:
  Value locate(int64_t tile, Index row) {
    return b.offset(memory, (row + tile * kMostRows) * kRowBytes);
  }
  void forEachRow(int64_t tile, function_ref<void(Index, Value, Type)> body) {
    auto [rows, bytes] = getTileShape(scope, tile);
    b.loop(0, rows, 1, [&](Index row) {
      body(row, locate(tile, row),
           CodeBuilder::getVectorType(bytes, b.getI8Type()));
    });
  }

  CodeBuilder &b;
  WithTilesOp scope;
  Value memory;
};

class AmxTiles {
public:
  AmxTiles(CodeBuilder &b, WithTilesOp scope);

  void lower(LoadTileOp op) {
    if (!op.getPointer())
      return call("tilezero", name(op.getTile()));
    call(op.getOnce() ? "tileloaddt164" : "tileloadd64",
         {name(op.getTile()), op.getPointer(),
          b.index(op.getStrideAttr().getInt()).value});
  }
  void lower(StoreTileOp op) {
    call("tilestored64", {name(op.getTile()), op.getPointer(),
                          b.index(op.getStrideAttr().getInt()).value});
  }
  void lower(DotTilesOp op) {
    auto [sums, inputs, weights] = getTiles(op);
    call("tdpbusd", {name(sums), name(inputs), name(weights)});
  }
  /// While the registers are in use, Linux saves them at every switch.
  void finish() { call("tilerelease", {}); }

private:
  Value name(int64_t tile) { return b.constant(b.getI8Type(), tile); }
  void call(StringRef intrinsic, ValueRange operands) {
    LLVM::CallIntrinsicOp::create(b, b.getStringAttr("llvm.x86." + intrinsic),
                                  operands);
  }

  CodeBuilder &b;
};
} // namespace

void PortableTiles::lower(DotTilesOp op) {
  auto [sums, inputs, weights] = getTiles(op);
  VectorType words = CodeBuilder::getVectorType(kRowBytes / 4, b.getI32Type());
  forEachRow(sums, [&](Index row, Value own, Type bytes) {
    Values total = b.reduce(
        0, int64_t{scope.getQuads()}, 1, b.load(own, words),
        [&](Index quad, ValueRange sofar) -> Values {
          Value four =
              b.load(b.offset(locate(inputs, row), quad * 4), b.getI32Type());
          return {b.emit<DotOp>(
              words, sofar[0],
              b.reinterpret(b.splatLike(four, sofar[0]), b.getI8Type()),
              b.load(locate(weights, quad), bytes))};
        });
    b.store(own, total[0]);
  });
}

AmxTiles::AmxTiles(CodeBuilder &b, WithTilesOp scope) : b(b) {
  constexpr int64_t kWidthsAt = 16, kRowsAt = 48;
  std::array<int8_t, 64> bytes = {/*palette=*/1};
  for (int64_t tile = 0; tile < kRegisters; ++tile) {
    auto [rows, width] = getTileShape(scope, tile);
    bytes[kWidthsAt + 2 * tile] = static_cast<int8_t>(width);
    bytes[kRowsAt + tile] = static_cast<int8_t>(rows);
  }
  Value memory = b.allocateWords(bytes.size() / kPointerBytes);
  b.store(memory,
          arith::ConstantOp::create(
              b, DenseElementsAttr::get(
                     CodeBuilder::getVectorType(bytes.size(), b.getI8Type()),
                     ArrayRef<int8_t>(bytes))));
  call("ldtilecfg", memory);
}

template <typename Tiles>
static void lowerScope(WithTilesOp scope) {
  CodeBuilder b(scope.getLoc(), scope);
  Tiles tiles(b, scope);
  scope.walk([&](Operation *nested) {
    llvm::TypeSwitch<Operation *>(nested)
        .Case<LoadTileOp, StoreTileOp, DotTilesOp>([&](auto op) {
          b.setInsertionPoint(op);
          tiles.lower(op);
          op.erase();
        });
  });
  scope->getBlock()->getOperations().splice(scope->getIterator(),
                                            scope.getBody()->getOperations());
  b.setInsertionPoint(scope);
  tiles.finish();
  scope.erase();
}

void qkit::lowerTiles(Operation *root, const Target &target) {
  root->walk(target.hasTiles ? lowerScope<AmxTiles>
                             : lowerScope<PortableTiles>);
}
