//===- TensorCores.h - Tiles and packing for tensor cores -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_SCHEDULE_TENSORCORES_H
#define QKIT_SCHEDULE_TENSORCORES_H

#include "qkit/Schedule/ChannelBlocks.h"
#include "qkit/Schedule/Schedule.h"

namespace qkit {

/// How the blocks of a kernel share a multiprocessor.
struct Occupancy {
  static constexpr int64_t kProducerRegisters = 24;

  /// A producer is one warp, or a whole warpgroup that gives most of its
  /// registers to the others.
  bool tradesRegisters() const { return producerThreads > 32; }

  int64_t blocks, producerThreads;
  /// Those of a thread that multiplies, and how many of them it could do
  /// without.
  int64_t registers, spareRegisters;
};

/// A layer as an implicit matrix product, in the form that a thread block takes
/// through its shared memory.
///
/// The depth is cut into *chunks* of 16 bytes, each within one run, and four or
/// eight chunks are a *stage*. A stage lies in one *slot* of a ring, with a row
/// for each pixel and then for each channel. Tensor cores read one chunk of
/// eight rows at a time, which would meet in the same banks. So a row of 128
/// bytes keeps chunk `c` in place `c xor (row mod 8)`, and one of 64 bytes in
/// `c xor (row / 2 mod 4)`. These are the swizzles that `wgmma` knows.
///
/// Weights are packed as they will lie there:
///
///     [block of channels][stage][row][swizzled chunk]
///
/// Thread `t` of a quad gets the columns `2t` and `2t + 1` of each 8. The rows
/// are permuted so that those add up to *strips* of adjacent channels, which it
/// can store at once, and so that the strips of a quad are adjacent too. With
/// strips of 8, thread 1 has channels 8 to 15 in rows 2, 3, 10, 11, 18, 19, 26
/// and 27, and channels 40 to 47 in the rows 32 further on.
struct MmaLayout : ChannelBlocks {
  static constexpr int64_t kWarpThreads = 32, kQuadThreads = 4;
  /// The pixels of a warp and the channels of a vector, in one instruction.
  static constexpr int64_t kMmaPixels = 16, kMmaChannels = 8;
  /// The bytes of a chunk, and of the depth of one instruction.
  static constexpr int64_t kChunkBytes = 16, kMmaBytes = 32;
  static constexpr int64_t kBarrierBytes = 8;

  MmaLayout(const Layer &layer, const Schedule &schedule);

  /// Serves integers as well as the indices of emitted code.
  template <typename Integer>
  Integer locateChunk(Integer row, Integer chunk) const {
    return row * rowBytes +
           (chunk ^ (row / (8 / stageChunks) % stageChunks)) * kChunkBytes;
  }
  int64_t getSlotBytes() const {
    return (blockPixels + blockChannels) * rowBytes;
  }
  /// The ring, and two barriers for each of its slots.
  int64_t getSharedBytes() const {
    return slots * (getSlotBytes() + 2 * kBarrierBytes);
  }
  /// The weights of one stage, and of all.
  int64_t getWeightBytes() const { return blockChannels * rowBytes; }
  int64_t getPanelBytes() const { return stages * getWeightBytes(); }
  bool hasWarpgroups() const { return tileThreads > kWarpThreads; }
  int64_t countThreadSums() const {
    return blockPixels * blockChannels / threads;
  }
  /// Fits as many blocks as should need no spills.
  Occupancy planOccupancy(const Target &target) const;

  /// A tile is the work of a warp, or for `wgmma` of four.
  int64_t tileThreads, threads, tileChannels, blockPixels;
  int64_t rowBytes, stageChunks, runChunks, chunks;
  /// Those of one split, and those of all. Weights past the depth are 0.
  int64_t splitStages, stages;
  /// Without a producer, the multiplies of `lag` stages may go on while the
  /// next stage starts, and the copies of `ahead` stages are on their way.
  int64_t slots, lag, ahead;
  /// Whether a block has a producer, which drives the copy engine. Some
  /// layouts in memory rule that out too, and the emitter then clears this.
  bool hasProducer;
};

/// Writes the weights into `packed`, which holds `blocks` panels of zeros.
void packForMma(const Layer &layer, const MmaLayout &layout,
                int64_t stripChannels, MutableArrayRef<char> packed);

/// Returns `[block][channel]` i32s: the first sums, or for a binary layer the
/// number of weights that are 1.
Tensor packFirstSums(const Layer &layer, const MmaLayout &layout);

/// Returns a row of all stages, with ones where there is a weight.
std::string makeDepthMask(const Layer &layer, const MmaLayout &layout);

/// Returns a convolution for an input whose pixels have `padded` channels where
/// they had `channels`. The new ones meet weights of 0.
Layer padInputChannels(Layer layer, int64_t channels, int64_t padded);

llvm::Error checkTensorCoreTiles(const Schedule &schedule);

} // namespace qkit

#endif // QKIT_SCHEDULE_TENSORCORES_H
