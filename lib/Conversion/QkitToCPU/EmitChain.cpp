//===- EmitChain.cpp - Kernels that are joined by rings of rows -----------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "CpuKernel.h"

#include "../Kernels/Emitters.h"

#include "qkit/Runtime/Abi.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

namespace {
using Rows = std::pair<Index, Index>;

/// A kernel that computes only some rows of one sample.
class RowsKernel : public CpuKernel {
public:
  RowsKernel(const Phase &phase, const Frame &frame, ThreadMemory &memory,
             Index sample, Rows rows)
      : CpuKernel(phase, frame, sample.builder->index(0), memory),
        sample(sample), rows(rows) {}

  std::optional<Rows> getForcedLines() const override {
    Index first = sample * getShape(KernelOp(kernel))[1];
    return Rows(first + rows.first, first + rows.second);
  }
  /// Takes `[N, H, W]` or `[N, H, W, C]`.
  void forEachVector(const TaskCounter &, ArrayRef<Size> shape, int64_t lanes,
                     function_ref<void(const Lanes &)> body) override {
    auto emitAt = [&](Indices start) {
      start.emplace_back();
      b.forEachVector(shape.back().getStatic(), lanes,
                      [&](Index first, int64_t count) {
                        start.back() = first;
                        body(Lanes::alongLastAxis(start, count));
                      });
    };
    b.loop(rows.first, rows.second, 1, [&](Index y) {
      if (shape.size() == 3)
        return emitAt({sample, y});
      b.loop(0, shape[2], 1, [&](Index x) { emitAt({sample, y, x}); });
    });
  }

private:
  Index sample;
  Rows rows;
};

/// The rows between two kernels.
struct Ring {
  /// That of the reader.
  WindowAxis window;
  int64_t height, topHalo, rowBytes;
  /// The most rows that it must hold, and its place in the thread's memory.
  int64_t capacity = 0, offset = 0;
};

/// A task is a few rows of the last kernel's result. Going backwards, that
/// gives the rows that each ring must hold, padding included. Going forwards,
/// each kernel then computes those that are missing.
///
/// A thread mostly takes neighbouring tasks. It then finds the rows that their
/// windows share still in its rings, and moves them to the top: that keeps the
/// taps of a window at constant offsets, which wrapping around would not.
class ChainEmitter {
public:
  ChainEmitter(ArrayRef<Stage> stages, ThreadMemory &memory);
  TaskCounter emit(Index task);

private:
  int64_t layOutRings();
  Value locateRow(size_t ring, Index row) const {
    return b.offset(memory.pointer,
                    row * rings[ring].rowBytes + rings[ring].offset);
  }
  void copyRow(size_t ring, Index to,
               function_ref<Value(Index, int64_t)> get) const;
  void prepareRing(KernelContext &writer, size_t ring, Rows needed, Rows kept,
                   Value isFirstTask) const;

  ArrayRef<Stage> stages;
  CodeBuilder &b;
  ThreadMemory &memory;
  KernelOp last;
  const Target &target;
  SmallVector<Ring> rings;
  int64_t taskRows;
};
} // namespace

ChainEmitter::ChainEmitter(ArrayRef<Stage> stages, ThreadMemory &memory)
    : stages(stages), b(*stages.front().frame.batch.builder), memory(memory),
      last(stages.back().phase.kernel),
      target(getTarget(last->getParentOfType<FuncOp>())) {
  for (auto [stage, next] : llvm::zip(stages, stages.drop_front())) {
    KernelOp writer = stage.phase.kernel, reader = next.phase.kernel;
    BufferAttr buffer = writer.getBufferAttr();
    rings.push_back(
        {cast<WindowOp>(reader.getAnchor()).getWindow().rows,
         getShape(writer)[1],
         buffer.getHalo().empty() ? 0 : buffer.getHalo().front(),
         getStrides(getBufferShape(writer, *stage.phase.sizes, buffer),
                    getElementSize(getElementKind(writer)))[1]
             .getStatic()});
  }
  // Enough tasks for the threads, and rings that leave the cache room.
  constexpr int64_t kLeastTasks = 8;
  taskRows = llvm::divideCeilSigned(getShape(last)[1],
                                    std::max(kLeastTasks, target.cores));
  while (taskRows > 1 && layOutRings() > target.secondCache / 4)
    taskRows -= 1;
  memory.take(layOutRings());
}

