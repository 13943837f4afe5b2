//===- Sensitivity.h - What each rounding adds to the error ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_SENSITIVITY_H
#define QKIT_QUANTIZER_SENSITIVITY_H

#include "PrecisionPlan.h"

#include <random>

namespace qkit {

/// How the error of each part of the outputs is spread over a plan's roundings.
struct ErrorShares {
  /// By rounding, and then by part. Those of a part add up to 1, or are all 0.
  std::vector<SmallVector<double>> ofRoundings;
  /// For each part, how much of its error the open roundings account for.
  SmallVector<double> explained;
  /// For each part, about how much of the shares is due to chance.
  SmallVector<double> spurious;
};

/// Measures the errors of a QDQ model's roundings. To compile only once, each
/// is made optional: `x + gate * (round(x) - x)`, where the gate is an input.
///
/// A run for each rounding would be slow. So they are laid out in a grid, and
/// one run opens the gates of a row or of a column, with random signs, and so
/// little that their effects on the output add up:
///
///             column 0   column 1
///     row 0      a          b        row 0 gives a + b
///     row 1      c          d        column 0 gives a + c
///
/// The dot product of those two is `|a|^2`, and some terms whose mean is 0.
/// That takes 30 runs for 225 roundings. A small model has time for a run for
/// each.
class Sensitivity {
public:
  static Expected<Sensitivity> create(QdqModel &qdq, const PrecisionPlan &plan,
                                      const QuantizerOptions &options);

  /// Measures the plan's open roundings, on the samples that are most to blame
  /// for `evaluation`.
  Expected<ErrorShares> measure(const PrecisionPlan &plan,
                                const Evaluator &evaluator,
                                const Evaluation &evaluation);

private:
  /// For each part: what each rounding adds to one sample's error, and the sum.
  struct Errors {
    std::vector<SmallVector<double>> ofRoundings;
    SmallVector<double> total;
  };

  // NOLINTNEXTLINE(bugprone-random-generator-seed): every run must agree.
  Sensitivity(std::unique_ptr<Session> session, const QuantizerOptions &options)
      : session(std::move(session)), options(&options) {}
  Expected<Errors> measureSample(const PrecisionPlan &plan,
                                 const Evaluator &evaluator, size_t sample);

  std::unique_ptr<Session> session;
  const QuantizerOptions *options;
  /// The standard fixes its numbers.
  std::mt19937 random;
};

} // namespace qkit

#endif // QKIT_QUANTIZER_SENSITIVITY_H
