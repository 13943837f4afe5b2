//===- LoadByProducer.cpp - One thread copies, and the others multiply ----===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "EngineCopier.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

using NVVM::NVVMMemorySpace;

namespace {
/// Emits:
///
///     the producer                       each warpgroup of consumers
///       for each task                      for each task
///         for each stage                     for each stage
///           wait until its slot is empty       wait until its slot is full
///           start its copies                   start to multiply
///                                              release the slot before
///
/// No warpgroup waits for another, so one can multiply during another's
/// epilogue. The state is a `Place`.
class ProducerLoader : public StageLoader {
public:
  ProducerLoader(const Product &product, const cuda::PixelMap &map)
      : StageLoader(product), pixels(product, map) {}

  void run(TaskEmitter emitTask) const override;

private:
  /// A slot, and how often the stream has gone round the ring.
  struct Place {
    Index slot, lap;
  };

  Place getPlace(ValueRange state) const {
    return {b.index(state[0]), b.index(state[1])};
  }
  Values advance(const Place &place) const {
    Value wraps = place.slot.equals(layout.slots - 1);
    return {b.select(wraps, 0, place.slot + 1).value,
            b.select(wraps, place.lap + 1, place.lap).value};
  }
  Value getSlot(Index slot) const;

  /// The barrier that counts the bytes which the copy engine brings to a slot.
  Value getFullBarrier(Index slot) const;

  /// The barrier at which each warp says that it is done with a slot.
  Value getEmptyBarrier(Index slot) const {
    return getFullBarrier(slot + layout.slots);
  }

  void initializeBarrier(Value barrier, int64_t arrivals) const;
  void awaitBarrier(Value barrier, Index parity) const;
  void fetchWeights(const ProductTasks::Task &task, Index step,
                    Index slot) const;
  void prefetchResidual(const ProductTasks::Task &task) const;
  void produce(ValueRange start) const;
  Values multiply(Values &state, ValueRange sums) const;
  void consume(ValueRange start, TaskEmitter emitTask) const;

  EngineCopier pixels;
};
} // namespace

Value ProducerLoader::getSlot(Index slot) const {
  return b.offset(ring, slot * layout.getSlotBytes());
}

Value ProducerLoader::getFullBarrier(Index slot) const {
  return b.offset(ring, slot * MmaLayout::kBarrierBytes +
                            layout.slots * layout.getSlotBytes());
}

void ProducerLoader::initializeBarrier(Value barrier, int64_t arrivals) const {
  NVVM::MBarrierInitOp::create(b, barrier, b.index(arrivals).narrow().value,
                               /*predicate=*/Value());
}

void ProducerLoader::awaitBarrier(Value barrier, Index parity) const {
  constexpr int64_t kPatienceNanoseconds = 10'000'000;
  NVVM::MBarrierTryWaitParityOp::create(
      b, barrier, parity.value,
      b.constant(b.getI32Type(), kPatienceNanoseconds));
}

/// The slot is full once these and its pixels have arrived.
void ProducerLoader::fetchWeights(const ProductTasks::Task &task, Index step,
                                  Index slot) const {
  Value to = b.offset(getSlot(slot), layout.getPixelBytes()),
        from = b.offset(locateWeights(task),
                        step.widen() * layout.getWeightBytes());
  Value barrier = getFullBarrier(slot);
  NVVM::MBarrierArriveExpectTxOp::create(
      b, TypeRange(),
      ValueRange{barrier, b.index(layout.getSlotBytes()).narrow().value});
  Value shared = castTo(b, NVVMMemorySpace::SharedCluster, to),
        global = castTo(b, NVVMMemorySpace::Global, from);
  NVVM::CpAsyncBulkGlobalToSharedClusterOp::create(
      b, shared, global, barrier,
      b.index(layout.getWeightBytes()).narrow().value,
      /*multicastMask=*/Value(), /*l2CacheHint=*/Value());
}

/// The tasks that share some pixels run side by side, so each can ask for any
/// part of their residual. One that is contiguous takes a single instruction.
void ProducerLoader::prefetchResidual(const ProductTasks::Task &task) const {
  if (!residual)
    return;
  int64_t size = getElementSize(residual->kind);
  Sizes dense = getStrides(context.getLoopShape(context.kernel), size);
  if (ArrayRef(residual->strides) != ArrayRef(dense) ||
      layout.groupChannels % layout.blockChannels != 0)
    return;
  // A smaller one is still in the second cache.
  constexpr int64_t kCachedBytes = 4 << 20;
  Size elements = qkit::multiply(context.getLoopShape(context.kernel));
  b.branch(b.index(kCachedBytes).isLess(elements), [&] {
    Index rows = (tasks.pixels - task.firstPixel).min(layout.blockPixels);
    Index bytes = rows.narrow() * (layout.blockChannels * size);
    Index start = task.firstPixel.widen() * (layout.groupChannels * size) +
                  task.block * bytes;
    NVVM::CpAsyncBulkPrefetchOp::create(
        b,
        castTo(b, NVVM::NVVMMemorySpace::Global,
               b.offset(residual->pointer, start)),
        bytes.value, /*l2CacheHint=*/Value());
  });
}

