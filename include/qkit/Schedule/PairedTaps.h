//===- PairedTaps.h - Depthwise filters, two taps at a time ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_SCHEDULE_PAIREDTAPS_H
#define QKIT_SCHEDULE_PAIREDTAPS_H

#include "qkit/Schedule/Layer.h"

namespace qkit {

/// Two taps of a window, each a row and a column, whose inputs are interleaved
/// to meet their weights in one instruction.
struct TapPair {
  using Tap = std::pair<int64_t, int64_t>;
  Tap first, second;
  /// If set, the first tap is counted in another pair, and has no weight here.
  bool repeatsFirst = false;
};

/// Pairs taps so that neighbouring windows share most of their interleavings:
/// each row with the next, and in an odd last row each column with the next.
SmallVector<TapPair> pairTaps(const Window &window);

/// x86 interleaves within each 16 bytes. Returns which of a block's channels
/// is then in a lane of its two vectors, which have `lanes` each.
int64_t getInterleavedChannel(int64_t lane, int64_t lanes);

/// Returns a depthwise layer with a run for each pair, and with its channels in
/// the order of their lanes.
Layer arrangePairs(const Layer &layer, int64_t lanes);

} // namespace qkit

#endif // QKIT_SCHEDULE_PAIREDTAPS_H
