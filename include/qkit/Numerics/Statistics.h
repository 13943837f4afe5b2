//===- Statistics.h - What calibration has seen ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_STATISTICS_H
#define QKIT_NUMERICS_STATISTICS_H

#include "qkit/Numerics/Clipping.h"
#include "qkit/Numerics/Histogram.h"
#include "qkit/Numerics/InputSample.h"

#include <map>
#include <optional>
#include <string>

namespace qkit {

/// Returns the extremes of `values`, or nothing if one of them is not finite.
std::optional<Range> findRange(ArrayRef<float> values);

/// Tells a layer's weights and bias from others. It does not depend on their
/// order, and bears a change in their last bits, so it outlasts the importer's
/// choices of layout and folding.
struct Fingerprint {
  static Fingerprint of(ArrayRef<float> weights, ArrayRef<float> bias);
  bool matches(const Fingerprint &other) const;
  auto operator<=>(const Fingerprint &) const = default;

  float norm, sum;
};

/// The values that one tensor took.
struct TensorStatistics {
  static constexpr int64_t kMaxChannels = 65536;

  Range range = {0, 0};
  /// The range at each index of the last axis. There are none if the tensor
  /// ever had fewer than two axes, too many channels, or another number of
  /// them.
  std::vector<Range> channels;
  /// For each of those, the second largest of the samples' peak magnitudes,
  /// where equal ones count once, or else 0. It shows how far one more sample
  /// can overshoot the others. Old files have none.
  std::vector<float> runnersUp;
  /// Of all values, and of the least and the largest of each sample.
  Histogram values, minima, maxima;
  /// That of the layer which computed it, if one did and that is known.
  std::optional<Fingerprint> layer;

  /// Takes a float tensor with `sampleCount` samples along its first axis. One
  /// whose first axis has another size counts as one sample. Returns false, and
  /// changes nothing, if a value is not finite.
  [[nodiscard]] bool observe(const Tensor &tensor, int64_t sampleCount);
  void merge(const TensorStatistics &other);

  Distribution getDistribution() const;
};

/// The values that a model's tensors took on some samples. Its size is bounded
/// whatever their number, and merging is exact in any order.
struct Statistics {
  int64_t sampleCount = 0;
  /// By the tensor's name in the source model.
  std::map<std::string, TensorStatistics> tensors;
  InputSample kept;
  ExtremeInputs extremes;

  /// Offers the inputs of one call to be kept, for passes that replay them.
  void keep(ArrayRef<Tensor> inputs) { kept.offer(inputs); }
  std::vector<ArrayRef<Tensor>> getKept() const { return kept.getCalls(); }

  /// Both must be about the same tensors and weights, unless one has no
  /// samples.
  llvm::Error merge(const Statistics &other);

  static Expected<Statistics> load(StringRef path);
  llvm::Error save(StringRef path) const;

  /// Converts from and to the contents of such a file.
  static Expected<Statistics> fromBytes(StringRef bytes);
  std::string toBytes() const;
};

} // namespace qkit

#endif // QKIT_NUMERICS_STATISTICS_H
