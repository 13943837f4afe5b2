//===- TensorCores.cpp - Tiles and packing for tensor cores ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Schedule/TensorCores.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using namespace qkit;
using llvm::divideCeilSigned;

static int64_t countTileThreads(Algorithm algorithm) {
  return MmaLayout::kWarpThreads * (algorithm == Algorithm::Wgmma ? 4 : 1);
}

static int64_t countTaps(const Layer &layer) {
  return layer.window ? layer.window->rows.size * layer.window->columns.size
                      : 1;
}

static int64_t estimateCopyBytes(const Layer &layer) {
  int64_t bytes =
      layer.getDepth() / countTaps(layer) * getElementSize(layer.inputKind);
  return std::max<int64_t>(std::gcd(bytes, MmaLayout::kChunkBytes), 4);
}

/// Returns whether the copy engine could gather a stage of pixels at once.
static bool fitsTensorMap(const Layer &layer, const MmaLayout &layout) {
  constexpr int64_t kMostRows = 256;
  int64_t taps = countTaps(layer);
  // A stage must lie within one tap.
  int64_t unit = taps == 1 ? MmaLayout::kChunkBytes : layout.rowBytes;
  return layer.groups == 1 && layer.getDepth() / taps % unit == 0 &&
         layout.blockPixels <= kMostRows;
}

MmaLayout::MmaLayout(const Layer &layer, const Schedule &schedule)
    : ChannelBlocks(layer.getChannels(), layer.groups,
                    kMmaChannels * schedule.vectors * schedule.taskBlocks),
      algorithm(schedule.algorithm),
      tileThreads(countTileThreads(schedule.algorithm)),
      threads(tileThreads * schedule.taskTiles * schedule.taskBlocks),
      tilePixels(schedule.pixels),
      tileChannels(kMmaChannels * schedule.vectors),
      blockPixels(schedule.pixels * schedule.taskTiles),
      rowBytes(schedule.stageBytes), stageChunks(rowBytes / kChunkBytes),
      runChunks(divideCeilSigned(layer.getRunLength() *
                                     (algorithm == Algorithm::WordMma ? 2 : 1),
                                 kChunkBytes)),
      chunks(layer.getRuns() * runChunks), copyBytes(estimateCopyBytes(layer)),
      splitStages(divideCeilSigned(chunks, stageChunks * schedule.splits)),
      stages(splitStages * schedule.splits), slots(schedule.slots),
      lag(hasWarpgroups() && slots > 3 ? 1 : 0),
      ahead(std::min(slots - lag, splitStages)),
      hasProducer(hasWarpgroups() && fitsTensorMap(layer, *this)) {}

int64_t MmaLayout::getWeightBytes() const {
  int64_t plain = blockChannels * rowBytes;
  if (algorithm == Algorithm::NibbleMma)
    return plain / 2 + blockChannels * countSteps();
  return algorithm == Algorithm::WordMma ? plain / 2 : plain;
}

/// Returns the registers of a thread that copies and multiplies.
static int64_t countLockstepRegisters(const MmaLayout &layout) {
  using enum Algorithm;
  int64_t sums = layout.countThreadSums(),
          windows = layout.countWindows(layout.copyBytes);
  if (layout.hasWarpgroups())
    return sums * 5 / 4 + 2 * windows + 48;

  // Those of one step are in use while the next arrive.
  int64_t fragments = (layout.tilePixels + layout.tileChannels) / 4;
  if (layout.algorithm == WordMma)
    sums *= 2;
  if (layout.algorithm == BitMma || layout.algorithm == SpreadMma)
    sums += layout.tilePixels / 4;
  return sums + (layout.algorithm == Mma ? 2 : 3) * fragments + 2 * windows +
         44;
}

/// Returns the registers that each of a multiprocessor's threads can have. Each
/// of its four parts has a quarter of the warps, and hands them out in eights.
static int64_t shareRegisters(int64_t threads) {
  constexpr int64_t kOfLane = 512, kMostOfThread = 248;
  int64_t warps = divideCeilSigned(threads, 4 * MmaLayout::kWarpThreads);
  return std::min(kOfLane / warps / 8 * 8, kMostOfThread);
}

