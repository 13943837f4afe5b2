//===- StageLoader.cpp - Copying operands into shared memory --------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "StageLoader.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;
using NVVM::NVVMMemorySpace;

static constexpr int64_t kChunkBytes = MmaLayout::kChunkBytes;

StageLoader::StageLoader(GpuKernel &context, LayerOp op, const Layer &layer,
                         const MmaLayout &layout, const ProductTasks &tasks,
                         Value weights, std::optional<View> residual)
    : context(context), b(context.b), layout(layout), tasks(tasks),
      weights(weights),
      ring(context.function.getSharedMemory(layout.getSharedBytes())),
      residual(std::move(residual)), usesCopyEngine(context.target.isHopper),
      thread(context.function.thread.narrow()), share(layout, thread) {
  if (layout.hasWarpgroups())
    pixels = copyByEngine(context, op, layer, layout, tasks);
  if (!pixels)
    pixels = copyByThreads(context, op, layer, layout, tasks);
}

Index StageLoader::getTask(const Position &at) const {
  return at.task +
         at.offset / layout.splitStages * context.function.getBlocks().narrow();
}

Value StageLoader::getSlot(Index turn) const {
  return b.offset(ring, turn % layout.slots * layout.getSlotBytes());
}

Value StageLoader::getBarrier(Index turn) const {
  return b.offset(ring, turn % layout.slots * MmaLayout::kBarrierBytes +
                            layout.slots * layout.getSlotBytes());
}

void StageLoader::copyWeights(Index block, Index stage, Index turn) const {
  int64_t bytes = layout.blockChannels * layout.rowBytes;
  Value to = b.offset(getSlot(turn), layout.blockPixels * layout.rowBytes);
  Value from = b.offset(weights, block.widen() * layout.getPanelBytes() +
                                     stage.widen() * bytes);
  if (!usesCopyEngine)
    return share.forEachPass(layout.blockChannels, [&](int64_t first) {
      auto advance = [&](Value pointer) {
        return b.offset(b.offset(pointer, thread * kChunkBytes),
                        first * layout.rowBytes);
      };
      copyChunk(b, advance(to), advance(from), kChunkBytes);
    });

  b.branch(thread.equals(0), [&] {
    Value size = b.constant(b.getI32Type(), bytes), barrier = getBarrier(turn);
    Value expected = pixels->usesCopyEngine
                         ? b.constant(b.getI32Type(), layout.getSlotBytes())
                         : size;
    NVVM::MBarrierArriveExpectTxOp::create(b, TypeRange(),
                                           ValueRange{barrier, expected});
    NVVM::CpAsyncBulkGlobalToSharedClusterOp::create(
        b, castTo(b, NVVMMemorySpace::SharedCluster, to),
        castTo(b, NVVMMemorySpace::Global, from), barrier, size,
        /*multicastMask=*/Value(), /*l2CacheHint=*/Value());
  });
}

/// Has the second cache fetch a residual that is too large to be there still.
/// LLVM knows the instruction only from sm_90 on.
void StageLoader::prefetchResidual(const ProductTasks::Task &task) const {
  constexpr int64_t kSectorBytes = 32, kCachedBytes = 4 << 20;
  if (!residual || !context.target.isHopper)
    return;
  int64_t bytes = layout.blockChannels * getElementSize(residual->kind);
  auto fetchRow = [&](int64_t first) {
    Indices at = tasks.locate(task.firstPixel + share.row + first);
    at.push_back(task.group * layout.groupChannels + task.inGroup);
    Value pixel =
        b.offset(residual->locate(b, at), share.chunk * kSectorBytes % bytes);
    for (int64_t byte = 0; byte < bytes;
         byte += layout.stageChunks * kSectorBytes)
      NVVM::PrefetchOp::create(
          b,
          b.getAttr<NVVM::PrefetchCacheLevelAttr>(NVVM::PrefetchCacheLevel::L2),
          /*evictPriority=*/nullptr,
          castTo(b, NVVMMemorySpace::Global, b.offset(pixel, byte)),
          /*predicate=*/Value(), /*tensormap=*/UnitAttr(),
          /*uniform=*/UnitAttr(),
          /*in_param_space=*/UnitAttr());
  };
  b.branch(b.index(kCachedBytes)
               .isLess(multiply(context.getLoopShape(context.kernel))),
           [&] { share.forEachPass(layout.blockPixels, fetchRow); });
}

