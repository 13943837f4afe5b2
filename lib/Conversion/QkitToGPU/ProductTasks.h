//===- ProductTasks.h - A layer's work, cut up for thread blocks ----------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOGPU_PRODUCTTASKS_H
#define QKIT_CONVERSION_QKITTOGPU_PRODUCTTASKS_H

#include "GpuKernel.h"

#include "qkit/Schedule/TensorCores.h"

namespace qkit::codegen {

/// A task is some pixels by one block of channels, over one split of the depth.
///
/// Their order serves the second cache. Tasks that share pixels are neighbours,
/// as long as their weights fit it. Every other kernel goes backwards, and so
/// starts with what the one before it wrote last.
class ProductTasks {
public:
  struct Task {
    /// This counts all pixels of the chunk of samples.
    Index firstPixel;
    Index split, block, group;
    /// The block's first channel within its group.
    Index inGroup;
  };

  ProductTasks(GpuKernel &context, LayerOp op, const MmaLayout &layout);

  Task get(Index number) const;
  /// Pixels past the last repeat it.
  Index clamp(Index pixel) const {
    return hasWholeTasks() ? pixel : pixel.min(pixels - 1);
  }
  bool hasWholeTasks() const {
    return multiply(shape).divideExactly(layout.blockPixels).has_value();
  }

  /// Returns whether `view` has one stride from each pixel to the next.
  bool hasEvenPixels(const View &view) const;

  /// Returns a pixel's coordinates. For such a view they may be `inOneLine`, as
  /// if the first line went on through all pixels.
  Indices locate(Index pixel, bool inOneLine = false) const;

  /// Returns a counter of the threads that would take one task each.
  TaskCounter getThreadCounter() const;

  Index pixels, count;

private:
  const MmaLayout &layout;
  Sizes shape;
  Indices extents, grid;
  Value isReversed;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOGPU_PRODUCTTASKS_H
