//===- ErrorFeedback.h - Rounding weights together ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_ERRORFEEDBACK_H
#define QKIT_NUMERICS_ERRORFEEDBACK_H

#include "qkit/Numerics/WeightGrid.h"

namespace qkit {

/// Rounds a layer's weights one at a time, and lets those that are not rounded
/// yet make up for each error, as far as their inputs are correlated with its
/// input.
///
/// An error `e` in a channel's weights adds `e' H e` to its output's squared
/// error, where `H` sums `x x'` over the patches `x` that the weights meet.
/// With `H = L D L'`, that is the sum over `k` of `D[k] * (e[k] + sum(L[j][k] *
/// e[j]))^2` for `j > k`. So going from the last weight to the first, each can
/// choose the code that makes its own term smallest. If two inputs are always
/// equal, weights of 0.4 and 0.4 steps become 1 and 0, where the nearest codes
/// would lose both.
///
/// No result depends on the host or on a thread count.
class ErrorFeedback {
public:
  /// Takes only the sizes of `layer`. With `centres`, the weights do not make
  /// up for a mean error, which is left to the bias.
  ErrorFeedback(const FloatLayer &layer, bool centres);

  /// Returns room for one more patch, `[taps, input channels]`, which must be
  /// filled before the next call.
  MutableArrayRef<float> addPatch();

  /// Comes once, after the last patch. It stops early if it is interrupted.
  void factor(ThreadPool &pool);

  /// Takes any layer of the same input. The result has the shape of its
  /// weights. If this is interrupted, the codes that it has not reached are 0.
  Tensor round(const FloatLayer &layer, const WeightGrid &grid,
               ThreadPool &pool) const;

private:
  /// Some of a group's weights, whose errors may make up for each other.
  struct Block {
    /// Positions in a channel's weights, and of their inputs in a patch.
    struct Column {
      int64_t weight, input;
    };
    std::vector<Column> columns;
    /// The lower triangle of `H`, and then of `L`, row after row.
    std::vector<float> matrix;

    int64_t size() const { return std::ssize(columns); }
    void sortByEnergy();
    void factor(int64_t patchCount);
  };

  void roundChannels(const FloatLayer &layer, const WeightGrid &grid,
                     int64_t first, int64_t count, Tensor &all) const;
  void rescale(float largest);
  void correlateSlab();
  void subtractMean(Block &block) const;

  int64_t length, groupBlocks, patchCount = 0;
  bool centres;
  std::vector<Block> blocks;
  /// The patches that wait to be added to `H`.
  std::vector<float> slab;
  /// `H` is about `(x - origin) * scale`, whose sum over the patches is `sums`.
  /// The origin is near the mean, so that no large offset has to cancel, and
  /// the scale keeps any square from overflowing.
  std::vector<float> origin;
  std::vector<double> sums;
  float scale = 0x1p100F;
};

} // namespace qkit

#endif // QKIT_NUMERICS_ERRORFEEDBACK_H
