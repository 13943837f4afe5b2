//===- RoundedHead.h - A row that a few threads round ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOGPU_ROUNDEDHEAD_H
#define QKIT_CONVERSION_QKITTOGPU_ROUNDEDHEAD_H

#include "WarpRow.h"

namespace qkit::codegen {

/// A thread's part of a row, as `qkit.round_rows` gives it.
struct RoundedHead {
  /// So many channels fill one `mma`.
  static constexpr int64_t kSpan = 32;

  /// `threads` share the row, and their lanes are multiples of `distance`
  /// apart. Member `m` has word `m` of each `threads` words. A `view` of bytes
  /// has been rounded already.
  RoundedHead(const View &view, Indices row, int64_t width, int64_t threads,
              int64_t distance, Index member);

  /// Four codes in each `i32`, with zeros up to a whole span.
  Values words;
  Value step;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOGPU_ROUNDEDHEAD_H
