//===- PrecisionPlan.h - What is promoted, at what cost -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_PRECISIONPLAN_H
#define QKIT_QUANTIZER_PRECISIONPLAN_H

#include "LayerCost.h"
#include "QdqModel.h"

namespace qkit {

/// The 8-bit roundings of a QDQ model, which are numbered, and a choice of them
/// to promote. A layer that they reach gets 16 bits, or floats if those are
/// faster.
class PrecisionPlan {
public:
  /// The costs are those of inputs like `sample`. A budget is to keep a model
  /// small, so for that no layer gets floats.
  static Expected<PrecisionPlan> create(QdqModel &qdq, const Model &equalized,
                                        ArrayRef<Tensor> sample,
                                        bool hasBudget);

  size_t size() const { return roundings.size(); }
  /// Returns the QDQ model's tensor that a rounding changes: its own result, or
  /// that of the op whose weights or table it rounds.
  Value getTensor(size_t rounding) const { return roundings[rounding].tensor; }
  bool isOfWeights(size_t rounding) const {
    return roundings[rounding].promotion.isWeights;
  }

  /// Returns the roundings that are not promoted.
  SmallVector<size_t> getOpen() const;
  void setPromoted(size_t rounding, bool isPromoted);

  /// Returns the cycles that promoting an open rounding would add.
  double getCost(size_t rounding) const;
  /// Returns those of the QDQ model's float graph, for one sample.
  double getFloatCycles() const { return floatCycles; }

  /// Promotes each vector, such as pooled features, that costs next to nothing.
  /// Its range rests on one value for each sample and channel, so new inputs
  /// pass it furthest, which no sample can show. With 16 bits it has room for
  /// them.
  void promoteCheapVectors();

  /// From now on, a layer that a promotion reaches gets floats.
  void preferFloats() { policy = Floats::Always; }
  bool prefersFloats() const { return policy == Floats::Always; }

  std::vector<Promotion> getPromotions() const;

private:
  enum class Floats { Never, IfFaster, Always };

  struct Widths {
    bool hasWideInput, hasWideWeights;
  };
  struct Reader {
    std::string tensor;
    LayerCost cost;
    /// Those of the QDQ model, and the roundings that would widen it.
    Widths widths;
    SmallVector<size_t, 2> roundings;
    /// For writing and reading its input in float.
    double floatTraffic;
  };
  struct Rounding {
    Value tensor;
    Promotion promotion;
    /// What it costs beyond its readers.
    double cycles;
    SmallVector<size_t> readers = {};
    bool isPromoted = false;
  };

  explicit PrecisionPlan(Floats policy) : policy(policy) {}
  /// Returns the cycles of a reader, and whether it gets floats, with one more
  /// rounding promoted if `added` is given.
  std::pair<double, bool> decide(const Reader &reader,
                                 std::optional<size_t> added) const;

  Floats policy;
  std::vector<Rounding> roundings;
  std::vector<Reader> readers;
  double leastCost = 1, floatCycles = 0;
};

} // namespace qkit

#endif // QKIT_QUANTIZER_PRECISIONPLAN_H
