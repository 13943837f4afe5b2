//===- TensorCores.cpp - Tiles and packing for mma ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Schedule/TensorCores.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <bit>

using namespace qkit;
using llvm::divideCeilSigned;

MmaLayout::MmaLayout(const Layer &layer, const Schedule &schedule)
    : ChannelBlocks(layer.getChannels(), layer.groups,
                    kMmaChannels * schedule.vectors * schedule.taskBlocks),
      threads(kWarpThreads * schedule.taskTiles * schedule.taskBlocks),
      warpChannels(kMmaChannels * schedule.vectors),
      blockPixels(schedule.pixels * schedule.taskTiles),

      runChunks(divideCeilSigned(layer.getRunLength(), kChunkBytes)),
      chunks(layer.getRuns() * runChunks),
      splitStages(divideCeilSigned(chunks, kStageChunks * schedule.splits)),
      stages(splitStages * schedule.splits) {}

static int64_t getRow(const MmaLayout &layout, int64_t inBlock) {
  auto [warp, inWarp] = std::div(inBlock, layout.warpChannels);
  auto [thread, inThread] = std::div(inWarp, layout.warpChannels / 4);
  return warp * layout.warpChannels + inThread / 2 * MmaLayout::kMmaChannels +
         thread * 2 + inThread % 2;
}

template <typename Weight>
static void packAs(const Layer &layer, const MmaLayout &layout, char *packed) {
  constexpr int64_t kChunkBytes = MmaLayout::kChunkBytes;
  const Weight *source = layer.weights.getValues<Weight>().data();
  int64_t stageBytes = layout.blockChannels * MmaLayout::kRowBytes;
  for (int64_t channel = 0; channel < layer.getChannels(); ++channel) {
    auto [block, inBlock] = layout.findChannel(channel);
    int64_t row = getRow(layout, inBlock);
    for (int64_t chunk = 0; chunk < layout.chunks; ++chunk) {
      auto [stage, inStage] = std::div(chunk, MmaLayout::kStageChunks);
      int64_t count =
          std::min(kChunkBytes, layer.getRunLength() -
                                    chunk % layout.runChunks * kChunkBytes);
      std::copy_n(source, count,
                  packed + block * layout.getPanelBytes() + stage * stageBytes +
                      MmaLayout::locateChunk(row, inStage));
      source += count;
    }
  }
}

void qkit::packForMma(const Layer &layer, const MmaLayout &layout,
                      MutableArrayRef<char> packed) {
  (layer.isBinary() ? packAs<uint8_t> : packAs<int16_t>)(layer, layout,
                                                         packed.data());
}

Tensor qkit::packFirstSums(const Layer &layer, const MmaLayout &layout) {
  Tensor packed(ElementKind::I32, layout.blocks * layout.blockChannels);
  MutableArrayRef<int32_t> sums = packed.getValues<int32_t>();
  llvm::fill(sums, 0);
  for (int64_t channel = 0; channel < layer.getChannels(); ++channel) {
    auto [block, inBlock] = layout.findChannel(channel);
    int32_t &sum = sums[block * layout.blockChannels + inBlock];
    if (!layer.isBinary()) {
      sum = static_cast<int32_t>(layer.getFirstSum(channel));
      continue;
    }
    for (uint8_t bits : layer.weights.slice(channel, 1).getValues<uint8_t>())
      sum += std::popcount(bits);
  }
  return packed;
}

std::string qkit::makeDepthMask(const Layer &layer, const MmaLayout &layout) {
  std::string mask(layout.stages * MmaLayout::kRowBytes, 0);
  for (int64_t run = 0; run < layer.getRuns(); ++run)
    std::fill_n(mask.begin() + run * layout.runChunks * MmaLayout::kChunkBytes,
                layer.getRunLength(), '\xFF');
  return mask;
}

llvm::Error qkit::checkWarpTiles(const Schedule &schedule) {
  // A block has 48 KiB of shared memory without asking for more.
  constexpr int64_t kMostRows =
      (48 << 10) / (MmaLayout::kSlots * MmaLayout::kRowBytes);
  constexpr int64_t kMostWarps = 8, kMostSplits = 64;
  auto [algorithm, pixels, vectors, lines, tiles, blocks, splits] = schedule;
  if (!llvm::is_contained({16, 32, 64}, pixels) ||
      !llvm::is_contained({4, 8}, vectors))
    return makeError("expects a warp's tile of 16, 32 or 64 pixels by 4 or 8 "
                     "vectors, but got {0} by {1}",
                     pixels, vectors);
  if (lines != 1 || !llvm::is_contained({1, 2, 4}, tiles) ||
      !llvm::is_contained({1, 2, 4}, blocks) || tiles * blocks > kMostWarps)
    return makeError("expects one line and up to {0} warps, 1, 2 or 4 each "
                     "way, but got {1} by {2} by {3}",
                     kMostWarps, lines, tiles, blocks);
  if (int64_t rows =
          pixels * tiles + MmaLayout::kMmaChannels * vectors * blocks;
      rows > kMostRows)
    return makeError("expects a task of up to {0} pixels and channels, but got "
                     "{1}",
                     kMostRows, rows);
  if (splits < 1 || splits > kMostSplits)
    return makeError("expects 1 to {0} splits, but got {1}", kMostSplits,
                     splits);
  return llvm::Error::success();
}

/// Estimates cycles from a data-centre GPU's published rates.
static int64_t estimateCycles(const Layer &layer, const Schedule &schedule) {
  constexpr int64_t kMultiprocessors = 128, kBytesPerCycle = 32;
  constexpr int64_t kProductsPerCycle = 4096, kStageLatency = 200;
  constexpr int64_t kLaunchCycles = 4000;
  MmaLayout layout(layer, schedule);
  int64_t pixels = layer.lines * layer.width;
  int64_t tasks = divideCeilSigned(pixels, layout.blockPixels) * layout.blocks *
                  schedule.splits;
  int64_t products =
      layout.blockPixels * layout.blockChannels * MmaLayout::kRowBytes;
  int64_t busy = divideCeilSigned(tasks, kMultiprocessors) *
                 std::max(products / kProductsPerCycle,
                          layout.getSlotBytes() / kBytesPerCycle);
  int64_t cycles = layout.splitStages * std::max(busy, kStageLatency);
  if (schedule.splits == 1)
    return cycles;
  // Each partial sum is written and read.
  int64_t sumBytes = 8 * schedule.splits * pixels * layer.getChannels();
  return cycles + kLaunchCycles +
         sumBytes / (kMultiprocessors * kBytesPerCycle);
}

Schedule qkit::chooseWarpTiles(const Layer &layer, Algorithm algorithm) {
  // Pixels and vectors of a warp, and warps each way. Of equals, the first and
  // so the smallest wins.
  constexpr std::array<std::array<int64_t, 4>, 7> kTiles = {{{16, 4, 2, 1},
                                                             {16, 4, 2, 2},
                                                             {16, 4, 1, 4},
                                                             {32, 4, 2, 2},
                                                             {32, 4, 4, 1},
                                                             {64, 4, 2, 2},
                                                             {64, 4, 2, 4}}};
  SmallVector<Schedule, 0> trials;
  for (int64_t splits : {1, 2, 4, 8, 16})
    for (auto [pixels, vectors, tiles, blocks] : kTiles)
      if (splits == 1 || algorithm == Algorithm::Mma)
        trials.push_back(
            {algorithm, pixels, vectors, 1, tiles, blocks, splits});
  return std::ranges::min(trials, {}, [&](const Schedule &trial) {
    return estimateCycles(layer, trial);
  });
}
