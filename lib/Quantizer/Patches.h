//===- Patches.h - What a layer's weights are multiplied by ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_PATCHES_H
#define QKIT_QUANTIZER_PATCHES_H

#include "qkit/Dialect/IR/QkitOps.h"
#include "qkit/Numerics/ErrorFeedback.h"

namespace qkit {

/// Reads, from some float inputs, the vectors that a layer's weights meet:
/// `[taps, input channels]` for each pixel of its result, padding included.
class Patches {
public:
  Patches(WeightedOp op, int64_t inputCount) : op(op), inputCount(inputCount) {}

  /// Gives an even share of the patches to `feedback`, unless that is null.
  void add(const Tensor &input, ErrorFeedback *feedback);

  /// Returns the mean of all patches, and not only of that share.
  std::vector<double> getMean() const;

private:
  void measure(ArrayRef<int64_t> inputShape);
  void read(ArrayRef<float> input, int64_t patch,
            MutableArrayRef<float> values) const;
  void addToSums(ArrayRef<float> input);

  WeightedOp op;
  int64_t inputCount;

  Window window;
  /// The input as images, and the rows and columns of the result.
  int64_t images = 0, height = 1, width = 1, channels = 0, rows = 1,
          columns = 1;
  int64_t patchCount = 0, givenCount = 0;
  std::vector<double> sums;
};

} // namespace qkit

#endif // QKIT_QUANTIZER_PATCHES_H
