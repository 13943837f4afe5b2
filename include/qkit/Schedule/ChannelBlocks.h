//===- ChannelBlocks.h - Output channels, cut into blocks -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_SCHEDULE_CHANNELBLOCKS_H
#define QKIT_SCHEDULE_CHANNELBLOCKS_H

#include "llvm/Support/MathExtras.h"

#include <cstdlib>
#include <utility>

namespace qkit {

/// A layer's output channels in blocks of one size. No block spans two groups,
/// so the last of each group may be short.
struct ChannelBlocks {
  ChannelBlocks(int64_t channels, int64_t groups, int64_t blockChannels)
      : blockChannels(blockChannels), groupChannels(channels / groups),
        groupBlocks(llvm::divideCeilSigned(groupChannels, blockChannels)),
        blocks(groups * groupBlocks) {}

  /// Returns the block of `channel`, and its place there.
  std::pair<int64_t, int64_t> findChannel(int64_t channel) const {
    auto [group, inGroup] = std::div(channel, groupChannels);
    auto [block, inBlock] = std::div(inGroup, blockChannels);
    return {group * groupBlocks + block, inBlock};
  }

  int64_t blockChannels, groupChannels, groupBlocks, blocks;
};

} // namespace qkit

#endif // QKIT_SCHEDULE_CHANNELBLOCKS_H
