//===- LoadInLockstep.cpp - All threads copy and multiply -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "ThreadCopier.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

static constexpr int64_t kChunkBytes = MmaLayout::kChunkBytes;

namespace {
/// Emits:
///
///     start the copies of the first few stages
///     for each task
///       for each stage
///         wait for it, and for all warps to be done with an earlier one
///         start to multiply
///         start the copies of a later stage, into that one's slot
///
/// On Hopper, one thread has the copy engine fetch a stage's weights.
///
/// The state is a cursor and then the ring's turn. The cursor has the location,
/// the block and the first stage of the task that is being copied.
class LockstepLoader : public StageLoader {
public:
  explicit LockstepLoader(const Product &product)
      : StageLoader(product), masks(product.masks),
        usesCopyEngine(context.target.isHopper), share(layout, thread),
        pixels(product) {}

  void run(function_ref<void(ValueRange)> emitTasks) const override;
  Values multiply(Index number, Values &state, ValueRange sums) const override;

private:
  /// A stage of the stream: `offset` past the first of a task, which may reach
  /// into the block's later tasks. `turn` counts the ring's slots twice over.
  struct Position {
    Index task, offset, turn;
  };

  Index getTask(const Position &at) const {
    return at.task + at.offset / layout.splitStages *
                         context.function.getBlocks().narrow();
  }
  void copyWeights(Index block, Index stage, Index slot) const;
  void prefetchResidual(const ProductTasks::Task &task) const;
  Values load(const Position &at, ValueRange cursor, bool withWeights) const;
  void await(Index turn) const;

  Value masks;
  bool usesCopyEngine;
  RowShare share;
  ThreadCopier pixels;
};
} // namespace

void LockstepLoader::copyWeights(Index block, Index stage, Index slot) const {
  if (usesCopyEngine)
    return b.branch(thread.equals(0), [&] {
      fetchWeights(block, stage, slot, layout.getWeightBytes());
    });
  auto [to, from] = locateWeights(block, stage, slot);
  share.forEachPass(layout.blockChannels, [&](int64_t first) {
    auto advance = [&](Value pointer) {
      return b.offset(b.offset(pointer, thread * kChunkBytes),
                      first * layout.rowBytes);
    };
    copyChunk(b, advance(to), advance(from), kChunkBytes);
  });
}

/// LLVM knows the instruction only from sm_90 on.
void LockstepLoader::prefetchResidual(const ProductTasks::Task &task) const {
  constexpr int64_t kSectorBytes = 32;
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
          castTo(b, NVVM::NVVMMemorySpace::Global, b.offset(pixel, byte)),
          /*predicate=*/Value(), /*tensormap=*/false);
  };
  b.branch(isResidualFar(),
           [&] { share.forEachPass(layout.blockPixels, fetchRow); });
}

/// Starts the copies of a stage, if there is one. Returns the next cursor.
Values LockstepLoader::load(const Position &at, ValueRange cursor,
                            bool withWeights) const {
  Index number = getTask(at), step = at.offset % layout.splitStages;
  auto keep = [&] { return Values(cursor); };
  auto enterTask = [&] {
    ProductTasks::Task task = tasks.get(number);
    prefetchResidual(task);
    Values own = pixels.locate(task);
    own.append({task.block.narrow().value,
                (task.split * layout.splitStages).narrow().value});
    return own;
  };
  auto copy = [&] {
    Values own = b.choose(step.equals(0), cursor.getTypes(), enterTask, keep);
    Index stage = step, slot = at.turn % layout.slots;
    if (layout.stages > layout.splitStages)
      stage = stage + own.back();
    if (withWeights)
      copyWeights(b.index(own.end()[-2]), stage, slot);
    pixels.copy(ArrayRef(own).drop_back(2), stage, getSlot(slot));
    return own;
  };
  Values next =
      b.choose(number.isLess(tasks.count), cursor.getTypes(), copy, keep);
  // Past the end, an empty group keeps the count of those in flight.
  NVVM::CpAsyncCommitGroupOp::create(b);
  return next;
}

void LockstepLoader::run(function_ref<void(ValueRange)> emitTasks) const {
  Index first = context.function.block.narrow(), zero = b.index(0).narrow();
  // The weights need not wait for the kernel before this one.
  if (usesCopyEngine) {
    b.branch(thread.equals(0), [&] {
      b.loop(zero, layout.slots, 1,
             [&](Index slot) { initializeBarrier(getFullBarrier(slot), 1); });
      NVVM::FenceMbarrierInitOp::create(b);
      b.loop(zero, layout.ahead, 1, [&](Index offset) {
        Index number = getTask({first, offset, offset});
        b.branch(number.isLess(tasks.count), [&] {
          ProductTasks::Task task = tasks.get(number);
          Index stage = task.split * layout.splitStages;
          fetchWeights(task.block, stage + offset % layout.splitStages, offset,
                       layout.getWeightBytes());
        });
      });
    });
    context.function.synchronize();
  }
  context.awaitInputs();

  Values state = pixels.getPlaceholders();
  state.append(2, zero.value);
  state = b.reduce(zero, layout.ahead, 1, state,
                   [&](Index offset, ValueRange cursor) {
                     return load({first, offset, offset}, cursor,
                                 /*withWeights=*/!usesCopyEngine);
                   });
  state.push_back(zero.value);
  emitTasks(state);
}

/// Waits for the oldest stage, and for all warps to get here.
void LockstepLoader::await(Index turn) const {
  NVVM::CpAsyncWaitGroupOp::create(b, layout.ahead - 1);
  // `wgmma` reads shared memory by another path than copies write it.
  if (layout.hasWarpgroups())
    NVVM::FenceProxyOp::create(
        b, NVVM::ProxyKind::async_shared,
        b.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
  if (usesCopyEngine)
    awaitBarrier(getFullBarrier(turn % layout.slots), turn / layout.slots);
  context.function.synchronize();
}

Values LockstepLoader::multiply(Index number, Values &state,
                                ValueRange sums) const {
  size_t cursorSize = state.size() - 1;
  auto emitStage = [&](Index stage, ValueRange sofar) {
    Index turn = b.index(sofar[cursorSize]);
    await(turn);
    Value mask = masks ? b.offset(masks, stage * layout.rowBytes) : Value();
    Values next;
    auto loadAhead = [&] {
      next = load({number, stage + layout.ahead, turn + layout.ahead},
                  sofar.take_front(cursorSize), /*withWeights=*/true);
    };
    // Only `wgmma` leaves the threads free meanwhile.
    if (!layout.hasWarpgroups())
      loadAhead();
    Values own = tile.multiply(getSlot(turn % layout.slots), mask,
                               sofar.drop_front(state.size()));
    if (layout.hasWarpgroups())
      loadAhead();
    tile.await(layout.lag);
    next.push_back(
        b.select(turn.equals(2 * layout.slots - 1), 0, turn + 1).value);
    next.append(own);
    return next;
  };
  Values all(state);
  llvm::append_range(all, sums);
  all = b.reduce(b.index(0).narrow(), layout.splitStages, 1, all, emitStage);
  if (layout.lag > 0)
    tile.await(0);
  state.assign(ArrayRef(all).take_front(state.size()));
  return Values(ArrayRef(all).drop_front(state.size()));
}

std::unique_ptr<StageLoader>
codegen::loadInLockstep(const StageLoader::Product &product) {
  return std::make_unique<LockstepLoader>(product);
}
