//===- AttentionFragments.h - Keys and values for tensor cores ------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOGPU_ATTENTIONFRAGMENTS_H
#define QKIT_CONVERSION_QKITTOGPU_ATTENTIONFRAGMENTS_H

#include "../Kernels/Attention.h"
#include "GpuKernel.h"
#include "RoundedHead.h"

namespace qkit::codegen {

/// The first phase of attention leaves keys and values as `mma` takes them, so
/// that a lane loads four words at once. The codes of 16 tokens are
///
///     keys:    [32 channels][lane][tile of 8 tokens][16 channels]
///     values:  [32 channels][lane][tile of 8 channels]
///
/// Any token may stand in any column of a tile of keys, and any channel in any
/// column of a tile of values. They are chosen so that thread `t` of a quad
/// gets the scores of tokens `4t` to `4t + 3` of each 16, which is how the next
/// `mma` takes its left operand, and then the results of those channels.
struct AttentionFragments : AttentionPhase {
  static constexpr int64_t kSpan = RoundedHead::kSpan;

  using AttentionPhase::AttentionPhase;

  /// Returns a lane's four words, among the codes of 16 tokens from `first` on.
  Value locateWords(Role role, Index sample, Index head, Index first,
                    Index span, Index lane) const {
    using enum AttentionLayout::Part;
    return b.offset(
        locate(role == Role::Keys ? KeyCodes : ValueCodes, sample, head, first),
        (span * kWarpThreads + lane) * 16);
  }

  Value locateStep(Role role, Index sample, Index head, Index token) const {
    using enum AttentionLayout::Part;
    return locate(role == Role::Keys ? KeySteps : ValueSteps, sample, head,
                  token);
  }
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOGPU_ATTENTIONFRAGMENTS_H
