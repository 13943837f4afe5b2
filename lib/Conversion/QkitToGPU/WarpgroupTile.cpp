//===- WarpgroupTile.cpp - Four warps' part of a matrix product -----------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "MatrixTile.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

/// The pixels of one `wgmma`, of which each warp gets 16.
static constexpr int64_t kWgmmaPixels = 64;

namespace {
/// Multiplies with `wgmma`, which reads both operands from shared memory and
/// runs while its warps go on. It carries one structure for each 64 pixels.
class WarpgroupTile : public MatrixTile {
public:
  WarpgroupTile(const Schedule &schedule, const MmaLayout &layout,
                Index thread);

  Values start(Value firstSums) const override;
  Values multiply(Value slot, Value mask, ValueRange sums) const override;
  void await(int64_t pending) const override {
    NVVM::WgmmaWaitGroupSyncOp::create(b, pending);
  }
  Values finish(ValueRange sums, Value firstSums) const override;

private:
  Value describe(Value slot, Index firstRow, int64_t bytes) const;

  CodeBuilder &b;
  const MmaLayout &layout;
  Index firstPixel;
};
} // namespace

WarpgroupTile::WarpgroupTile(const Schedule &schedule, const MmaLayout &layout,
                             Index thread)
    : b(*thread.builder), layout(layout) {
  Index tile = b.index(0).narrow();
  if (layout.threads > layout.tileThreads)
    tile = makeUniform(thread / layout.tileThreads);
  firstPixel = tile / schedule.taskBlocks * schedule.pixels;
  firstChannel = tile % schedule.taskBlocks * layout.tileChannels;
  Index warp = thread % layout.tileThreads / MmaLayout::kWarpThreads;
  Index quad = thread % MmaLayout::kWarpThreads / MmaLayout::kQuadThreads;
  Index first = firstPixel + warp * MmaLayout::kMmaPixels + quad;
  for (int64_t pixel = 0; pixel < schedule.pixels; pixel += kWgmmaPixels)
    pixels.append({first + pixel, first + (pixel + 8)});
}

/// LLVM does not know that sums must be in place before a fence, and change
/// until a wait. Assembly with no instruction keeps it from moving them across.
static Value pin(CodeBuilder &b, ValueRange sums) {
  std::string constraints;
  for (size_t i = 0; i < sums.size(); ++i)
    constraints += "=r,";
  constraints +=
      llvm::formatv("{0:$[,]}", llvm::iterator_range(llvm::seq(sums.size())));
  return LLVM::InlineAsmOp::create(
             b, getWordsType(b, std::ssize(sums)), sums, "", constraints,
             /*has_side_effects=*/true, /*is_align_stack=*/false,
             LLVM::TailCallKind::None, nullptr, nullptr)
      .getRes();
}

Values WarpgroupTile::start(Value firstSums) const {
  Values sums = spreadFirstSums(b, firstSums), pinned;
  for (size_t i = 0; i < pixels.size(); i += 2)
    pinned.push_back(pin(b, sums));
  return pinned;
}

/// Returns the descriptor of the matrix that starts some `bytes` past a row. It
/// counts in chunks, and has the address in its low bits.
Value WarpgroupTile::describe(Value slot, Index firstRow, int64_t bytes) const {
  constexpr int kLeadingAt = 16, kStrideAt = 32, kSwizzleAt = 62;
  constexpr int64_t kUnit = MmaLayout::kChunkBytes;
  uint64_t swizzle = layout.rowBytes == 128 ? 1 : 2;
  uint64_t eightRows = 8 * layout.stageChunks;
  Index address = b.index(LLVM::PtrToIntOp::create(b, b.getI32Type(), slot));
  Index low = address / kUnit + firstRow * layout.stageChunks +
              (bytes / kUnit + (1 << kLeadingAt));
  return b.emit<arith::OrIOp>(
      b.emit<arith::ExtUIOp>(b.getI64Type(), low.value),
      b.index(
           static_cast<int64_t>(swizzle << kSwizzleAt | eightRows << kStrideAt))
          .value);
}

Values WarpgroupTile::multiply(Value slot, Value, ValueRange sums) const {
  using enum NVVM::WGMMATypes;
  auto shape = b.getAttr<NVVM::MMAShapeAttr>(kWgmmaPixels, layout.tileChannels,
                                             MmaLayout::kMmaBytes);
  Values next(sums);
  NVVM::WgmmaFenceAlignedOp::create(b);
  for (int64_t byte = 0; byte < layout.rowBytes; byte += MmaLayout::kMmaBytes) {
    Value weights = describe(slot, firstChannel,
                             layout.blockPixels * layout.rowBytes + byte);
    int64_t row = 0;
    for (Value &words : next) {
      Value inputs = describe(slot, firstPixel, row * layout.rowBytes + byte);
      words = NVVM::WgmmaMmaAsyncOp::create(
          b, words.getType(), words, inputs, weights, shape, u8, s8, s32,
          NVVM::WGMMAScaleOut::one, NVVM::WGMMAScaleIn::one,
          NVVM::WGMMAScaleIn::one, NVVM::MMALayout::row, NVVM::MMALayout::col,
          /*satfinite=*/nullptr);
      row += kWgmmaPixels;
    }
  }
  NVVM::WgmmaGroupSyncAlignedOp::create(b);
  return next;
}

Values WarpgroupTile::finish(ValueRange sums, Value) const {
  Values results;
  for (Value words : sums) {
    Values own = unpackWords(b, pin(b, unpackWords(b, words)));
    results.append({gatherPixel(b, own, 0), gatherPixel(b, own, 1)});
  }
  return results;
}

std::unique_ptr<MatrixTile> codegen::makeWarpgroupTile(const Schedule &schedule,
                                                       const MmaLayout &layout,
                                                       Index thread) {
  return std::make_unique<WarpgroupTile>(schedule, layout, thread);
}
