//===- EmitThreadTaps.cpp - Depthwise layers with dp4a --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "../Kernels/LayerResults.h"
#include "../Kernels/WindowWalk.h"
#include "GpuKernel.h"
#include "Warp.h"

#include "llvm/ADT/SetVector.h"

#include <map>

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

/// Those of a thread, and the taps in one word of weights.
static constexpr int64_t kChannels = 4, kGroup = 4;

namespace {

/// A tile along one axis of the image.
struct TileAxis {
  TileAxis(size_t number, WindowAxis window, int64_t outputs, Size extent)
      : number(number), window(window), outputs(outputs),
        extent(std::move(extent)) {
    for (int64_t output = 0; output < outputs; ++output)
      for (int64_t tap = 0; tap < window.size; ++tap)
        inputs.push_back(output * window.stride + tap * window.dilation);
    llvm::sort(inputs);
    inputs.erase(llvm::unique(inputs), inputs.end());
  }

  /// Returns the tap with which `output` reads `input`, if it does.
  std::optional<int64_t> findTap(int64_t output, int64_t input) const {
    auto [tap, rest] =
        std::div(input - output * window.stride, window.dilation);
    if (rest != 0 || tap < 0 || tap >= window.size)
      return std::nullopt;
    return tap;
  }

  bool overhangs() const { return !extent.divideExactly(outputs); }

  /// Inputs that only outputs past the end would read repeat the last.
  Index locateInput(Index first, int64_t input) const {
    Index own = first * window.stride + input;
    return overhangs() && input >= window.getSpan()
               ? own.min((extent - 1) * window.stride + window.getSpan() - 1)
               : own;
  }

  size_t number;
  WindowAxis window;
  int64_t outputs;
  Size extent;

  /// What the outputs read, from the first one's first tap on.
  Shape inputs;
};

/// A thread takes four channels of a tile, and its neighbours the next four.
///
/// The inputs *down* the tile are in groups of four. The words of a group are
/// transposed, so that one `dp4a` takes all its taps of one channel. For 3x3
/// windows two lines read one group, with the weights `a b c 0` and `0 a b c`.
/// The thread goes *across* the tile once. A window of one row has the axes
/// exchanged.
class ThreadTaps {
public:
  ThreadTaps(GpuKernel &context, ConvOp op);
  Sizes getGrid() const;
  void emit(Indices corner) const;

private:
  ArrayRef<int64_t> getGroup(int64_t group) const {
    return ArrayRef(down.inputs).drop_front(group * kGroup).take_front(kGroup);
  }
  int64_t countGroups() const {
    return llvm::divideCeilSigned(std::ssize(down.inputs), kGroup);
  }
  int64_t countWeightRows() const {
    return std::ssize(meetings) * across.window.size * weightBytes;
  }
  void packWeights(MutableArrayRef<char> bytes) const;
  SmallVector<Values> loadGroup(const Indices &corner, int64_t group,
                                int64_t column) const;
  Value addGroup(Value sums, ArrayRef<Values> inputs, ValueRange weights) const;

  CodeBuilder &b;
  Layer layer;
  Sizes shape;
  TileAxis down, across;
  View input;
  LayerResults results;

  /// The lines and the groups that meet.
  SmallVector<std::pair<int64_t, int64_t>> meetings;

  /// Those of a weight, and so the words that a group of them takes.
  int64_t weightBytes = layer.weightsFitBytes() ? 1 : 2;

  /// The first sums, and then `[meeting][tap across][word]` rows of weights.
  /// Each has a word for each channel.
  View words;
};

} // namespace

ThreadTaps::ThreadTaps(GpuKernel &context, ConvOp op)
    : b(context.b), layer(describeLayer(op, context.sizes, context.chunk)),
      shape(context.getLoopShape(op)),
      down(1, layer.window->rows,
           context.kernel.getScheduleAttr().getTaskLines(), shape[1]),
      across(2, layer.window->columns,
             context.kernel.getScheduleAttr().getPixels(), shape[2]),
      input(context.getView(op.getInput())), results(context, op, layer) {
  input.pointer = WindowWalk(context, op, layer.getRuns()).corners.pointer;
  if (down.window.size == 1)
    std::swap(down, across);
  for (int64_t line = 0; line < down.outputs; ++line)
    for (int64_t group = 0; group < countGroups(); ++group)
      if (llvm::any_of(getGroup(group), [&](int64_t row) {
            return down.findTap(line, row).has_value();
          }))
        meetings.emplace_back(line, group);

  int64_t rowBytes = 4 * layer.getChannels();
  words = {context.addWeights(
               (1 + countWeightRows()) * rowBytes,
               [&](MutableArrayRef<char> bytes) { packWeights(bytes); }),
           ElementKind::I32,
           {rowBytes, 4}};
}

void ThreadTaps::packWeights(MutableArrayRef<char> bytes) const {
  int64_t channels = layer.getChannels(), width = across.window.size;
  for (int64_t channel = 0; channel < channels; ++channel) {
    auto sum = static_cast<int32_t>(layer.getFirstSum(channel));
    std::memcpy(&bytes[4 * channel], &sum, sizeof(sum));
    ArrayRef<int16_t> own = layer.weights.getValues<int16_t>().drop_front(
        channel * layer.getDepth());
    int64_t first = 1;
    for (auto [line, group] : meetings) {
      for (int64_t tap = 0; tap < width; ++tap, first += weightBytes) {
        for (auto [place, row] : llvm::enumerate(getGroup(group))) {
          auto [word, byte] =
              std::div(static_cast<int64_t>(place) * weightBytes, int64_t{4});
          if (std::optional<int64_t> other = down.findTap(line, row))
            std::memcpy(
                &bytes[4 * ((first + word) * channels + channel) + byte],
                &own[*other * width + tap], weightBytes);
        }
      }
    }
  }
}

