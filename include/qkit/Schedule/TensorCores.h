//===- TensorCores.h - Tiles and packing for mma --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_SCHEDULE_TENSORCORES_H
#define QKIT_SCHEDULE_TENSORCORES_H

#include "qkit/Schedule/ChannelBlocks.h"
#include "qkit/Schedule/Schedule.h"

namespace qkit {

/// A layer as an implicit matrix product, in the form that a thread block takes
/// through its shared memory.
///
/// The depth is cut into *chunks* of 16 bytes, each within one run, and four
/// chunks are a *stage*. A stage in shared memory has a row of 64 bytes for
/// each pixel and for each channel. `ldmatrix` reads one chunk of eight rows at
/// a time, which would meet in two of the eight groups of banks. So row `r`
/// keeps chunk `c` in place `c xor (r / 2 mod 4)`.
///
/// Weights are packed as they will lie there:
///
///     [block of channels][stage][row][swizzled chunk]
///
/// An `mma` gives thread `t` of a quad the columns `2t` and `2t + 1` of 8. The
/// rows are permuted so that, over all the `mma`s of its warp, those add up to
/// adjacent channels, which it can store at once. With 4 vectors, thread 1 has
/// channels 8 to 15, in rows 2, 3, 10, 11, 18, 19, 26 and 27.
struct MmaLayout : ChannelBlocks {
  static constexpr int64_t kWarpThreads = 32;
  /// The pixels and the channels of one instruction.
  static constexpr int64_t kMmaPixels = 16, kMmaChannels = 8;
  static constexpr int64_t kChunkBytes = 16, kStageChunks = 4;
  static constexpr int64_t kRowBytes = kChunkBytes * kStageChunks;
  /// The stages in shared memory: one is multiplied while the others arrive.
  static constexpr int64_t kSlots = 3;

  /// Serves integers as well as the indices of emitted code.
  template <typename Integer>
  static Integer locateChunk(Integer row, Integer chunk) {
    return row * kRowBytes + (chunk ^ (row / 2 % kStageChunks)) * kChunkBytes;
  }

  MmaLayout(const Layer &layer, const Schedule &schedule);

  int64_t threads, warpChannels, blockPixels;
  int64_t runChunks, chunks;
  /// Those of one split, and those of all. Weights past the depth are 0.
  int64_t splitStages, stages;

  int64_t getSlotBytes() const {
    return (blockPixels + blockChannels) * kRowBytes;
  }
  int64_t getPanelBytes() const { return stages * blockChannels * kRowBytes; }
};

/// Writes the weights into `packed`, which holds `blocks` panels of zeros.
void packForMma(const Layer &layer, const MmaLayout &layout,
                MutableArrayRef<char> packed);

/// Returns `[block][channel]` i32s: the first sums, or for a binary layer the
/// number of weights that are 1.
Tensor packFirstSums(const Layer &layer, const MmaLayout &layout);

/// Returns a row of all stages, with ones where there is a weight.
std::string makeDepthMask(const Layer &layer, const MmaLayout &layout);

Schedule chooseWarpTiles(const Layer &layer, Algorithm algorithm);
llvm::Error checkWarpTiles(const Schedule &schedule);

} // namespace qkit

#endif // QKIT_SCHEDULE_TENSORCORES_H
