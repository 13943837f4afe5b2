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
/// The depth is cut into *chunks* of 16 bytes, each within one run. Two chunks
/// are a *step*, which one instruction takes, and up to four steps are a
/// *stage*. A stage lies in one *slot* of a ring, with a row for each pixel,
/// and then the weights as `MmaWeights.h` describes. Tensor cores read one
/// chunk of eight rows at a time, which would meet in the same banks. So a row
/// of 128 bytes keeps chunk `c` in place `c xor (row mod 8)`, one of 64 bytes
/// in `c xor (row / 2 mod 4)`, and one of 32 in `c xor (row / 4 mod 2)`. These
/// are the swizzles that `wgmma` knows.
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
  int64_t countSteps() const { return rowBytes / kMmaBytes; }
  int64_t getPixelBytes() const { return blockPixels * rowBytes; }
  int64_t getSlotBytes() const { return getPixelBytes() + getWeightBytes(); }
  /// The ring, and a producer's two barriers for each of its slots.
  int64_t getSharedBytes() const {
    return hasProducer ? slots * (getSlotBytes() + 2 * kBarrierBytes)
                       : std::min(slots, splitStages) * getSlotBytes();
  }

  /// Returns the pixels that a thread copies, in pieces of `bytes`.
  int64_t countWindows(int64_t bytes) const {
    return llvm::divideCeilSigned(getPixelBytes(), threads * bytes);
  }

  /// The weights of one stage, and of all.
  int64_t getWeightBytes() const;
  int64_t getPanelBytes() const { return stages * getWeightBytes(); }
  bool hasWarpgroups() const { return tileThreads > kWarpThreads; }
  int64_t countThreadSums() const {
    return blockPixels * blockChannels / threads;
  }
  /// Fits as many blocks as should need no spills.
  Occupancy planOccupancy(const Target &target) const;

  Algorithm algorithm;

  /// A tile is the work of a warp, or for `wgmma` of four.
  int64_t tileThreads, threads, tilePixels, tileChannels, blockPixels;
  int64_t rowBytes, stageChunks, runChunks, chunks;

  /// The widest copy that the input's pixels are likely to allow.
  int64_t copyBytes;
  /// Those of one split, and those of all. Weights past the depth are 0.
  int64_t splitStages, stages;
  /// Without a producer, the multiplies of `lag` stages may go on while the
  /// next stage starts, and `ahead` stages are there or on their way.
  int64_t slots, lag, ahead;
  /// Whether a block has a producer, which drives the copy engine. Some
  /// layouts in memory rule that out too, and the emitter then clears this.
  bool hasProducer;
};

llvm::Error checkTensorCoreTiles(const Schedule &schedule);

} // namespace qkit

#endif // QKIT_SCHEDULE_TENSORCORES_H
