//===- Binary.cpp - The reference for one-bit values ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Window.h"

using namespace qkit;
using namespace qkit::reference;

/// Returns an operand's element for an `index` of the result.
static double getAt(const Operand &operand, ArrayRef<int64_t> index) {
  return operand.get(operand.locate(index));
}

void reference::compute(StepOp op, Operands operands, Operand &result) {
  forEachIndex(result.getShape(), [&](ArrayRef<int64_t> index, int64_t i) {
    double input = getAt(operands[0], index), limit = getAt(operands[1], index);
    bool isAbove = op.getInclusive() ? input >= limit : input > limit;
    result.set(i, getAt(operands[isAbove ? 2 : 3], index));
  });
}

void reference::compute(SignOp, Operands operands, Operand &result) {
  for (int64_t i = 0, e = result.size(); i < e; ++i) {
    double input = operands[0].get(i);
    result.set(i, input > 0 ? 1 : input < 0 ? -1 : input);
  }
}

namespace {
/// The sums by channel that `qkit.binarize_weights` defines.
class ChannelSums {
public:
  ChannelSums(ArrayRef<int64_t> shape, std::optional<int64_t> axis)
      : inner(countElements(shape.drop_front(axis ? *axis + 1 : 0))),
        partials(axis ? shape[*axis] : 1) {}

  int64_t getChannels() const { return std::ssize(partials); }
  int64_t getChannel(int64_t position) const {
    return position / inner % getChannels();
  }
  void add(int64_t position, double term) {
    partials[getChannel(position)][position % inner % 8] += term;
  }
  double get(int64_t channel) const {
    const std::array<double, 8> &p = partials[channel];
    return ((p[0] + p[4]) + (p[2] + p[6])) + ((p[1] + p[5]) + (p[3] + p[7]));
  }
  double getWhole() const {
    double whole = 0;
    for (int64_t channel = 0; channel < getChannels(); ++channel)
      whole += get(channel);
    return whole;
  }

private:
  int64_t inner;
  std::vector<std::array<double, 8>> partials;
};
} // namespace

void reference::compute(BinarizeWeightsOp op, Operands operands,
                        Operand &result) {
  const Operand &input = operands[0];
  ChannelSums sums(input.getShape(), op.getAxis());
  for (int64_t i = 0, e = input.size(); i < e; ++i)
    sums.add(i, std::abs(input.get(i)));
  auto count = static_cast<double>(input.size());
  double wholeMean = sums.getWhole() / count;
  count /= static_cast<double>(sums.getChannels());
  for (int64_t i = 0, e = input.size(); i < e; ++i) {
    double mean = op.getScaling() == Scaling::Xnor
                      ? sums.get(sums.getChannel(i)) / count
                      : wholeMean;
    result.set(i, input.get(i) > 0 ? mean : -mean);
  }
}

template <typename T>
static T binarize(Operands operands, ArrayRef<int64_t> index) {
  auto get = [&](int i) { return static_cast<T>(getAt(operands[i], index)); };
  return get(0) > get(2) * get(1) ? get(1) : 0;
}

void reference::compute(BinarizeActivationsOp, Operands operands,
                        Operand &result) {
  forEachIndex(result.getShape(), [&](ArrayRef<int64_t> index, int64_t i) {
    result.set(i, result.isFloat() ? binarize<float>(operands, index)
                                   : binarize<double>(operands, index));
  });
}

template <typename T>
static void computeGradients(BinarizeActivationsGradOp op, Operands operands,
                             MutableArrayRef<Operand> results) {
  ArrayRef<int64_t> shape = operands[0].getShape();
  ChannelSums ofScale(shape, op.getChannelAxis()), ofThresholds = ofScale;
  auto s = static_cast<T>(operands[1].get(0));
  forEachIndex(shape, [&](ArrayRef<int64_t> index, int64_t i) {
    auto x = static_cast<T>(operands[0].get(i));
    auto g = static_cast<T>(operands[3].get(i));
    results[0].set(i, 0 <= x && x <= s ? g : 0);
    ofScale.add(i, g * (x <= s ? (binarize<T>(operands, index) - x) / s : 1));
    ofThresholds.add(i, 0 < x && x < s ? g : 0);
  });
  results[1].set(0, ofScale.getWhole());
  for (int64_t channel = 0; channel < ofThresholds.getChannels(); ++channel)
    results[2].set(channel, 0 - ofThresholds.get(channel));
}

void reference::compute(BinarizeActivationsGradOp op, Operands operands,
                        MutableArrayRef<Operand> results) {
  (operands[0].isFloat() ? computeGradients<float>
                         : computeGradients<double>)(op, operands, results);
}

void reference::compute(PackBitsOp, Operands operands, Operand &result) {
  forEachIndex(result.getShape(), [&](ArrayRef<int64_t> index, int64_t i) {
    result.set(i, getAt(operands[0], index) > getAt(operands[1], index));
  });
}

/// Returns the sum of products along the last axis, from these two positions.
static int64_t multiplyRows(Levels levels, Operands operands, int64_t input,
                            int64_t weights) {
  size_t depth = operands[0].getShape().back();
  int low = levels == Levels::ZeroOne ? 0 : -1, sum = 0;
  for (auto [x, w] : llvm::zip_equal(
           operands[0].tensor.getValues<uint8_t>().slice(input, depth),
           operands[1].tensor.getValues<uint8_t>().slice(weights, depth)))
    sum += (x ? 1 : low) * (w ? 1 : -1);
  return sum;
}

void reference::compute(BinaryConvOp op, Operands operands, Operand &result) {
  ArrayRef<int64_t> image = operands[0].getShape();
  auto [rows, columns] =
      placeTaps(op, image.slice(1, 2), operands[1].getShape().slice(1, 2),
                op.getDilations());
  Levels levels = op.getLevels();
  forEachIndex(result.getShape(), [&](ArrayRef<int64_t> index, int64_t i) {
    int64_t sum = 0;
    forEachIndex({rows.count, columns.count}, [&](ArrayRef<int64_t> tap,
                                                  int64_t) {
      int64_t y = rows.locate(index[1], tap[0]);
      int64_t x = columns.locate(index[2], tap[1]);
      if (y >= 0 && y < image[1] && x >= 0 && x < image[2])
        sum += multiplyRows(levels, operands,
                            operands[0].locate({index[0], y, x, 0}),
                            operands[1].locate({index[3], tap[0], tap[1], 0}));
    });
    result.set(i, static_cast<double>(sum));
  });
}

void reference::compute(BinaryMatMulOp op, Operands operands, Operand &result) {
  int64_t outputs = result.getShape().back();
  int64_t depth = operands[0].getShape().back();
  for (int64_t i = 0, e = result.size(); i < e; ++i)
    result.set(i, static_cast<double>(multiplyRows(op.getLevels(), operands,
                                                   i / outputs * depth,
                                                   i % outputs * depth)));
}
