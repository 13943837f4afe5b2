//===- Layers.cpp - The interpreter's layers ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Window.h"

#include <array>
#include <vector>

using namespace qkit;
using namespace qkit::reference;

namespace {
/// Finishes outputs of a convolution or matmul from their taps.
class DotProducts {
public:
  /// `order` has the axes of the weights: that of the output channels, and then
  /// those of the taps.
  DotProducts(WeightedOp op, ArrayRef<int64_t> order, Operands operands,
              Operand &result)
      : operands(operands), result(result) {
    Operand ordered(op.getWeights(), operands[1].tensor.transpose(order));
    ordered.type = permuteElementType(ordered.type, order);
    int64_t channels = ordered.getShape().front();
    int64_t depth = countElements(ordered.getShape().drop_front());
    for (int64_t channel = 0; channel < channels; ++channel) {
      ordered.selectChannel({channel});
      scales.push_back(operands[0].params.scale * ordered.params.scale);
      std::vector<float> &row = weights.emplace_back();
      for (int64_t k = 0; k < depth; ++k)
        row.push_back(ordered.steps(channel * depth + k));
    }
  }

  /// `taps` are floats, or codes less their zero point.
  void finish(ArrayRef<float> taps, int64_t channel, int64_t position) {
    const Operand &bias = operands[2];
    const std::vector<float> &row = weights[channel];
    if (bias.isFloat()) {
      float sum = bias.getFloat(channel);
      for (size_t k = 0; k < taps.size(); ++k)
        sum = std::fma(taps[k], row[k], sum);
      result.set(position, sum);
      return;
    }

    auto sum = bias.tensor.getAs<int64_t>(channel);
    for (size_t k = 0; k < taps.size(); ++k)
      sum += static_cast<int64_t>(taps[k]) * static_cast<int64_t>(row[k]);
    if (result.type.isInteger())
      return result.setInteger(position, sum);
    float value = static_cast<float>(sum) * result.ratio(scales[channel]);
    for (const Operand &residual : operands.drop_front(3))
      value += residual.steps(position) * result.ratio(residual.params.scale);
    result.store(position, value);
  }

private:
  Operands operands;
  Operand &result;
  std::vector<std::vector<float>> weights;
  std::vector<float> scales;
};

/// Sees an image of either layout as NHWC.
struct Image {
  Image(const Operand &operand, Layout layout)
      : axes(layout == Layout::NHWC ? Shape{0, 1, 2, 3} : Shape{0, 2, 3, 1}) {
    for (int64_t axis : axes) {
      shape.push_back(operand.getShape()[axis]);
      strides.push_back(operand.strides[axis]);
    }
  }

  ArrayRef<int64_t> getPlane() const { return ArrayRef(shape).slice(1, 2); }

  bool contains(int64_t y, int64_t x) const {
    return y >= 0 && y < shape[1] && x >= 0 && x < shape[2];
  }

  int64_t locate(int64_t n, int64_t y, int64_t x, int64_t c) const {
    return n * strides[0] + y * strides[1] + x * strides[2] + c * strides[3];
  }

  Shape axes, shape, strides;
};
} // namespace

void reference::compute(ConvOp op, Operands operands, Operand &result) {
  const Operand &input = operands[0];
  Image in(input, op.getLayout()), out(result, op.getLayout());
  Image filters(operands[1], op.getLayout());
  auto [rows, columns] =
      placeTaps(op, in.getPlane(), filters.getPlane(), op.getDilations());
  auto groups = static_cast<int64_t>(op.getGroups());
  int64_t inputs = in.shape[3] / groups, outputs = out.shape[3] / groups;
  DotProducts products(op, filters.axes, operands, result);
  std::vector<float> taps;

  Shape pixelGroups = {out.shape[0], out.shape[1], out.shape[2], groups};
  forEachIndex(pixelGroups, [&](ArrayRef<int64_t> index, int64_t) {
    int64_t n = index[0], group = index[3];
    taps.clear();
    for (int64_t row = 0; row < rows.count; ++row) {
      for (int64_t column = 0; column < columns.count; ++column) {
        int64_t y = rows.locate(index[1], row);
        int64_t x = columns.locate(index[2], column);
        for (int64_t c = group * inputs; c < (group + 1) * inputs; ++c)
          taps.push_back(in.contains(y, x) ? input.steps(in.locate(n, y, x, c))
                                           : 0);
      }
    }
    for (int64_t o = group * outputs; o < (group + 1) * outputs; ++o)
      products.finish(taps, o, out.locate(n, index[1], index[2], o));
  });
}

