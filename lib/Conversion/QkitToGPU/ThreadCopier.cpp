//===- ThreadCopier.cpp - Gathering pixels with cp.async ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "ThreadCopier.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;
using NVVM::NVVMMemorySpace;

static constexpr int64_t kChunkBytes = MmaLayout::kChunkBytes;

void RowShare::forEachPass(int64_t rows,
                           function_ref<void(int64_t)> body) const {
  if (rows < passRows)
    return row.builder->branch(row.isLess(rows), [&] { body(0); });
  for (int64_t first = 0; first < rows; first += passRows)
    body(first);
}

void codegen::copyChunk(CodeBuilder &b, Value to, Value from,
                        int64_t alignment) {
  // An asynchronous copy has at least four bytes.
  if (alignment < 4)
    return b.store(to,
                   b.load(from, CodeBuilder::getVectorType(4, b.getI32Type())));

  from = castTo(b, NVVMMemorySpace::Global, from);
  // Only whole chunks can bypass the first cache.
  auto cache = alignment == kChunkBytes ? NVVM::LoadCacheModifierKind::CG
                                        : NVVM::LoadCacheModifierKind::CA;
  for (int64_t byte = 0; byte < kChunkBytes; byte += alignment)
    NVVM::CpAsyncOp::create(b, b.offset(to, byte), b.offset(from, byte),
                            static_cast<uint32_t>(alignment), cache,
                            /*cpSize=*/Value());
}

ThreadCopier::ThreadCopier(const StageLoader::Product &product)
    : b(product.context.b), layout(product.layout), tasks(product.tasks),
      share(layout, product.context.function.thread.narrow()),
      walk(product.context, product.op, product.layer.getRuns()),
      alignment(locateFirstWindow(product.context, product.op)
                    .getAlignment(kChunkBytes)) {
  GpuKernel &context = product.context;
  LayerOp op = product.op;
  const Layer &layer = product.layer;
  Sizes input = getWorkspaceShape(op.getInput(), context.sizes, {});
  groupBytes = layer.groups > 1 ? input.back().getStatic() / layer.groups : 0;
  Size most = KernelSizes::withBatch(input.front(), context.chunk) *
              walk.corners.strides.front();
  inputBytes = most.isStatic() ? most.getStatic() : INT64_MAX;
  Sizes steps(ArrayRef(walk.corners.strides).drop_back());
  steps.append({groupBytes, walk.rows > 1 ? walk.rowStride : 0,
                walk.rowRuns > 1 ? walk.runStride : 0});
  for (const Size &step : steps)
    alignment = step.getAlignment(alignment);
}

Values ThreadCopier::locate(const ProductTasks::Task &task) const {
  Values windows;
  for (int64_t first = 0; first < layout.blockPixels; first += share.passRows) {
    Index offset = fit(task.group) * groupBytes;
    for (auto [coordinate, stride] :
         llvm::zip_first(tasks.locate(task.firstPixel + share.row + first),
                         walk.corners.strides))
      offset = offset + fit(coordinate) * stride;
    windows.push_back(fit(offset).value);
  }
  return windows;
}

Index ThreadCopier::locateInWindow(Index chunk) const {
  Indices at = delinearize(
      chunk.min(layout.chunks - 1),
      {b.index(walk.rows), b.index(walk.rowRuns), b.index(layout.runChunks)});
  Shape strides = {walk.rows > 1 ? walk.rowStride : 0, walk.runStride,
                   kChunkBytes};
  Index offset = b.index(0);
  for (auto [coordinate, stride] : llvm::zip_equal(at, strides))
    offset = offset + fit(coordinate) * stride;
  return offset;
}

void ThreadCopier::copy(ValueRange windows, Index stage, Value slot) const {
  Value tap =
      b.offset(walk.corners.pointer,
               locateInWindow(stage * layout.stageChunks + share.chunk));
  share.forEachPass(layout.blockPixels, [&](int64_t first) {
    // The swizzle repeats after eight rows.
    Value to =
        b.offset(slot, layout.locateChunk(share.row + first % 8, share.chunk));
    copyChunk(b, b.offset(to, first / 8 * 8 * layout.rowBytes),
              b.offset(tap, windows[first / share.passRows]), alignment);
  });
}
