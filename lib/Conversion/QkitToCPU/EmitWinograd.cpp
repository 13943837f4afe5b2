//===- EmitWinograd.cpp - A 3x3 convolution through patches ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "BandTask.h"
#include "CpuKernel.h"

#include "../Kernels/LayerResults.h"
#include "../Kernels/LayerTiles.h"
#include "../Kernels/Tile.h"

#include "qkit/Runtime/Abi.h"
#include "qkit/Schedule/Winograd.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

namespace {
/// A vector of integers that wrap, with the operators of the transforms.
struct Wrapping {
  CodeBuilder *b;
  Value value;

  Wrapping operator+(Wrapping rhs) const {
    return {b, b->emit<arith::AddIOp>(value, rhs.value)};
  }
  Wrapping operator-(Wrapping rhs) const {
    return {b, b->emit<arith::SubIOp>(value, rhs.value)};
  }
  Wrapping operator*(int64_t factor) const {
    return {
        b, b->emit<arith::MulIOp>(value, b->constant(value.getType(), factor))};
  }
};
using Line = SmallVector<Wrapping, 6>;

/// Emits, as `Schedule/Winograd.h` explains:
///
///     transform the inputs of the task's band of patches
///     for each block of output channels in the task
///       for each point, and each tile of patches
///         multiply the inputs by the weights of that point
///       for each patch
///         transform the products, and take the sums through the epilogue
///
/// Inputs and products lie in the thread's own memory. A thread takes
/// neighbouring tasks, so it often finds that the inputs are there already.
class WinogradEmitter {
public:
  WinogradEmitter(CpuKernel &context, LayerOp op);
  TaskCounter emit();

private:
  /// A last patch moves back to end with the image, and skips what that
  /// repeats.
  struct Patch {
    Index sample;
    std::array<Index, 2> corner, skipped;
  };
  Patch findPatch(Index number) const;
  void transformInputs(Index slot, const Patch &patch) const;
  void multiply(Value panel, Index patches) const;
  void transformProducts(Index slot, const Patch &patch, Index block,
                         Value panel) const;

  CpuKernel &context;
  CodeBuilder &b;
  Layer layer;
  Schedule schedule;
  const Winograd &form;
  Layer points;
  PanelLayout panels;
  WindowWalk walk;
  LayerResults results;
  /// The shape of the result, and the same in patches.
  Sizes shape, grid;
  int64_t bandPatches;
  /// `[point][patch][channel]` of i16, and `[patch][point][channel]` of i32.
  View inputs, products;
  /// Points at the number of the band whose inputs are there, plus 1.
  Value tag;
};
} // namespace

/// Multiplies by `B'`.
static Line transformInput(ArrayRef<Wrapping> d) {
  if (d.size() == 4)
    return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
  Wrapping p = d[4] - d[2] * 4, q = d[3] - d[1] * 4;
  Wrapping r = d[4] - d[2], s = (d[3] - d[1]) * 2;
  return {(d[0] - d[2]) * 4 + r, p + q, p - q, r + s, r - s,
          d[5] - d[3] - s * 2};
}

/// Multiplies by `A'`.
static Line transformProduct(ArrayRef<Wrapping> m) {
  Wrapping p = m[1] + m[2], q = m[1] - m[2];
  if (m.size() == 4)
    return {m[0] + p, q - m[3]};
  Wrapping r = m[3] + m[4], s = (m[3] - m[4]) * 2;
  return {m[0] + p + r, q + s, p + r * 4, q + (s + m[5]) * 4};
}

