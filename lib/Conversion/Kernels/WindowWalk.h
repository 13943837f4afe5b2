//===- WindowWalk.h - Where a layer finds its input -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_WINDOWWALK_H
#define QKIT_CONVERSION_KERNELS_WINDOWWALK_H

#include "KernelContext.h"

namespace qkit::codegen {

/// The runs of a layer's windows, as constant offsets into an input whose
/// padding is stored. A matmul has one run.
struct WindowWalk {
  WindowWalk(KernelContext &context, LayerOp op, int64_t runs);

  /// Returns the input's offset at each `bytes` of each run of that `length`.
  Shape getOffsets(int64_t length, int64_t bytes) const;
  int64_t getPixelStride() const {
    return corners.strides.end()[-2].getStatic();
  }

  /// From the coordinates of a result's pixel to its first tap.
  View corners;
  /// A window has `rows` rows of `rowRuns` runs. The strides are in bytes.
  int64_t rows = 1, rowRuns = 1, rowStride = 0, runStride = 0;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_WINDOWWALK_H
