//===- StageLoader.cpp - Copying operands into shared memory --------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "StageLoader.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

#include <numeric>

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

static constexpr int64_t kChunkBytes = MmaLayout::kChunkBytes;
static constexpr int64_t kStageChunks = MmaLayout::kStageChunks;

StageLoader::StageLoader(GpuKernel &context, LayerOp op, const Layer &layer,
                         const MmaLayout &layout, Index firstPixel, Index group,
                         Value panel)
    : b(context.b), layout(layout), thread(context.function.thread),
      panel(panel), passRows(layout.threads / kStageChunks),
      walk(context, op, layer) {
  // Every stride of the input is a multiple of one group's channels.
  int64_t groupBytes =
      getWorkspaceShape(op.getInput(), context.chunk, {}).back() / layer.groups;
  inputAlignment = std::gcd(groupBytes, kChunkBytes);

  Shape shape = context.getLoopShape(op->getResult(0));
  Indices extents =
      KernelContext::getExtents(ArrayRef(shape).drop_back(), context.batch);
  // Rows past the last pixel repeat it, and their sums are dropped.
  Index lastPixel = b.multiply(extents) - 1;
  for (int64_t row = 0; row < layout.blockPixels; row += passRows) {
    Index pixel = (firstPixel + thread / kStageChunks + row).min(lastPixel);
    windows.push_back(
        b.offset(walk.corners.locate(b, delinearize(pixel, extents)),
                 group * groupBytes));
  }
}

Index StageLoader::locateInWindow(Index chunk) const {
  Indices at = delinearize(
      chunk.min(layout.chunks - 1),
      {b.index(walk.rows), b.index(walk.rowRuns), b.index(layout.runChunks)});
  return at[0] * walk.rowStride + at[1] * walk.runStride + at[2] * kChunkBytes;
}

/// Calls `body` with the first row of each pass in which this thread has one.
void StageLoader::forEachRow(int64_t rows,
                             function_ref<void(int64_t)> body) const {
  if (rows < passRows)
    return b.branch(thread.isLess(rows * kStageChunks), [&] { body(0); });
  for (int64_t row = 0; row < rows; row += passRows)
    body(row);
}

void StageLoader::copyChunk(Value to, Value from, int64_t alignment) const {
  // An asynchronous copy has at least four bytes. So a first layer, with its
  // three channels, goes through registers.
  if (alignment < 4)
    return b.store(to,
                   b.load(from, CodeBuilder::getVectorType(4, b.getI32Type())));

  from = LLVM::AddrSpaceCastOp::create(
      b,
      b.getType<LLVM::LLVMPointerType>(
          static_cast<unsigned>(NVVM::NVVMMemorySpace::Global)),
      from);
  // Only whole chunks can bypass the first cache.
  auto cache = alignment == kChunkBytes ? NVVM::LoadCacheModifierKind::CG
                                        : NVVM::LoadCacheModifierKind::CA;
  for (int64_t byte = 0; byte < kChunkBytes; byte += alignment)
    NVVM::CpAsyncOp::create(b, b.offset(to, byte), b.offset(from, byte),
                            static_cast<uint32_t>(alignment), cache,
                            /*cpSize=*/Value());
}

void StageLoader::load(Index stage, Value slot) const {
  constexpr int64_t kRowBytes = MmaLayout::kRowBytes;
  // A pass has a multiple of eight rows, so all passes swizzle alike.
  Index chunk = thread % kStageChunks;
  Value pixels =
      b.offset(slot, MmaLayout::locateChunk(thread / kStageChunks, chunk));
  Index tap = locateInWindow(stage * kStageChunks + chunk);
  forEachRow(layout.blockPixels, [&](int64_t row) {
    copyChunk(b.offset(pixels, row * kRowBytes),
              b.offset(windows[row / passRows], tap), inputAlignment);
  });

  Value channels =
      b.offset(slot, thread * kChunkBytes + layout.blockPixels * kRowBytes);
  Value weights = b.offset(panel, stage * (layout.blockChannels * kRowBytes) +
                                      thread * kChunkBytes);
  forEachRow(layout.blockChannels, [&](int64_t row) {
    copyChunk(b.offset(channels, row * kRowBytes),
              b.offset(weights, row * kRowBytes), kChunkBytes);
  });
}
