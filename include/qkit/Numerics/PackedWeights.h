//===- PackedWeights.h - The bytes of qkit.unpack -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_PACKEDWEIGHTS_H
#define QKIT_NUMERICS_PACKEDWEIGHTS_H

#include "qkit/Numerics/Tensor.h"

#include "llvm/Support/MathExtras.h"

#include <vector>

namespace qkit {

/// The sizes of packed weights. `qkit.unpack` describes their layout.
struct PackedLayout {
  static constexpr int64_t kGroup = 32, kPanel = 16, kLineBytes = 64;
  static constexpr int kNibbleZero = 8, kLargestFactor = 15;

  /// Takes `[K, O]`, or else the output channels first and the inputs last.
  explicit PackedLayout(ArrayRef<int64_t> shape);

  int64_t countPanels() const {
    return llvm::divideCeilSigned(channels, kPanel);
  }
  int64_t countTapGroups() const {
    return llvm::divideCeilSigned(inputs, kGroup);
  }
  int64_t countGroups() const { return taps * countTapGroups(); }

  int64_t channels, taps, inputs;
};

/// Integer weights in that layout.
struct PackedWeights {
  /// These take i8 of shape `[channels, taps, inputs]`. The second gives
  /// nothing unless each group is one factor times codes from -8 to 7.
  static PackedWeights ofBytes(const Tensor &weights);
  static std::optional<PackedWeights> ofNibbles(const Tensor &weights);

  /// Returns the sum of each channel's weights, to the end of the last panel.
  std::vector<int32_t> sumChannels() const;

  /// For 8 bits: returns how many neighbouring quads AVX2 can add up in 16
  /// bits, whatever the inputs. That is 2 or 1 as `WeightGrid` says, or else 0.
  int countShortQuads() const;

  /// Returns whether the padding is 0 and no product with a factor can wrap, so
  /// that a kernel need not care about either.
  bool isPlain(const PackedLayout &layout) const;

  Tensor codes;
  std::optional<Tensor> factors;
};

} // namespace qkit

#endif // QKIT_NUMERICS_PACKEDWEIGHTS_H