WinogradEmitter::WinogradEmitter(CpuKernel &context, LayerOp op)
    : context(context), b(context.b),
      layer(describeLayer(op, context.sizes, context.chunk)),
      schedule(context.kernel.getScheduleAttr().getValue()),
      form(Winograd::get(getStepTraits(schedule.algorithm).patchSide)),
      points(form.transform(layer)), panels(points, context.target, schedule),
      walk(context, op, layer.getRuns()), results(context, op, layer),
      shape(context.getLoopShape(op->getResult(0))),
      grid{shape[0], shape[1].ceilDiv(form.side), shape[2].ceilDiv(form.side)} {
  int64_t tiles = llvm::divideCeilSigned(
      KernelSizes::estimate(qkit::multiply(grid), context.chunk),
      schedule.pixels);
  bandPatches = schedule.pixels * std::min(schedule.taskTiles, tiles);

  // An odd number of lines keeps the points out of each other's cache sets.
  int64_t patchBytes =
      llvm::alignTo(2 * points.getRunLength(), 4 * panels.lanes);
  int64_t pointBytes =
      llvm::alignTo(bandPatches * patchBytes, kBufferAlignment) |
      kBufferAlignment;
  int64_t inputBytes = form.countPoints() * pointBytes;
  Shape strides = getDenseStrides(
      {bandPatches, form.countPoints(), panels.blockChannels}, 4);
  tag = context.getThreadMemory(kBufferAlignment + inputBytes +
                                bandPatches * strides[0]);
  inputs = {b.offset(tag, int64_t{kBufferAlignment}),
            ElementKind::I16,
            {pointBytes, patchBytes, 2}};
  products = {b.offset(inputs.pointer, inputBytes), ElementKind::I32,
              toSizes(strides)};
}

WinogradEmitter::Patch WinogradEmitter::findPatch(Index number) const {
  Indices at = delinearize(number, b.indices(grid));
  Patch patch = {at[0]};
  for (size_t axis : {0, 1}) {
    Index even = at[axis + 1] * form.side;
    bool fits = shape[axis + 1].getStatic() % form.side == 0;
    patch.corner[axis] = fits ? even : even.min(shape[axis + 1] - form.side);
    patch.skipped[axis] = fits ? b.index(0) : even - patch.corner[axis];
  }
  return patch;
}

/// Each transform goes through memory between its two passes, since the points
/// of a patch outnumber the registers.
void WinogradEmitter::transformInputs(Index slot, const Patch &patch) const {
  int64_t span = form.getSpan(), lanes = 2 * panels.lanes;
  VectorType words = CodeBuilder::getVectorType(lanes, b.getI16Type());
  Value corner =
      walk.corners.locate(b, {patch.sample, patch.corner[0], patch.corner[1]});
  b.loop(0, points.getRunLength(), lanes, [&](Index channel) {
    Value from = b.offset(corner, channel);
    Value to = inputs.locate(b, {b.index(0), slot, channel});
    auto locate = [&](int64_t y, int64_t x) {
      return b.offset(to, (y * span + x) * inputs.strides[0]);
    };
    for (int64_t y = 0; y < span; ++y) {
      Line row;
      for (int64_t x = 0; x < span; ++x) {
        Value bytes = b.load(
            b.offset(from, y * walk.rowStride + x * walk.getPixelStride()),
            words.clone(b.getI8Type()));
        row.push_back({&b, b.emit<arith::ExtUIOp>(words, bytes)});
      }
      for (auto [x, value] : llvm::enumerate(transformInput(row)))
        b.store(locate(y, x), value.value);
    }
    for (int64_t x = 0; x < span; ++x) {
      Line column;
      for (int64_t y = 0; y < span; ++y)
        column.push_back({&b, b.loadAgain(locate(y, x), words)});
      for (auto [y, value] : llvm::enumerate(transformInput(column)))
        b.store(locate(y, x), value.value);
    }
  });
}

/// A last tile may multiply what an earlier band has left, which is never read.
void WinogradEmitter::multiply(Value panel, Index patches) const {
  int64_t pointBytes = panels.runSteps * panels.stepBytes;
  Tile tile(context, points, schedule, panels, ElementKind::I16,
            inputs.strides[1].getStatic());
  int64_t samplePatches = KernelSizes::estimate(qkit::multiply(grid), 1);
  PanelPrefetch prefetch = PanelPrefetch::among(
      b, llvm::divideCeilSigned(std::min(bandPatches, samplePatches),
                                schedule.pixels));
  // Far enough ahead for main memory.
  constexpr int64_t kLeastLead = 4096;
  int64_t lead = std::max(pointBytes, kLeastLead);
  b.loop(0, form.countPoints(), 1, [&](Index point) {
    Value weights = b.offset(panel, point * pointBytes);
    b.loop(0, patches.divideUp(schedule.pixels), 1, [&](Index ordinal) {
      Index slot = ordinal * schedule.pixels;
      Values sums = tile.addProducts(
          tile.loadFirstSums(schedule.pixels, panel),
          TapLoop{panels.runSteps, 4, panels.stepBytes},
          {inputs.locate(b, {point, slot}), weights,
           b.index(panels.headerBytes),
           prefetch.share(b.offset(weights, lead), pointBytes, ordinal)});
      Value first = products.locate(b, {slot, point});
      for (int64_t i = 0; i < std::ssize(sums); ++i)
        b.store(b.offset(first, i / schedule.vectors * products.strides[0] +
                                    i % schedule.vectors * panels.lanes * 4),
                sums[i]);
    });
  });
}