/// Returns the best use of the registers for so many blocks, if it has enough.
static Occupancy shareMultiprocessor(const MmaLayout &layout, int64_t blocks) {
  int64_t sums = layout.countThreadSums();
  if (!layout.hasProducer) {
    int64_t registers = shareRegisters(blocks * layout.threads);
    return {blocks, 0, registers, registers - countLockstepRegisters(layout)};
  }

  // Besides the sums: what an epilogue needs, and what the assembler wants for
  // a `wgmma` even before a trade.
  constexpr int64_t kLeastOthers = 44, kBeforeTrade = 26;
  int64_t group = layout.tileThreads;
  int64_t plain =
      shareRegisters(blocks * (layout.threads + MmaLayout::kWarpThreads));
  int64_t before = shareRegisters(blocks * (layout.threads + group));
  int64_t given = (before - Occupancy::kProducerRegisters) * group;
  int64_t traded =
      std::min<int64_t>(before + given / layout.threads / 8 * 8, 248);
  // A block that trades holds all its registers, and so keeps the next kernel
  // from starting early.
  if (plain >= std::min(traded, 2 * sums + kLeastOthers) ||
      before < layout.tileChannels / 2 + kBeforeTrade)
    return {blocks, MmaLayout::kWarpThreads, plain,
            plain - sums - kLeastOthers};
  return {blocks, group, traded, traded - sums - kLeastOthers};
}

Occupancy MmaLayout::planOccupancy(const Target &target) const {
  constexpr int64_t kReservedBytes = 1 << 10;
  for (int64_t blocks =
           target.sharedBytes / (getSharedBytes() + kReservedBytes);
       blocks > 1; --blocks)
    if (Occupancy each = shareMultiprocessor(*this, blocks);
        each.spareRegisters >= 0)
      return each;
  return shareMultiprocessor(*this, 1);
}

static llvm::Error checkTile(Algorithm algorithm, int64_t pixels,
                             int64_t vectors) {
  if (algorithm != Algorithm::Wgmma) {
    if (llvm::is_contained({16, 32, 64}, pixels) &&
        llvm::is_contained({4, 8}, vectors))
      return llvm::Error::success();
    return makeError("expects a warp's tile of 16, 32 or 64 pixels by 4 or 8 "
                     "vectors, but got {0} by {1}",
                     pixels, vectors);
  }
  if (llvm::is_contained({64, 128}, pixels) &&
      llvm::is_contained({4, 8, 16, 24, 32}, vectors) &&
      pixels * vectors <= 64 * 32)
    return llvm::Error::success();
  return makeError(
      "expects a warpgroup's tile of 64 pixels by 4, 8, 16, 24 or 32 "
      "vectors, or of 128 by up to 16, but got {0} by {1}",
      pixels, vectors);
}

llvm::Error qkit::checkTensorCoreTiles(const Schedule &schedule) {
  constexpr int64_t kMostSplits = 64, kMostSlots = 32;
  auto [algorithm, pixels, vectors, lines, tiles, blocks, splits, slots,
        stageBytes] = schedule;
  if (llvm::Error error = checkTile(algorithm, pixels, vectors))
    return error;
  bool isWgmma = algorithm == Algorithm::Wgmma;
  // The sums may take up to half of the registers.
  int64_t mostTiles = !isWgmma ? 8 : pixels * vectors > 64 * 16 ? 2 : 4;
  if (lines != 1 || !llvm::is_contained({1, 2, 4}, tiles) ||
      !llvm::is_contained({1, 2, 4}, blocks) || tiles * blocks > mostTiles)
    return makeError("expects one line and up to {0} tiles, 1, 2 or 4 each "
                     "way, but got {1} by {2} by {3}",
                     mostTiles, lines, tiles, blocks);
  if (slots < 2 || slots > kMostSlots ||
      !llvm::is_contained({isWgmma ? 64 : 32, 64, 128}, stageBytes))
    return makeError("expects 2 to {0} slots for stages of {1}64 or 128 bytes, "
                     "but got {2} for {3}",
                     kMostSlots, isWgmma ? "" : "32, ", slots, stageBytes);

  // Any GPU lets a block have 99 KiB, and Hopper 227.
  int64_t mostBytes = (isWgmma ? 224 : 96) << 10;
  if (int64_t bytes =
          slots * stageBytes *
          (pixels * tiles + MmaLayout::kMmaChannels * vectors * blocks);
      bytes > mostBytes)
    return makeError("expects a ring of up to {0} bytes, but got {1}",
                     mostBytes, bytes);
  if (splits < 1 || splits > kMostSplits)
    return makeError("expects 1 to {0} splits, but got {1}", kMostSplits,
                     splits);
  return llvm::Error::success();
}
