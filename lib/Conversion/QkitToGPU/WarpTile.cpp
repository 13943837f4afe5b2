//===- WarpTile.cpp - One warp's part of a matrix product -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "WarpTile.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

/// The registers of a thread's sums for one `mma`, and of one `ldmatrix`.
static constexpr int64_t kFragment = 4;
/// The chunks of depth that one `mma` takes.
static constexpr int64_t kMmaChunks = 2;

static Type getFragmentType(CodeBuilder &b) {
  return LLVM::LLVMStructType::getLiteral(
      b.getContext(), SmallVector<Type>(kFragment, b.getI32Type()));
}

static Values unpack(CodeBuilder &b, Value fragment) {
  return llvm::map_to_vector(llvm::seq(kFragment), [&](int64_t i) -> Value {
    return LLVM::ExtractValueOp::create(b, fragment, i);
  });
}

WarpTile::WarpTile(const Schedule &schedule, Index lane, Index firstPixel,
                   Index firstChannel)
    : b(*lane.builder), isBinary(schedule.algorithm == Algorithm::BitMma),
      rows(schedule.pixels / MmaLayout::kMmaPixels), vectors(schedule.vectors),
      columns(vectors + isBinary), lane(lane), firstPixel(firstPixel),
      firstChannel(firstChannel) {}

Values WarpTile::getZeros() const {
  return Values(rows * columns * kFragment, b.constant(b.getI32Type(), 0));
}

/// Lanes `8m` to `8m + 7` name the eight chunks of matrix `m`. Each quad then
/// gets one chunk of each matrix.
Values WarpTile::loadMatrices(Value stage, Index row, Index chunk) const {
  Value address = b.offset(stage, MmaLayout::locateChunk(row, chunk));
  return unpack(
      b, NVVM::LdMatrixOp::create(b, getFragmentType(b), address, kFragment,
                                  NVVM::MMALayout::row,
                                  b.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8),
                                  NVVM::LdStMatrixEltType::B16));
}

Values WarpTile::multiplyAdd(ValueRange inputs, ValueRange weights,
                             ValueRange sums) const {
  using enum NVVM::MMATypes;
  int64_t depth = kMmaChunks * MmaLayout::kChunkBytes * (isBinary ? 8 : 1);
  std::optional<NVVM::MMAB1Op> bitOp;
  std::optional<NVVM::MMAIntOverflow> overflow;
  if (isBinary)
    bitOp = NVVM::MMAB1Op::and_popc;
  else
    overflow = NVVM::MMAIntOverflow::wrapped;
  return unpack(b, NVVM::MmaOp::create(
                       b, getFragmentType(b), inputs, weights, sums,
                       {MmaLayout::kMmaPixels, MmaLayout::kMmaChannels, depth},
                       bitOp, overflow,
                       isBinary ? std::array{b1, b1} : std::array{u8, s8},
                       std::array{NVVM::MMALayout::row, NVVM::MMALayout::col}));
}

Values WarpTile::multiply(Value stage, Value mask, ValueRange sums) const {
  Values next(sums);
  for (int64_t chunk = 0; chunk < MmaLayout::kStageChunks;
       chunk += kMmaChunks) {
    // Both chunks of one vector, and then those of the next.
    Values weights;
    for (int64_t row = 0; row < vectors * MmaLayout::kMmaChannels; row += 16)
      weights.append(loadMatrices(b.offset(stage, row * MmaLayout::kRowBytes),
                                  firstChannel + lane % 8 + lane / 16 * 8,
                                  lane / 8 % 2 + chunk));
    for (int64_t i = 0; isBinary && i < kMmaChunks; ++i)
      weights.push_back(b.load(
          b.offset(mask, lane % 4 * 4 + (chunk + i) * MmaLayout::kChunkBytes),
          b.getI32Type()));

    Value *fragment = next.data();
    for (int64_t row = 0; row < rows * MmaLayout::kMmaPixels; row += 16) {
      // The first chunk of all 16 pixels, and then their second.
      Values inputs = loadMatrices(b.offset(stage, row * MmaLayout::kRowBytes),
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

Value WarpTile::getSums(ValueRange sums, int64_t pixel) const {
  auto getPair = [&](int64_t column) {
    return sums.slice(
        (pixel / 2 * columns + column) * kFragment + pixel % 2 * 2, 2);
  };
  Values elements;
  for (int64_t column = 0; column < vectors; ++column)
    llvm::append_range(elements, getPair(column));
  Value own = b.emit<vector::FromElementsOp>(
      CodeBuilder::getVectorType(countChannels(), b.getI32Type()), elements);
  if (!isBinary)
    return own;
  Value inputs = b.splatLike(getPair(vectors).front(), own);
  return b.emit<arith::SubIOp>(inputs, b.emit<arith::AddIOp>(own, own));
}
