//===- Evaluation.h - Whether errors are small enough ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_EVALUATION_H
#define QKIT_QUANTIZER_EVALUATION_H

#include "qkit/Numerics/Quality.h"
#include "qkit/Support/LLVM.h"

#include <optional>
#include <vector>

namespace qkit {

/// A sample that is fitted or held out is an ordinary one, drawn by chance.
struct SampleRole {
  bool isFitted = false, isHeldOut = false, isExtreme = false;

  bool isOrdinary() const { return isFitted || isHeldOut; }
};

/// The sums of squares of one part of an output, in one sample.
struct Energies {
  double signal, error;
  SampleRole role;
};

/// How one part of an output fares.
struct PartEvaluation {
  /// The error over the signal, for all ordinary samples together.
  double noise;
  /// Its error over the most that is allowed. Above 1, it is below the floor.
  double excess;
  /// For each sample, its error, and how much it is to blame for the excess.
  std::vector<double> errors, blame;
};

struct Evaluation {
  bool isBelowFloor() const;

  SmallVector<PartEvaluation, 1> parts;
  /// For each output that has a score.
  SmallVector<std::optional<Quality>> qualities;
};

/// A part should have 20 dB on inputs that are yet to come, and nine of those
/// in ten 15 dB. The samples only estimate that, so they must clear both lines
/// by a margin, which grows with their scatter. An extreme sample needs 10 dB.
PartEvaluation weighPart(ArrayRef<Energies> samples, int64_t valuesPerSample);

/// Goes by the samples that were held out, or if none was, by the fitted ones.
/// It is never better than that of both kinds together.
Quality measureQuality(ArrayRef<Energies> samples);

} // namespace qkit

#endif // QKIT_QUANTIZER_EVALUATION_H
