//===- Row.h - The arithmetic of softmax and reductions -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_ROW_H
#define QKIT_CONVERSION_KERNELS_ROW_H

#include "Codes.h"
#include "Epilogue.h"

namespace qkit::codegen {

/// What a task has of the elements along one axis. A subclass decides which
/// those are, and how partial results meet.
class Row {
public:
  /// The ops' definition has this many partial results.
  static constexpr int64_t kPartials = 32;

  /// Each half that holds no term would only add the identity.
  static int64_t countPartials(const Size &length) {
    return length.isStatic()
               ? std::clamp<int64_t>(llvm::PowerOf2Ceil(length.getStatic()), 1,
                                     kPartials)
               : kPartials;
  }

  /// Consecutive elements that are in one vector.
  struct Piece {
    Index start;
    int64_t count;
    /// Its place among a GPU thread's pieces.
    size_t number = 0;
    /// If set, false where the piece only repeats the end of the row.
    Value exists;
    /// As in a `Span`.
    Value valid;
  };
  using Terms = function_ref<Value(const Piece &)>;
  using Combine = function_ref<Value(Value, Value)>;
  /// An operation whose grouping can change a result is `Fixed`.
  enum class Order { Fixed, Any };

  Row(Indices first, size_t axis, Size length)
      : b(*first.front().builder), first(std::move(first)), axis(axis),
        length(std::move(length)) {}
  Row(const Row &) = default;
  Row &operator=(const Row &) = delete;
  virtual ~Row() = default;

  /// Combines the terms of the whole row into a vector of one lane.
  virtual Value fold(Type type, double identity, Order order, Terms getTerms,
                     Combine combine) const = 0;
  virtual void forEachPiece(function_ref<void(const Piece &)> body) const = 0;
  /// Returns where the result of a reduction goes.
  virtual Piece getFoldedPiece() const { return {b.index(0), 1}; }

  Lanes getLanes(const Piece &piece) const;
  /// Emits `body` for where `condition` holds, or is null.
  void where(Value condition, function_ref<void()> body) const;

  CodeBuilder &b;
  Indices first;
  size_t axis;
  Size length;

protected:
  /// Combines the upper half of the lanes into the lower, until one is left.
  Value foldLanes(Value partials, Combine combine) const;
};

/// A softmax, a normalization or a reduction. Construction loads the
/// parameters.
class RowFunction {
public:
  using Yield = function_ref<void(const Row::Piece &, Value)>;

  RowFunction(KernelContext &context, AxisOp op);

  /// Passes each piece of the result to `yield`.
  void emit(const Row &row, Row::Terms load, Yield yield) const;
  /// The same, from the input's memory to the result's.
  void emit(const Row &row, const Epilogue &epilogue) const;

  /// What the passes of a softmax hand on. `largest` and `sum` have one lane.
  struct Softmax {
    /// From `allocatePowers`.
    Value kept;
    Value largest, sum;
  };
  /// Returns room for the first powers of a row, or null if none are kept.
  Value allocatePowers() const;
  /// The three passes of a softmax, for a caller that overlaps its rows.
  Value findLargest(const Row &row, Row::Terms load) const;
  Value addPowers(const Row &row, Row::Terms load, Softmax sofar) const;
  void dividePowers(const Row &row, Row::Terms load, Softmax sofar,
                    Yield yield) const;

private:
  void normalize(const Row &row, Row::Terms load, Yield yield) const;
  Value loadFloats(Row::Terms load, const Row::Piece &piece) const;
  Value getPowers(Row::Terms load, const Row::Piece &piece,
                  Value largest) const;

  KernelContext &context;
  CodeBuilder &b;
  mutable AxisOp op;
  Value inputScale, resultScale, epsilon;
  std::optional<Rounder> round;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_ROW_H
