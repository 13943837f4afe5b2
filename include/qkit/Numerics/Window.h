//===- Window.h - Geometry of sliding windows -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_WINDOW_H
#define QKIT_NUMERICS_WINDOW_H

#include <cstdint>

namespace qkit {

/// A window along one axis of an image.
struct WindowAxis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padBefore = 0;
  int64_t padAfter = 0;

  int64_t locate(int64_t output, int64_t tap) const {
    return output * stride + tap * dilation - padBefore;
  }

  /// Returns the distance from the first tap to just past the last.
  int64_t getSpan() const { return (size - 1) * dilation + 1; }
  /// Returns how many windows lie wholly in a padded image of that size.
  int64_t countWindows(int64_t imageSize) const {
    int64_t slack = padBefore + imageSize + padAfter - getSpan();
    return slack < 0 ? 0 : slack / stride + 1;
  }
};

struct Window {
  WindowAxis rows, columns;
};

} // namespace qkit

#endif // QKIT_NUMERICS_WINDOW_H
