//===- WarpTile.cpp - One warp's part of a matrix product -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "MatrixTile.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

/// The registers of a thread's sums for one `mma`, and of one `ldmatrix`.
static constexpr int64_t kFragment = 4;
/// The chunks of depth that one `mma` takes.
static constexpr int64_t kMmaChunks =
    MmaLayout::kMmaBytes / MmaLayout::kChunkBytes;

namespace {
/// Loads both operands with `ldmatrix`, and multiplies them with `mma`.
///
/// Bits have only `a and w` counted, so one more vector of weights, all ones,
/// counts `a` itself. The bits that differ are `a + w - 2 * (a and w)`.
class WarpTile : public MatrixTile {
public:
  WarpTile(const Schedule &schedule, const MmaLayout &layout, Index thread);

  Values start(Value firstSums) const override;
  Values multiply(Value slot, Value mask, ValueRange sums) const override;
  Values finish(ValueRange sums, Value firstSums) const override;

private:
  Values loadMatrices(Value slot, Index row, Index chunk) const;
  Values multiplyAdd(ValueRange inputs, ValueRange weights,
                     ValueRange sums) const;

  CodeBuilder &b;
  const MmaLayout &layout;
  bool isBinary;
  /// The instructions each way. `columns` includes the one that counts inputs.
  int64_t rows, vectors, columns;
  Index lane, firstPixel;
};
} // namespace

WarpTile::WarpTile(const Schedule &schedule, const MmaLayout &layout,
                   Index thread)
    : b(*thread.builder), layout(layout),
      isBinary(schedule.algorithm == Algorithm::BitMma),
      rows(schedule.pixels / MmaLayout::kMmaPixels), vectors(schedule.vectors),
      columns(vectors + isBinary), lane(thread % MmaLayout::kWarpThreads) {
  Index warp = thread / MmaLayout::kWarpThreads;
  firstPixel = warp / schedule.taskBlocks * schedule.pixels;
  firstChannel = warp % schedule.taskBlocks * layout.tileChannels;
  for (int64_t pixel = 0; pixel < schedule.pixels; pixel += 8)
    pixels.push_back(firstPixel + lane / MmaLayout::kQuadThreads + pixel);
}

Values WarpTile::start(Value firstSums) const {
  if (isBinary)
    return Values(rows * columns * kFragment, b.constant(b.getI32Type(), 0));
  Values sums;
  for (int64_t row = 0; row < rows; ++row)
    sums.append(spreadFirstSums(b, firstSums));
  return sums;
}

/// Lanes `8m` to `8m + 7` name the eight chunks of matrix `m`. Each quad then
/// gets one chunk of each matrix.
Values WarpTile::loadMatrices(Value slot, Index row, Index chunk) const {
  Value address = b.offset(slot, layout.locateChunk(row, chunk));
  return unpackWords(
      b, NVVM::LdMatrixOp::create(b, getWordsType(b, kFragment), address,
                                  kFragment, NVVM::MMALayout::row,
                                  b.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8),
                                  NVVM::LdStMatrixEltType::B16));
}

Values WarpTile::multiplyAdd(ValueRange inputs, ValueRange weights,
                             ValueRange sums) const {
  using enum NVVM::MMATypes;
  int64_t depth = MmaLayout::kMmaBytes * (isBinary ? 8 : 1);
  std::optional<NVVM::MMAB1Op> bitOp;
  std::optional<NVVM::MMAIntOverflow> overflow;
  if (isBinary)
    bitOp = NVVM::MMAB1Op::and_popc;
  else
    overflow = NVVM::MMAIntOverflow::wrapped;
  return unpackWords(
      b, NVVM::MmaOp::create(
             b, getWordsType(b, kFragment), inputs, weights, sums,
             {MmaLayout::kMmaPixels, MmaLayout::kMmaChannels, depth}, bitOp,
             overflow, isBinary ? std::array{b1, b1} : std::array{u8, s8},
             std::array{NVVM::MMALayout::row, NVVM::MMALayout::col}));
}

Values WarpTile::multiply(Value slot, Value mask, ValueRange sums) const {
  Values next(sums);
  for (int64_t chunk = 0; chunk < layout.stageChunks; chunk += kMmaChunks) {
    // Both chunks of one vector, and then those of the next.
    Values weights;
    for (int64_t row = 0; row < layout.tileChannels; row += 16)
      weights.append(loadMatrices(
          b.offset(slot, (layout.blockPixels + row) * layout.rowBytes),
          firstChannel + lane % 8 + lane / 16 * 8, lane / 8 % 2 + chunk));
    for (int64_t i = 0; isBinary && i < kMmaChunks; ++i)
      weights.push_back(b.load(
          b.offset(mask, lane % 4 * 4 + (chunk + i) * MmaLayout::kChunkBytes),
          b.getI32Type()));

    Value *fragment = next.data();
    for (int64_t row = 0; row < rows * MmaLayout::kMmaPixels; row += 16) {
      // The first chunk of all 16 pixels, and then their second.
      Values inputs = loadMatrices(b.offset(slot, row * layout.rowBytes),
                                   firstPixel + lane % 16, lane / 16 + chunk);
      for (int64_t column = 0; column < columns;
           ++column, fragment += kFragment)
        llvm::copy(multiplyAdd(
                       inputs,
                       ArrayRef(weights).slice(column * kMmaChunks, kMmaChunks),
                       ArrayRef(fragment, kFragment)),
                   fragment);
    }
  }
  return next;
}

Values WarpTile::finish(ValueRange sums, Value firstSums) const {
  Values results;
  for (int64_t pixel = 0; pixel < 2 * rows; ++pixel) {
    ValueRange row = sums.drop_front(pixel / 2 * columns * kFragment);
    Value own = gatherPixel(b, row.take_front(vectors * kFragment), pixel % 2);
    if (isBinary) {
      Value inputs = b.splatLike(row[vectors * kFragment + pixel % 2 * 2], own);
      Value both = b.emit<arith::AddIOp>(inputs, firstSums);
      own = b.emit<arith::SubIOp>(both, b.emit<arith::AddIOp>(own, own));
    }
    results.push_back(own);
  }
  return results;
}

std::unique_ptr<MatrixTile> codegen::makeWarpTile(const Schedule &schedule,
                                                  const MmaLayout &layout,
                                                  Index thread) {
  return std::make_unique<WarpTile>(schedule, layout, thread);
}
