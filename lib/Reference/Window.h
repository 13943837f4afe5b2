//===- Window.h - Where the taps of a window lie --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_REFERENCE_WINDOW_H
#define QKIT_REFERENCE_WINDOW_H

#include "Operand.h"

#include <array>

namespace qkit::reference {

/// A window along the rows or the columns of an image.
struct Taps {
  /// Returns the row or column of a tap, which may be in the padding.
  int64_t locate(int64_t output, int64_t tap) const {
    return output * stride + tap * dilation - padBefore;
  }

  int64_t count, stride, dilation, padBefore, padAfter;
};

/// Each of the shapes is `[rows, columns]`, and so is the result.
template <typename Op>
std::array<Taps, 2> placeTaps(Op op, ArrayRef<int64_t> image,
                              ArrayRef<int64_t> kernel,
                              ArrayRef<int64_t> dilations) {
  auto place = [&](size_t axis) {
    Taps taps = {kernel[axis], op.getStrides()[axis], dilations[axis],
                 op.getPads()[axis], op.getPads()[axis + 2]};
    if (!op.getAutoPad())
      return taps;
    int64_t outputs = llvm::divideCeilSigned(image[axis], taps.stride);
    int64_t lastTap = taps.locate(outputs - 1, taps.count - 1);
    int64_t missing = std::max<int64_t>(lastTap + 1 - image[axis], 0);
    taps.padBefore = taps.padAfter = missing / 2;
    (op.getAutoPad() == AutoPad::SameUpper ? taps.padAfter : taps.padBefore) +=
        missing % 2;
    return taps;
  };
  return {place(0), place(1)};
}

} // namespace qkit::reference

#endif // QKIT_REFERENCE_WINDOW_H
