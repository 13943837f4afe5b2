//===- ThreadCopier.cpp - A thread's copies of pixels ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "ThreadCopier.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

static constexpr int64_t kChunkBytes = MmaLayout::kChunkBytes;

void codegen::forEachPass(Index member, int64_t members, int64_t count,
                          function_ref<void(int64_t)> body) {
  for (int64_t first = 0; first < count; first += members) {
    if (first + members <= count)
      body(first);
    else
      member.builder->branch(member.isLess(count - first),
                             [&] { body(first); });
  }
}

void codegen::startCopy(CodeBuilder &b, Value to, Value from, int64_t bytes) {
  // Only whole chunks can bypass the first cache.
  auto cache = bytes == kChunkBytes ? NVVM::LoadCacheModifierKind::CG
                                    : NVVM::LoadCacheModifierKind::CA;
  NVVM::CpAsyncOp::create(b, to, castTo(b, NVVM::NVVMMemorySpace::Global, from),
                          static_cast<uint32_t>(bytes), cache,
                          /*cpSize=*/Value());
}

ThreadCopier::ThreadCopier(const StageLoader::Product &product)
    : b(product.context.b), layout(product.layout), tasks(product.tasks),
      walk(product.context, product.op, product.layer.getRuns()),
      groupBytes(product.layer.groups > 1
                     ? product.layer.getRunLength() *
                           getElementSize(walk.corners.kind)
                     : 0),
      alignment(locateFirstWindow(product.context, product.op)
                    .getAlignment(kChunkBytes)),
      mergesPixels(tasks.hasEvenPixels(walk.corners)),
      isLinear(product.layer.getRuns() == 1 &&
               (layout.stages * layout.stageChunks - layout.chunks + 1) *
                       kChunkBytes <=
                   kOverreadBytes),
      isUniform(isLinear || layout.runChunks % layout.stageChunks == 0) {
  Sizes steps(ArrayRef(walk.corners.strides).drop_back());
  steps.append({groupBytes, walk.rows > 1 ? walk.rowStride : 0,
                walk.rowRuns > 1 ? walk.runStride : 0});
  for (const Size &step : steps)
    alignment = step.getAlignment(alignment);

  // An asynchronous copy has at least four bytes. Without, a load takes a
  // chunk.
  pieceBytes = alignment < 4 ? kChunkBytes : alignment;
  int64_t pieces = layout.rowBytes / pieceBytes;
  Index thread = product.context.function.thread.narrow();
  passRows = layout.threads / pieces;
  row = thread / pieces;
  byte = thread % pieces * pieceBytes;
  inChunk = thread % (kChunkBytes / pieceBytes) * pieceBytes;
}

Values ThreadCopier::locate(const ProductTasks::Task &task) const {
  Index offset = task.group.widen() * groupBytes + (isUniform ? byte : inChunk);
  Values windows;
  for (int64_t first = 0; first < layout.blockPixels; first += passRows) {
    Index pixel = tasks.clamp(task.firstPixel + row + first);
    View corners = walk.corners;
    corners.pointer = b.offset(corners.pointer, offset);
    windows.push_back(corners.locate(b, tasks.locate(pixel, mergesPixels)));
  }
  return windows;
}

/// Runs lie one after another, but for the gaps between them and their rows.
Index ThreadCopier::locateInWindow(Index stage) const {
  if (isLinear)
    return stage * layout.rowBytes;
  int64_t runBytes = layout.runChunks * kChunkBytes,
          runStride = walk.rowRuns > 1 ? walk.runStride : runBytes;
  int64_t bound =
      walk.rows * (walk.rowStride + walk.rowRuns * (runStride + runBytes));

  Index chunk = stage * layout.stageChunks;
  if (!isUniform)
    chunk = chunk + byte / kChunkBytes;
  if (layout.chunks < layout.stages * layout.stageChunks)
    chunk = chunk.min(layout.chunks - (isUniform ? layout.stageChunks : 1));
  auto count = [&](int64_t chunks) {
    return (chunk / chunks).widen().narrow(bound);
  };
  Index offset =
      count(1) * kChunkBytes + count(layout.runChunks) * (runStride - runBytes);
  if (walk.rows > 1)
    offset = offset + count(layout.runChunks * walk.rowRuns) *
                          (walk.rowStride - walk.rowRuns * runStride);
  return offset;
}

void ThreadCopier::copy(ValueRange windows, Index stage, Value slot) const {
  Index tap = locateInWindow(stage);
  forEachPass(row, passRows, layout.blockPixels, [&](int64_t first) {
    // The swizzle repeats after eight rows.
    Value to =
        b.offset(slot, layout.locateChunk(row + first % 8, byte / kChunkBytes) +
                           inChunk + first / 8 * 8 * layout.rowBytes);
    Value from = b.offset(windows[first / passRows], tap);
    if (alignment >= 4)
      return startCopy(b, to, from, pieceBytes);
    LLVM::StoreOp::create(
        b, b.load(from, CodeBuilder::getVectorType(4, b.getI32Type())), to,
        kChunkBytes);
  });
}
