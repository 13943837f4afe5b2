//===- Statistics.h - What calibration has seen ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_STATISTICS_H
#define QKIT_NUMERICS_STATISTICS_H

#include "qkit/Numerics/Quantization.h"

#include <map>
#include <optional>
#include <string>

namespace qkit {

/// Returns the extremes of `values`, or nothing if one of them is not finite.
std::optional<Range> findRange(ArrayRef<float> values);

/// The values that a model's tensors took on some samples. Its size does not
/// grow with their number, and merging is exact in any order.
struct Statistics {
  int64_t sampleCount = 0;
  /// By the tensor's name in the source model.
  std::map<std::string, Range> ranges;

  void include(const std::string &tensor, Range range);
  llvm::Error merge(const Statistics &other);

  static Expected<Statistics> load(StringRef path);
  llvm::Error save(StringRef path) const;
};

} // namespace qkit

#endif // QKIT_NUMERICS_STATISTICS_H