/// Returns the bytes of the thread's memory. It starts with the number of the
/// last task plus 1, and the first and the end of each ring's rows.
int64_t ChainEmitter::layOutRings() {
  int64_t rows = taskRows, end = 8 * (1 + 2 * std::ssize(rings));
  for (Ring &ring : llvm::reverse(rings)) {
    rows = (rows - 1) * ring.window.stride + ring.window.getSpan();
    ring.capacity = rows;
    ring.offset = llvm::alignTo(end, kBufferAlignment);
    end = ring.offset + rows * ring.rowBytes;
    rows = std::min(rows, ring.height);
  }
  return end;
}

/// Fills a row of a ring with what `get` returns for an offset and a size.
void ChainEmitter::copyRow(size_t ring, Index to,
                           function_ref<Value(Index, int64_t)> get) const {
  b.forEachVector(
      rings[ring].rowBytes, 16 * target.lanes, [&](Index byte, int64_t count) {
        b.store(b.offset(locateRow(ring, to), byte), get(byte, count));
      });
}

/// Moves the `needed` rows that are among those `kept` into place, and fills
/// those that are padding. The margins of all rows are filled once.
void ChainEmitter::prepareRing(KernelContext &writer, size_t ring, Rows needed,
                               Rows kept, Value isFirstTask) const {
  b.loop(needed.first, needed.second.min(kept.second), 1, [&](Index row) {
    copyRow(ring, row - needed.first, [&](Index byte, int64_t count) {
      return b.load(b.offset(locateRow(ring, row - kept.first), byte),
                    CodeBuilder::getVectorType(count, b.getI8Type()));
    });
  });
  if (writer.kernel.getBufferAttr().getHalo().empty())
    return;

  Value padding = writer.loadPadding();
  int64_t size = padding.getType().getIntOrFloatBitWidth() / CHAR_BIT;
  Index end =
      b.select(isFirstTask, needed.first + rings[ring].capacity, needed.second);
  b.loop(needed.first, end, 1, [&](Index row) {
    Value isReal = row.isWithin(b.select(isFirstTask, 0, rings[ring].height));
    b.branch(
        isReal, [] {},
        [&] {
          copyRow(ring, row - needed.first, [&](Index, int64_t count) {
            return b.splat(padding, count / size);
          });
        });
  });
}

TaskCounter ChainEmitter::emit(Index task) {
  int64_t height = getShape(last)[1];
  int64_t sampleTasks = llvm::divideCeilSigned(height, taskRows);
  Index sample = task / sampleTasks, top = task % sampleTasks * taskRows;
  Index previous = b.loadIndex(memory.pointer, 0);
  Value continues = previous.equals(b.select(top.equals(0), -1, task));
  b.store(memory.pointer, (task + 1).value);

  SmallVector<Rows> computed(stages.size()), needed(rings.size()),
      kept(rings.size());
  computed.back() = {top, (top + taskRows).min(height)};
  for (int64_t i = std::ssize(rings) - 1; i >= 0; --i) {
    WindowAxis window = rings[i].window;
    auto [begin, end] = computed[i + 1];
    Index first = begin * window.stride - window.padBefore;
    needed[i] = {first, (end - 1) * window.stride + window.getSpan() -
                            window.padBefore};
    Value state = b.offset(memory.pointer, 8 + 16 * i);
    kept[i] = {b.loadIndex(state, 0),
               b.select(continues, b.loadIndex(state, 1), first)};
    b.store(state, first.value);
    b.store(b.offset(state, 8), needed[i].second.value);
    Index newEnd = needed[i].second.min(rings[i].height).max(0);
    computed[i] = {first.max(kept[i].second).max(0).min(newEnd), newEnd};
  }

  // Where row 0 of the whole padded image would be.
  auto locateImage = [&](size_t ring) {
    return locateRow(ring, b.index(-rings[ring].topHalo) - needed[ring].first);
  };
  for (auto [i, stage] : llvm::enumerate(stages)) {
    Frame frame = stage.frame;
    if (i < rings.size())
      frame.tensors.front() = locateImage(i);
    if (i > 0)
      frame.tensors
          [1 + stages[i - 1].phase.kernel->use_begin()->getOperandNumber()] =
          locateImage(i - 1);
    RowsKernel context(stage.phase, frame, memory, sample, computed[i]);
    if (i < rings.size())
      prepareRing(context, i, needed[i], kept[i], previous.equals(0));
    emitGenericKernel(context);
  }

  return
      [tasks = stages.back().phase.sizes->getSizes(last).front() * sampleTasks](
          const Frame &frame) { return frame.batch.builder->index(tasks); };
}

TaskCounter codegen::emitChain(ArrayRef<Stage> stages, Index task,
                               ThreadMemory &memory) {
  return ChainEmitter(stages, memory).emit(task);
}