void WinogradEmitter::transformProducts(Index slot, const Patch &patch,
                                        Index block, Value panel) const {
  int64_t span = form.getSpan(), vectorBytes = 4 * panels.lanes;
  VectorType type = CodeBuilder::getVectorType(panels.lanes, b.getI32Type());
  Value first = products.locate(b, {slot});
  auto locate = [&](Index y, int64_t x, int64_t vector) {
    return b.offset(b.offset(first, y * (span * products.strides[1])),
                    x * products.strides[1] + vector * vectorBytes);
  };

  for (int64_t x = 0; x < span; ++x) {
    for (int64_t vector = 0; vector < schedule.vectors; ++vector) {
      Line column;
      for (int64_t y = 0; y < span; ++y)
        column.push_back({&b, b.load(locate(b.index(y), x, vector), type)});
      for (auto [y, value] : llvm::enumerate(transformProduct(column)))
        b.store(locate(b.index(static_cast<int64_t>(y)), x, vector),
                value.value);
    }
  }

  b.loop(patch.skipped[0], form.side, 1, [&](Index y) {
    SmallVector<Values> pixels(form.side);
    for (int64_t vector = 0; vector < schedule.vectors; ++vector) {
      Line row;
      for (int64_t x = 0; x < span; ++x)
        row.push_back({&b, b.load(locate(y, x, vector), type)});
      Value firstSums = b.load(b.offset(panel, vector * vectorBytes), type);
      for (auto [sums, value] : llvm::zip_equal(pixels, transformProduct(row)))
        sums.push_back(b.emit<arith::AddIOp>(
            b.emit<arith::ShRSIOp>((value * form.inverse).value,
                                   b.constant(type, form.shift)),
            firstSums));
    }
    results.forBlock(panels, block, [&](Index channel, int64_t count) {
      for (int64_t x = 0; x < form.side; ++x)
        b.branch(patch.skipped[1].isLess(x + 1), [&] {
          results.emitPixel(
              {patch.sample, patch.corner[0] + y, patch.corner[1] + x, channel},
              pixels[x], count);
        });
    });
  });
}

TaskCounter WinogradEmitter::emit() {
  auto countPatches = [grid = grid](const Frame &frame) {
    return frame.batch.builder->index(qkit::multiply(grid));
  };
  BandTask task(context, schedule, panels, countPatches, bandPatches);
  Index patches = task.end - task.begin;
  auto forEachPatch = [&](function_ref<void(Index, const Patch &)> body) {
    b.loop(0, patches, 1,
           [&](Index slot) { body(slot, findPatch(task.begin + slot)); });
  };

  b.branch(
      b.loadIndex(tag, 0).equals(task.band + 1), [] {},
      [&] {
        b.store(tag, (task.band + 1).value);
        forEachPatch([&](Index slot, const Patch &patch) {
          transformInputs(slot, patch);
        });
      });
  Value packed = addPanels(context, points, schedule);
  task.forEachBlock(packed, [&](Index block, Value panel) {
    multiply(panel, patches);
    forEachPatch([&](Index slot, const Patch &patch) {
      transformProducts(slot, patch, block, panel);
    });
  });
  return task.countTasks;
}

TaskCounter codegen::emitWinograd(CpuKernel &context, LayerOp op) {
  return WinogradEmitter(context, op).emit();
}
