//===- Axes.cpp - Ops that work along one axis ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Operand.h"

#include <array>
#include <numeric>
#include <vector>

using namespace qkit;
using namespace qkit::reference;

void reference::forEachRow(
    uint64_t axis, const Operand &input, const Operand &result,
    function_ref<void(ArrayRef<int64_t>, ArrayRef<int64_t>)> visit) {
  Shape rows(input.getShape());
  rows[axis] = 1;
  forEachIndex(rows, [&](ArrayRef<int64_t> index, int64_t) {
    auto getPositions = [&](const Operand &tensor) {
      Shape positions(tensor.getShape()[axis], tensor.locate(index));
      for (int64_t i = 0; i < std::ssize(positions); ++i)
        positions[i] += i * tensor.strides[axis];
      return positions;
    };
    visit(getPositions(input), getPositions(result));
  });
}

/// Gives index `i` of each row the element at `getSource(i)`, or a zero if that
/// is outside the row.
static void pick(uint64_t axis, const Operand &input, Operand &result,
                 function_ref<int64_t(int64_t)> getSource) {
  forEachRow(axis, input, result,
             [&](ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
               for (int64_t i = 0; i < std::ssize(to); ++i) {
                 if (int64_t source = getSource(i);
                     source >= 0 && source < std::ssize(from))
                   result.copy(to[i], input, from[source]);
                 else
                   result.set(to[i], result.params.zeroPoint);
               }
             });
}

void reference::compute(SliceOp op, Operands operands, Operand &result) {
  int64_t n = operands[0].getShape()[op.getAxis()];
  auto start = static_cast<int64_t>(op.getStart()),
       step = static_cast<int64_t>(op.getStep());
  start = std::max<int64_t>(start < 0 ? start + n : start, 0);
  start = std::min(start, step < 0 ? n - 1 : n);
  pick(op.getAxis(), operands[0], result,
       [&](int64_t i) { return start + i * step; });
}

void reference::compute(TakeOp op, Operands operands, Operand &result) {
  pick(op.getAxis(), operands[0], result,
       [&](int64_t i) { return op.getIndices()[i]; });
}

void reference::compute(PadOp op, Operands operands, Operand &result) {
  int64_t n = operands[0].getShape()[op.getAxis()];
  // What repeats for ever: the axis, and for a reflection the way back as well.
  Shape cycle = llvm::to_vector<4>(llvm::seq(n));
  for (int64_t i = n - 2; op.getBorder() == Border::Reflect && i > 0; --i)
    cycle.push_back(i);
  pick(op.getAxis(), operands[0], result, [&](int64_t i) {
    int64_t place = i - op.getPads().front();
    if (op.getBorder() == Border::Zero)
      return place;
    if (op.getBorder() == Border::Edge)
      return std::clamp<int64_t>(place, 0, n - 1);
    return cycle[llvm::mod(place, std::ssize(cycle))];
  });
}

/// `Wrapping` is a type in which sums and products are defined.
template <typename T, typename Wrapping>
static T reduceRow(Combiner combiner, ArrayRef<T> row, T largest) {
  std::vector<Wrapping> terms(row.begin(), row.end());
  if (combiner == Combiner::Max)
    return largest;
  if (combiner == Combiner::Product)
    return static_cast<T>(
        combineInOrder<Wrapping>(terms, 1, std::multiplies()));
  auto sum = static_cast<T>(combineInOrder<Wrapping>(terms, 0, std::plus()));
  return combiner == Combiner::Mean ? sum / static_cast<T>(row.size()) : sum;
}

template <typename T>
static int64_t findLargest(Combiner combiner, ArrayRef<T> row, T largest) {
  auto matches =
      llvm::filter_to_vector(llvm::seq(std::ssize(row)), [&](int64_t i) {
        return row[i] == largest || std::isnan(row[i]);
      });
  return combiner == Combiner::ArgMax ? matches.front() : matches.back();
}

void reference::compute(ReduceOp op, Operands operands, Operand &result) {
  const Operand &input = operands[0];
  Combiner combiner = op.getCombiner();
  forEachRow(
      op.getAxis(), input, result,
      [&](ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
        if (!input.isFloat()) {
          auto row = llvm::map_to_vector(
              from, [&](int64_t i) { return input.getInteger(i); });
          int64_t largest = row.empty() ? INT64_MIN : *llvm::max_element(row);
          return result.setInteger(
              to[0],
              op.givesIndex()
                  ? findLargest<int64_t>(combiner, row, largest)
                  : reduceRow<int64_t, uint64_t>(combiner, row, largest));
        }
        auto row = llvm::map_to_vector(
            from, [&](int64_t i) { return input.getFloat(i); });
        if (combiner == Combiner::MaxAbs)
          return result.set(to[0],
                            std::transform_reduce(
                                row.begin(), row.end(), 0.0F, maximum,
                                [](float value) { return std::abs(value); }));
        float largest =
            std::accumulate(row.begin(), row.end(), -INFINITY, maximum);
        if (op.givesIndex())
          result.setInteger(to[0], findLargest<float>(combiner, row, largest));
        else
          result.set(to[0], reduceRow<float, float>(combiner, row, largest));
      });
}

void reference::compute(CumSumOp op, Operands operands, Operand &result) {
  const Operand &input = operands[0];
  forEachRow(
      op.getAxis(), input, result,
      [&](ArrayRef<int64_t> from, ArrayRef<int64_t>) {
        Shape order(from);
        if (op.getReverse())
          std::ranges::reverse(order);
        float floatSum = 0;
        uint64_t integerSum = 0;
        for (int64_t i : order) {
          if (input.isFloat()) {
            float before =
                std::exchange(floatSum, floatSum + input.getFloat(i));
            result.set(i, op.getExclusive() ? before : floatSum);
          } else {
            uint64_t before =
                std::exchange(integerSum, integerSum + input.getInteger(i));
            result.setInteger(i, op.getExclusive() ? before : integerSum);
          }
        }
      });
}

void reference::compute(SoftmaxOp op, Operands operands, Operand &result) {
  const Operand &input = operands[0];
  forEachRow(op.getAxis(), input, result,
             [&](ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
               float largest = -INFINITY;
               for (int64_t i : from)
                 largest = maximum(largest, input.getFloat(i));
               auto powers = llvm::map_to_vector(from, [&](int64_t i) {
                 return exponential((input.getFloat(i) - largest) *
                                    input.params.scale);
               });
               auto sum = combineInOrder<float>(powers, 0, std::plus());
               for (auto [position, power] : llvm::zip_equal(to, powers))
                 result.store(position, power / sum / result.params.scale);
             });
}

void reference::compute(IotaOp, Operands, Operand &result) {
  for (int64_t i = 0, e = result.size(); i < e; ++i)
    result.setInteger(i, i);
}
