//===- Packing.h - Weights in reading order -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_SCHEDULE_PACKING_H
#define QKIT_SCHEDULE_PACKING_H

#include "qkit/Schedule/ChannelBlocks.h"
#include "qkit/Schedule/Schedule.h"

namespace qkit {

/// The packed form of a layer: one *panel* for each block of output channels,
/// which a tile reads from start to end.
///
///     panel = the block's first sums, then [run][step][channel][depth]
///
/// So one vector load gives each lane the `depth` weights that its channel
/// multiplies in one step. With 8 channels and a depth of 4, the weights
/// `w[channel][k]` lie as `w00 w01 w02 w03 w10 ... w73`, then `w04 ...`.
/// Channels past the end of a group, and weights past the end of a run, are 0.
///
/// A depthwise layer counts as one group here. A binary layer has no first
/// sums. For `nibbles`, its step is the low nibbles of the block, each in a
/// byte, and then the high ones.
///
/// For `tiles`, all steps of one vector come before those of the next, so that
/// what a matrix register loads is contiguous.
struct PanelLayout : ChannelBlocks {
  PanelLayout(const Layer &layer, const Target &target,
              const Schedule &schedule);

  /// The sums in one vector.
  int64_t lanes;
  int64_t runSteps;
  /// For `tiles`: the steps in a matrix register. They divide those of a run.
  int64_t tileSteps = 0;
  int64_t headerBytes, stepBytes, panelBytes;

  int64_t getSize() const { return blocks * panelBytes; }
  /// Returns the bytes of one vector's weights in a panel.
  int64_t getVectorBytes() const {
    return (panelBytes - headerBytes) / (blockChannels / lanes);
  }
};

/// Writes the panels into `packed`, which holds `getSize()` zero bytes.
void packWeights(const Layer &layer, const Target &target,
                 const Schedule &schedule, MutableArrayRef<char> packed);

} // namespace qkit

#endif // QKIT_SCHEDULE_PACKING_H