/// The cursor is the task's location, its block and its first stage.
Values StageLoader::load(const Position &at, ValueRange cursor,
                         bool withWeights) const {
  Index number = getTask(at), step = at.offset % layout.splitStages;
  auto keep = [&] { return Values(cursor); };
  auto enterTask = [&] {
    ProductTasks::Task task = tasks.get(number);
    prefetchResidual(task);
    Values own = pixels->locate(task);
    own.append({task.block.narrow().value,
                (task.split * layout.splitStages).narrow().value});
    return own;
  };
  auto copy = [&] {
    Values own = b.choose(step.equals(0), cursor.getTypes(), enterTask, keep);
    Index stage = step;
    if (layout.stages > layout.splitStages)
      stage = stage + own.back();
    auto copyPixels = [&] {
      pixels->copy(ArrayRef(own).drop_back(2), stage, getSlot(at.turn),
                   getBarrier(at.turn));
    };
    if (withWeights)
      copyWeights(b.index(own.end()[-2]), stage, at.turn);
    if (pixels->usesCopyEngine)
      b.branch(thread.equals(0), copyPixels);
    else
      copyPixels();
    return own;
  };
  Values next =
      b.choose(number.isLess(tasks.count), cursor.getTypes(), copy, keep);
  // Past the end, an empty group keeps the count of those in flight.
  if (!pixels->usesCopyEngine)
    NVVM::CpAsyncCommitGroupOp::create(b);
  return next;
}

Values StageLoader::start() const {
  Index first = context.function.block.narrow(), zero = b.index(0).narrow();
  // The weights need not wait for the kernel before this one.
  if (usesCopyEngine) {
    b.branch(thread.equals(0), [&] {
      b.loop(zero, layout.slots, 1, [&](Index turn) {
        NVVM::MBarrierInitOp::create(b, getBarrier(turn),
                                     b.constant(b.getI32Type(), 1),
                                     /*predicate=*/Value());
      });
      NVVM::FenceMbarrierInitOp::create(b);
      b.loop(zero, layout.ahead, 1, [&](Index offset) {
        Index number = getTask({first, offset, offset});
        b.branch(number.isLess(tasks.count), [&] {
          ProductTasks::Task task = tasks.get(number);
          copyWeights(task.block,
                      task.split * layout.splitStages +
                          offset % layout.splitStages,
                      offset);
        });
      });
    });
    context.function.synchronize();
  }
  context.awaitInputs();

  Values cursor = pixels->getPlaceholders();
  cursor.append(2, zero.value);
  return b.reduce(zero, layout.ahead, 1, cursor,
                  [&](Index offset, ValueRange sofar) {
                    return load({first, offset, offset}, sofar,
                                /*withWeights=*/!usesCopyEngine);
                  });
}

Value StageLoader::await(Index turn) const {
  if (!pixels->usesCopyEngine)
    NVVM::CpAsyncWaitGroupOp::create(b, layout.ahead - 1);
  // `wgmma` reads shared memory by another path than copies write it.
  if (!pixels->usesCopyEngine && layout.hasWarpgroups())
    NVVM::FenceProxyOp::create(
        b, NVVM::ProxyKind::async_shared,
        b.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
  if (usesCopyEngine) {
    constexpr int64_t kPatienceNanoseconds = 10'000'000;
    NVVM::MBarrierTryWaitParityOp::create(
        b, getBarrier(turn), (turn / layout.slots).value,
        b.constant(b.getI32Type(), kPatienceNanoseconds));
  }
  context.function.synchronize();
  return getSlot(turn);
}
