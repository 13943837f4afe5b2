//===- Scores.h - Judging a model as its user would -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_SCORES_H
#define QKIT_QUANTIZER_SCORES_H

#include "Samples.h"

namespace qkit {

/// A tensor by which to judge a model. Softmax, ArgMax, thresholds and labels
/// hide the error of all but a few values, so an output is taken before those.
struct Score {
  Value tensor;
  /// The axis along which only differences matter, if there is one.
  std::optional<size_t> centredAxis;
};

SmallVector<Score> getScores(FuncOp function);

/// The energies of a score's signal and of its error. What is not finite in the
/// reference does not count. Any other such value is an infinite error.
struct Energies {
  Energies() = default;
  Energies(const Tensor &expected, const Tensor &actual,
           std::optional<size_t> centredAxis);

  Energies &operator+=(const Energies &other) {
    signal += other.signal;
    error += other.error;
    return *this;
  }
  double getNoise() const { return error == 0 ? 0 : error / signal; }

  double signal = 0, error = 0;
};

/// How a model fares on some samples.
struct Verdict {
  double getWorstSqnr() const;

  /// For each score, the noise of all samples together. It is raised where one
  /// sample in ten is over 5 dB noisier, or an extreme one over 10 dB: a few
  /// loud samples must not supply the signal for all.
  SmallVector<double> noise;
  /// If that is why the worst score is as bad as it is, the samples at fault.
  std::vector<ArrayRef<Tensor>> culprits;
};

/// Compares the scores of quantized models with those of one reference.
class Judge {
public:
  /// `extremes` are the rare samples that took some tensor furthest.
  static Expected<Judge> create(const Model &reference, Samples samples,
                                Samples extremes);

  Expected<Verdict> judge(const Model &model) const;

private:
  Judge() = default;

  /// The ordinary ones, and then the extremes.
  std::vector<ArrayRef<Tensor>> samples;
  size_t ordinaryCount = 0;
  std::unique_ptr<Session> reference;
  SmallVector<std::optional<size_t>> centredAxes;
};

} // namespace qkit

#endif // QKIT_QUANTIZER_SCORES_H