void reference::compute(MatMulOp op, Operands operands, Operand &result) {
  const Operand &input = operands[0];
  int64_t depth = input.getShape().back(), outputs = result.getShape().back();
  DotProducts products(op, {1, 0}, operands, result);
  std::vector<float> taps(depth);
  int64_t rows = countElements(input.getShape().drop_back());
  for (int64_t row = 0; row < rows && !isInterrupted(); ++row) {
    for (int64_t k = 0; k < depth; ++k)
      taps[k] = input.steps(row * depth + k);
    for (int64_t o = 0; o < outputs; ++o)
      products.finish(taps, o, row * outputs + o);
  }
}

void reference::compute(BatchMatMulOp, Operands operands, Operand &result) {
  const Operand &lhs = operands[0], &rhs = operands[1];
  forEachIndex(result.getShape(), [&](ArrayRef<int64_t> index, int64_t i) {
    Shape row(index), column(index);
    row.back() = column.end()[-2] = 0;
    int64_t left = lhs.locate(row), right = rhs.locate(column);
    float floats = 0;
    int64_t sum = 0;
    for (int64_t k = 0; k < lhs.getShape().back(); ++k) {
      float x = lhs.steps(left + k),
            y = rhs.steps(right + k * rhs.getShape().back());
      if (lhs.isFloat())
        floats = std::fma(x, y, floats);
      else
        sum += static_cast<int64_t>(x) * static_cast<int64_t>(y);
    }
    float ratio = result.ratio(lhs.params.scale * rhs.params.scale);
    result.store(i, lhs.isFloat() ? floats : static_cast<float>(sum) * ratio);
  });
}

namespace {
struct PoolWindow {
  /// The positions of the taps in the image, row by row.
  std::vector<std::vector<int64_t>> rows;
  int64_t tapsInImage = 0, tapsInPaddedImage = 0;
};
} // namespace

template <typename PoolOp>
static void
forEachWindow(PoolOp op, const Operand &input, const Operand &result,
              function_ref<void(const PoolWindow &, int64_t position)> visit) {
  Image in(input, op.getLayout()), out(result, op.getLayout());
  auto [rows, columns] = placeTaps(
      op, in.getPlane(), op.getKernel().value_or(in.getPlane()), {1, 1});
  forEachIndex(out.shape, [&](ArrayRef<int64_t> index, int64_t) {
    PoolWindow window;
    for (int64_t row = 0; row < rows.count; ++row) {
      window.rows.emplace_back();
      for (int64_t column = 0; column < columns.count; ++column) {
        int64_t y = rows.locate(index[1], row);
        int64_t x = columns.locate(index[2], column);
        window.tapsInPaddedImage += y < in.shape[1] + rows.padAfter &&
                                    x < in.shape[2] + columns.padAfter;
        if (!in.contains(y, x))
          continue;
        ++window.tapsInImage;
        window.rows.back().push_back(in.locate(index[0], y, x, index[3]));
      }
    }
    visit(window, out.locate(index[0], index[1], index[2], index[3]));
  });
}

void reference::compute(MaxPoolOp op, Operands operands, Operand &result) {
  const Operand &input = operands[0];
  forEachWindow(op, input, result,
                [&](const PoolWindow &window, int64_t position) {
                  float largest = -INFINITY;
                  for (const std::vector<int64_t> &row : window.rows)
                    for (int64_t tap : row)
                      largest = maximum(largest, input.getFloat(tap));
                  result.set(position, largest);
                });
}

template <typename Sum>
static float sumWindow(const PoolWindow &window, const Operand &input) {
  Sum total = 0;
  for (const std::vector<int64_t> &row : window.rows) {
    Sum rowSum = 0;
    for (int64_t tap : row)
      rowSum += static_cast<Sum>(input.steps(tap));
    total += rowSum;
  }
  return static_cast<float>(total);
}

void reference::compute(AvgPoolOp op, Operands operands, Operand &result) {
  const Operand &input = operands[0];
  forEachWindow(
      op, input, result, [&](const PoolWindow &window, int64_t position) {
        float sum = input.isFloat() ? sumWindow<float>(window, input)
                                    : sumWindow<int64_t>(window, input) *
                                          result.ratio(input.params.scale);
        int64_t count =
            op.getCountPads() ? window.tapsInPaddedImage : window.tapsInImage;
        result.store(position, sum / static_cast<float>(count));
      });
}

void reference::compute(BatchNormOp op, Operands operands, Operand &result) {
  float epsilon = op.getEpsilon().convertToFloat();
  forEachIndex(result.getShape(),
               [&](ArrayRef<int64_t> index, int64_t position) {
                 float scale = operands[1].getFloat(index[1]);
                 float offset = operands[2].getFloat(index[1]);
                 float mean = operands[3].getFloat(index[1]);
                 float variance = operands[4].getFloat(index[1]);
                 float gain = scale / std::sqrt(variance + epsilon);
                 result.set(position, operands[0].getFloat(position) * gain +
                                          (offset - mean * gain));
               });
}