Sizes ThreadTaps::getGrid() const {
  Sizes grid = shape;
  for (const TileAxis *axis : {&down, &across})
    grid[axis->number] = axis->extent.ceilDiv(axis->outputs);
  grid.back() = shape.back().floorDiv(kChannels);
  return grid;
}

/// Returns a word for each channel, or with 16 bits such words for each two
/// rows.
SmallVector<Values> ThreadTaps::loadGroup(const Indices &corner, int64_t group,
                                          int64_t column) const {
  Indices at = corner;
  at[across.number] = across.locateInput(corner[across.number], column);
  Values rows;
  for (int64_t row : getGroup(group)) {
    at[down.number] = down.locateInput(corner[down.number], row);
    rows.push_back(b.reinterpret(
        input.load(b, Lanes::alongLastAxis(at, kChannels)), b.getI32Type()));
  }
  auto getWord = [&](size_t row, int64_t word) {
    return b.emit<vector::ExtractOp>(rows[std::min(row, rows.size() - 1)],
                                     word);
  };
  if (input.kind == ElementKind::U8)
    return {transposeBytes(
        b, llvm::map_to_vector(llvm::seq(rows.size()),
                               [&](size_t row) { return getWord(row, 0); }))};

  SmallVector<Values> pairs;
  for (size_t row = 0; row < rows.size(); row += 2) {
    Values &own = pairs.emplace_back();
    for (int64_t channel = 0; channel < kChannels; ++channel) {
      Value upper = getWord(row, channel / 2);
      own.push_back(pickBytes(b, upper, getWord(row + 1, channel / 2),
                              channel % 2 == 0 ? 0x5410 : 0x7632));
    }
  }
  return pairs;
}

/// At most one side has 16 bits, and then takes `dp2a` for each of its words.
Value ThreadTaps::addGroup(Value sums, ArrayRef<Values> inputs,
                           ValueRange weights) const {
  using enum NVVM::DotAccumulateType;
  Type i32 = b.getI32Type();
  auto split = [&](Value word, unsigned bits) {
    return b.reinterpret(b.splat(word, 1), b.getIntegerType(bits));
  };
  Values next;
  for (int64_t channel = 0; channel < kChannels; ++channel) {
    Value sum = b.emit<vector::ExtractOp>(sums, channel);
    for (size_t half = 0; half < std::max(inputs.size(), weights.size());
         ++half) {
      Value codes = inputs[half % inputs.size()][channel],
            own = b.emit<vector::ExtractOp>(weights[half % weights.size()],
                                            channel);
      if (input.kind != ElementKind::U8)
        sum = NVVM::DotAccumulate2WayOp::create(b, i32, split(codes, 16),
                                                SIGNED, split(own, 8), SIGNED,
                                                sum, half == 1);
      else if (weightBytes == 2)
        sum = NVVM::DotAccumulate2WayOp::create(b, i32, split(own, 16), SIGNED,
                                                split(codes, 8), UNSIGNED, sum,
                                                half == 1);
      else
        sum = NVVM::DotAccumulate4WayOp::create(
            b, i32, split(codes, 8), UNSIGNED, split(own, 8), SIGNED, sum);
    }
    next.push_back(sum);
  }
  return toVector(b, next);
}

void ThreadTaps::emit(Indices corner) const {
  for (const TileAxis *axis : {&down, &across})
    corner[axis->number] = corner[axis->number] * axis->outputs;
  corner.back() = corner.back() * kChannels;
  Values rows;
  for (int64_t row = 0; row <= countWeightRows(); ++row)
    rows.push_back(words.load(
        b, Lanes::alongLastAxis({b.index(row), corner.back()}, kChannels)));
  Value ratios = results.loadRatios(Lanes::alongLastAxis(corner, kChannels));

  // No load can pass a store, so all sums come first.
  SmallVector<Values> sums(down.outputs, Values(across.outputs, rows.front()));
  for (int64_t column : across.inputs) {
    auto groups =
        llvm::map_to_vector<2>(llvm::seq(countGroups()), [&](int64_t group) {
          return loadGroup(corner, group, column);
        });
    for (auto [number, meeting] : llvm::enumerate(meetings))
      for (auto [output, sum] : llvm::enumerate(sums[meeting.first]))
        if (auto tap = across.findTap(static_cast<int64_t>(output), column))
          sum = addGroup(
              sum, groups[meeting.second],
              ArrayRef(rows).slice(1 + (number * across.window.size + *tap) *
                                           weightBytes,
                                   weightBytes));
  }

  auto forEachOutput = [&](const TileAxis &axis, Indices &at,
                           function_ref<void(int64_t)> body) {
    for (int64_t output = 0; output < axis.outputs; ++output) {
      at[axis.number] = corner[axis.number] + output;
      if (output > 0 && axis.overhangs())
        b.branch(at[axis.number].isLess(axis.extent), [&] { body(output); });
      else
        body(output);
    }
  };
  Indices at = corner;
  forEachOutput(down, at, [&](int64_t line) {
    forEachOutput(across, at, [&](int64_t pixel) {
      results.emit(Lanes::alongLastAxis(at, kChannels), sums[line][pixel],
                   {.ratios = ratios});
    });
  });
}

TaskCounter codegen::emitThreadTaps(GpuKernel &context, ConvOp op) {
  ThreadTaps taps(context, op);
  TaskCounter countTasks = GpuKernel::giveEachAThread(taps.getGrid());
  context.forEachInShare(countTasks, context.b.indices(taps.getGrid()),
                         [&](const Indices &corner) { taps.emit(corner); });
  return countTasks;
}
