//===- LoadInLockstep.cpp - Copies by all threads -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "ThreadCopier.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

static constexpr int64_t kChunkBytes = MmaLayout::kChunkBytes;

/// `ptxas` would unroll a short loop, hoist its loads, and spill.
static void forbidUnrolling(Operation *loop) {
  Builder b(loop);
  auto unroll = b.getAttr<LLVM::LoopUnrollAttr>(
      /*disable=*/b.getBoolAttr(true), nullptr, nullptr, nullptr, nullptr,
      nullptr, nullptr);
  loop->setAttr("loop_annotation", LLVM::LoopAnnotationAttr::get(
                                       b.getContext(), {}, {}, {}, unroll, {},
                                       {}, {}, {}, {}, {}, {}, {}, {}, {}, {}));
}

namespace {

/// Emits:
///
///     start the copies of the first few stages, and wait for the first
///     for each stage
///       start its multiplies
///       wait for the next, and for all warps to be done with a slot
///       start the copies of a later stage, into that slot
///
/// The last few stages have nothing to copy, and are unrolled.
class LockstepLoader : public StageLoader {
public:
  explicit LockstepLoader(const Product &product)
      : StageLoader(product), masks(product.masks), pixels(product) {}

  void run(TaskEmitter emitTask) const override;

private:
  /// Where the thread's first copies come from.
  struct Sources {
    Value weights;
    Values windows;
    Index firstStage;
  };

  Value getSlot(int64_t stage) const {
    return b.offset(ring, stage % layout.slots * layout.getSlotBytes());
  }
  void copyWeights(Value from, Value slot) const;
  void await(int64_t pending) const;
  Values emitStage(Index stage, Value slot, Value next, int64_t pending,
                   ValueRange carried) const;
  Values multiply(const Sources &sources, ValueRange sums) const;

  Value masks;
  ThreadCopier pixels;
};

} // namespace

void LockstepLoader::copyWeights(Value from, Value slot) const {
  Value to = b.offset(slot, thread * kChunkBytes + layout.getPixelBytes());
  forEachPass(thread, layout.threads, layout.getWeightBytes() / kChunkBytes,
              [&](int64_t first) {
                startCopy(b, b.offset(to, first * kChunkBytes),
                          b.offset(from, first * kChunkBytes), kChunkBytes);
              });
}

/// Waits for all but the last stages, and for all warps to get here.
void LockstepLoader::await(int64_t pending) const {
  NVVM::CpAsyncWaitGroupOp::create(b, pending);

  // `wgmma` reads shared memory by another path than copies write it.
  if (layout.hasWarpgroups())
    NVVM::FenceProxyOp::create(
        b, NVVM::ProxyKind::async_shared,
        b.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
  context.function.synchronize();
}

/// The last stage has no `next` slot.
Values LockstepLoader::emitStage(Index stage, Value slot, Value next,
                                 int64_t pending, ValueRange carried) const {
  Value mask = masks ? b.offset(masks, stage * layout.rowBytes) : Value();
  Values own = tile.multiply(slot, mask, carried);
  tile.await(next ? layout.lag : 0);
  if (next)
    await(pending);
  return tile.advance(next, mask, own);
}

Values LockstepLoader::multiply(const Sources &sources, ValueRange sums) const {
  int64_t slotBytes = layout.getSlotBytes(),
          lastSlot = (layout.slots - 1) * slotBytes;
  await(layout.ahead - 1);
  Values carried = tile.enter(ring, sums);

  // The loop carries the present slot's offset, and the next weights to copy.
  auto copyAhead = [&](Index stage, ValueRange sofar) {
    Index present = b.index(sofar[0]);
    Index next = b.select(present.equals(lastSlot), 0, present + slotBytes);
    Values all = {next.value, b.offset(sofar[1], layout.getWeightBytes())};
    all.append(emitStage(stage, b.offset(ring, present), b.offset(ring, next),
                         layout.ahead - 2, sofar.drop_front(2)));

    if (layout.lag > 0)
      present = b.select(present.equals(0), lastSlot, present - slotBytes);
    pixels.copy(sources.windows, sources.firstStage + stage + layout.ahead,
                b.offset(ring, present));
    copyWeights(sofar[1], b.offset(ring, present));
    NVVM::CpAsyncCommitGroupOp::create(b);
    return all;
  };
  int64_t stages = layout.splitStages, looped = stages - layout.ahead;
  if (looped > 0) {
    Index zero = b.index(0).narrow();
    Values all = {zero.value, b.offset(sources.weights,
                                       layout.ahead * layout.getWeightBytes())};
    all.append(carried);
    all = b.reduce(zero, looped, 1, all, copyAhead);
    forbidUnrolling(all.front().getDefiningOp());
    carried.assign(ArrayRef(all).drop_front(2));
  }

  for (int64_t stage = looped; stage < stages; ++stage)
    carried = emitStage(b.index(stage), getSlot(stage),
                        stage + 1 < stages ? getSlot(stage + 1) : Value(),
                        stages - stage - 2, carried);
  return carried;
}

void LockstepLoader::run(TaskEmitter emitTask) const {
  ProductTasks::Task task = tasks.get(context.function.block.narrow());
  Sources sources = {b.offset(locateWeights(task), thread * kChunkBytes),
                     pixels.locate(task),
                     (task.split * layout.splitStages).narrow()};
  auto copyFirstWeights = [&](int64_t stage) {
    copyWeights(b.offset(sources.weights, stage * layout.getWeightBytes()),
                getSlot(stage));
  };

  // The weights need not wait for the kernel before this one.
  bool startsEarly = context.target.isHopper;
  for (int64_t stage = 0; startsEarly && stage < layout.ahead; ++stage)
    copyFirstWeights(stage);
  context.awaitInputs();
  for (int64_t stage = 0; stage < layout.ahead; ++stage) {
    pixels.copy(sources.windows, sources.firstStage + stage, getSlot(stage));
    if (!startsEarly)
      copyFirstWeights(stage);
    NVVM::CpAsyncCommitGroupOp::create(b);
  }

  context.fillOwnHalo();
  emitTask(task, [&](ValueRange sums) { return multiply(sources, sums); });
}

std::unique_ptr<StageLoader>
codegen::loadInLockstep(const StageLoader::Product &product) {
  return std::make_unique<LockstepLoader>(product);
}
