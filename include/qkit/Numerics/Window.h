//===- Window.h - Geometry of sliding windows -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_WINDOW_H
#define QKIT_NUMERICS_WINDOW_H

#include <cstdint>

namespace qkit {

/// A window along one axis of an image. Tap `k` of output `o` reads position
/// `o * stride + k * dilation - padBefore`.
struct WindowAxis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padBefore = 0;
  int64_t padAfter = 0;

  /// Returns the distance from the first tap to just past the last.
  int64_t getSpan() const { return (size - 1) * dilation + 1; }
};

struct Window {
  WindowAxis rows, columns;
};

} // namespace qkit

#endif // QKIT_NUMERICS_WINDOW_H
