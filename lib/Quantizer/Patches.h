//===- Patches.h - What a layer's weights are multiplied by ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_PATCHES_H
#define QKIT_QUANTIZER_PATCHES_H

#include "qkit/Dialect/IR/QkitOps.h"

namespace qkit {

/// Gathers, over some float inputs of one shape, the vectors that a layer's
/// weights meet: `[taps, input channels]` for each pixel of its result, padding
/// included.
class Patches {
public:
  /// With `keepsSome`, it keeps an even share of patches from each of the
  /// inputs.
  Patches(WeightedOp op, int64_t inputCount, bool keepsSome);

  void add(const Tensor &input);

  /// Returns the mean of all patches, and not only of those kept.
  std::vector<double> getMean() const;
  /// Returns `[count, taps, input channels]`.
  Tensor getKept() const { return kept->slice(0, keptCount); }

private:
  void measure(ArrayRef<int64_t> inputShape);
  template <typename T>
  void read(ArrayRef<T> input, int64_t patch, MutableArrayRef<T> values) const;

  WeightedOp op;
  int64_t inputCount, added = 0;
  bool keepsSome;

  Window window;
  /// The input as images, and the rows and columns of the result.
  int64_t images = 0, height = 1, width = 1, channels = 0, rows = 1,
          columns = 1;
  int64_t length = 0, keptPerInput = 0, keptCount = 0;
  std::vector<double> inputSum;
  std::optional<Tensor> kept;
};

} // namespace qkit

#endif // QKIT_QUANTIZER_PATCHES_H
