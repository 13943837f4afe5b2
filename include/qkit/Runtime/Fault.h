//===- Fault.h - Inputs that make a run fail ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_FAULT_H
#define QKIT_RUNTIME_FAULT_H

#include <stdint.h>

namespace qkit {

/// What is wrong with the values that a model was given. Compiled code reports
/// it in numbers, and the status of a failed run is its `kind`.
struct Fault {
  enum class Kind : int32_t {
    None,
    /// The index `value` at `position`, in a table of `limit` rows.
    IndexOutOfRange,
    /// The length or offset `value` at `position`. `limit` is the offset before
    /// it, or the number of indices.
    NegativeLength,
    LengthTooLong,
    FirstOffsetNotZero,
    OffsetGoesBack,
    OffsetTooLarge,
    /// `position` bags hold `value` of `limit` indices.
    BagsFallShort,
    /// There are `value` weights for `limit` indices.
    WeightsMiscounted,
    /// Row `position` has the f32 with the bits `value` in column `limit`.
    NotFinite,
    /// Row `position` spans the f32s with the bits `value` and `limit`.
    RowTooWide,
    /// There is no memory to note where `value` bags start.
    NoMemory,
    /// The index `value` at `position`, on an axis of size `limit`.
    IndexOutsideAxis,
  };

  Kind kind = Kind::None;
  int64_t position = 0, value = 0, limit = 0;
};

} // namespace qkit

#endif // QKIT_RUNTIME_FAULT_H