void ProducerLoader::produce(ValueRange start) const {
  Index first = context.function.block.narrow(), zero = b.index(0).narrow(),
        blocks = context.function.getBlocks().narrow();
  pixels.prefetchMap();
  // The first lap's weights need not wait for the kernel before this one.
  Index own = (tasks.count - first + blocks - 1) / blocks;
  b.loop(
      zero,
      (own.min(layout.slots).narrow() * layout.splitStages).min(layout.slots),
      1, [&](Index slot) {
        fetchWeights(tasks.get(first + slot / layout.splitStages * blocks),
                     slot % layout.splitStages, slot);
      });
  context.awaitInputs();

  auto copyTask = [&](Index number, ValueRange before) {
    ProductTasks::Task task = tasks.get(number);
    Values location = pixels.locate(task);
    prefetchResidual(task);
    auto copyStage = [&](Index step, ValueRange state) {
      auto [slot, lap] = getPlace(state);
      b.branch(zero.isLess(lap), [&] {
        awaitBarrier(getEmptyBarrier(slot), (lap - 1) % 2);
        fetchWeights(task, step, slot);
      });
      pixels.copy(location, (task.split * layout.splitStages).narrow() + step,
                  getSlot(slot), getFullBarrier(slot));
      return advance({slot, lap});
    };
    return b.reduce(zero, layout.splitStages, 1, before, copyStage);
  };
  b.reduce(first, tasks.count, blocks, start, copyTask);
}

void ProducerLoader::consume(ValueRange start, TaskEmitter emitTask) const {
  context.awaitInputs();
  context.fillOwnHalo();
  GpuFunction &function = context.function;
  b.reduce(function.block.narrow(), tasks.count, function.getBlocks().narrow(),
           start, [&](Index number, ValueRange before) {
             Values state(before);
             emitTask(tasks.get(number),
                      [&](ValueRange sums) { return multiply(state, sums); });
             return state;
           });
}

void ProducerLoader::run(TaskEmitter emitTask) const {
  using enum NVVM::SetMaxRegisterAction;
  Index zero = b.index(0).narrow();
  int64_t consumerWarps = layout.threads / kWarpThreads;
  b.branch(thread.isLess(layout.slots), [&] {
    initializeBarrier(getFullBarrier(thread), 1);
    initializeBarrier(getEmptyBarrier(thread), consumerWarps);
    NVVM::FenceMbarrierInitOp::create(b);
  });
  context.function.synchronize();

  Occupancy occupancy = layout.planOccupancy(context.target);
  auto keepRegisters = [&](int64_t count, NVVM::SetMaxRegisterAction action) {
    if (occupancy.tradesRegisters())
      NVVM::SetMaxRegisterOp::create(b, static_cast<uint32_t>(count), action);
  };
  Values start(2, zero.value);
  Index warp = makeUniform(thread / kWarpThreads);
  b.branch(
      warp.isLess(consumerWarps),
      [&] {
        keepRegisters(occupancy.registers, increase);
        consume(start, emitTask);
      },
      [&] {
        keepRegisters(Occupancy::kProducerRegisters, decrease);
        b.branch(warp.equals(consumerWarps), [&] {
          b.branch(NVVM::ElectSyncOp::create(b, b.getI1Type(), Value()),
                   [&] { produce(start); });
        });
      });
}

Values ProducerLoader::multiply(Values &state, ValueRange sums) const {
  Value isFirstLane = (thread % kWarpThreads).equals(0);
  auto releaseBefore = [&](Index slot, Value condition) {
    b.branch(condition, [&] {
      Index before = b.select(slot.equals(0), layout.slots, slot) - 1;
      NVVM::MBarrierArriveOp::create(b, Type(), getEmptyBarrier(before),
                                     /*count=*/Value());
    });
  };
  auto emitStage = [&](Index step, ValueRange sofar) {
    auto [slot, lap] = getPlace(sofar);
    awaitBarrier(getFullBarrier(slot), lap % 2);
    Values own = tile.multiply(getSlot(slot), /*mask=*/Value(),
                               sofar.drop_front(state.size()));
    tile.await(1);
    releaseBefore(slot,
                  b.emit<arith::AndIOp>(isFirstLane, b.index(0).isLess(step)));
    Values next = advance({slot, lap});
    next.append(own);
    return next;
  };
  Values all(state);
  llvm::append_range(all, sums);
  all = b.reduce(b.index(0).narrow(), layout.splitStages, 1, all, emitStage);
  tile.await(0);
  releaseBefore(getPlace(all).slot, isFirstLane);
  state.assign(ArrayRef(all).take_front(state.size()));
  return Values(ArrayRef(all).drop_front(state.size()));
}

std::unique_ptr<StageLoader>
codegen::loadByProducer(const StageLoader::Product &product,
                        const cuda::PixelMap &map) {
  return std::make_unique<ProducerLoader>(product, map);
}
