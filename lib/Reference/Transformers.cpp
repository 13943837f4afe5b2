//===- Transformers.cpp - Normalization and attention ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Operand.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::reference;

using Floats = std::vector<float>;

static float getMean(ArrayRef<float> row) {
  return combineInOrder<float>(row, 0, std::plus()) /
         static_cast<float>(row.size());
}

void reference::compute(NormalizeOp op, Operands operands, Operand &result) {
  forEachRow(op.getAxis(), operands[0], result,
             [&](ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
               Floats row, squares;
               for (int64_t i : from)
                 row.push_back(operands[0].getFloat(i));
               float mean = op.getCentres() ? getMean(row) : 0;
               for (float &value : row) {
                 value -= mean;
                 squares.push_back(value * value);
               }
               float gain = 1 / std::sqrt(getMean(squares) +
                                          op.getEpsilon().convertToFloat());
               for (auto [position, value] : llvm::zip_equal(to, row))
                 result.set(position, value * gain);
             });
}

void reference::compute(HadamardOp op, Operands operands, Operand &result) {
  MutableArrayRef<float> values = result.tensor.getValues<float>();
  llvm::copy(operands[0].tensor.getValues<float>(), values.begin());
  for (size_t distance = 1; distance < op.getBlock(); distance *= 2) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (i & distance)
        continue;
      float lower = values[i], upper = values[i + distance];
      values[i] = lower + upper;
      values[i + distance] = lower - upper;
    }
  }
}

using Head = ArrayRef<float>;

namespace {
/// What one query meets.
struct Query {
  Head own;
  std::vector<Head> keys, values;
  /// For each bias, an entry for each key.
  std::vector<Floats> biases;

  float addBiases(float score, size_t key) const {
    for (const Floats &bias : biases)
      score += bias[key];
    return score;
  }
};

struct RoundedHead {
  explicit RoundedHead(Head head);

  std::vector<int64_t> codes;
  float step;
};
} // namespace

/// A double holds the product exactly.
static double roundProduct(float lhs, float rhs) {
  return std::nearbyint(double{lhs} * rhs);
}

RoundedHead::RoundedHead(Head head) {
  float top = 0x1p-60F;
  for (float value : head)
    top = maximum(top, std::abs(value));
  step = std::isfinite(top) ? top * (1 / 127.F) : NAN;
  for (float value : head)
    codes.push_back(std::isfinite(top)
                        ? static_cast<int64_t>(roundProduct(value, 127 / top))
                        : 0);
}

static void attendInFloats(AttentionOp op, const Query &query,
                           MutableArrayRef<float> result) {
  Floats scores, powers;
  for (auto [j, key] : llvm::enumerate(query.keys)) {
    float sum = 0;
    for (auto [x, y] : llvm::zip_equal(query.own, key))
      sum = std::fma(x, y, sum);
    scores.push_back(query.addBiases(sum * op.getScale().convertToFloat(), j));
  }
  float largest =
      std::accumulate(scores.begin(), scores.end(), -INFINITY, maximum);
  for (float score : scores)
    powers.push_back(exponential(score - largest));
  auto sum = combineInOrder<float>(powers, 0, std::plus());

  llvm::fill(result, 0);
  for (auto [power, value] : llvm::zip_equal(powers, query.values)) {
    float share = power / sum;
    if (op.getZeroesNans() && std::isnan(share))
      share = 0;
    for (auto [total, x] : llvm::zip_equal(result, value))
      total = std::fma(share, x, total);
  }
}

static float getRoughPower(float d) {
  constexpr float kLog2E = 1.44269502F;
  if (d < -20 || std::isnan(d))
    return d < -20 ? 0 : NAN;
  auto n = static_cast<float>(roundProduct(d, kLog2E));
  float rest = std::fma(d, kLog2E, -n), series = 0.0550089292F;
  for (float coefficient : {0.242210969F, 0.693282962F, 1.F})
    series = std::fma(series, rest, coefficient);
  return std::ldexp(series, static_cast<int>(n));
}

static void attendInIntegers(AttentionOp op, const Query &query,
                             MutableArrayRef<float> result) {
  RoundedHead own(query.own);
  Floats scores, powers;
  for (auto [j, head] : llvm::enumerate(query.keys)) {
    RoundedHead key(head);
    int64_t sum = std::inner_product(own.codes.begin(), own.codes.end(),
                                     key.codes.begin(), int64_t{0});
    scores.push_back(
        query.addBiases(static_cast<float>(sum) * key.step *
                            (own.step * op.getScale().convertToFloat()),
                        j));
  }
  float largest =
      std::accumulate(scores.begin(), scores.end(),
                      std::numeric_limits<float>::lowest(), maximum);
  for (float score : scores)
    powers.push_back(getRoughPower(score - largest));

  std::vector<RoundedHead> values(query.values.begin(), query.values.end());
  float most = 0x1p-70F;
  for (const RoundedHead &value : values)
    most = maximum(most, value.step);
  float factor = most * (1 / 32767.F) /
                 maximum(combineInOrder<float, 16>(powers, 0, std::plus()), 1);
  if (std::isnan(factor))
    return llvm::fill(result, NAN);

  for (auto [channel, element] : llvm::enumerate(result)) {
    float total = 0;
    for (size_t first = 0; first < values.size(); first += 512) {
      double sum = 0;
      for (size_t j = first; j < std::min(first + 512, values.size()); ++j)
        sum += roundProduct(powers[j], values[j].step * (32767 / most)) *
               static_cast<double>(values[j].codes[channel]);
      total += static_cast<float>(sum);
    }
    element = total * factor;
  }
}

void reference::compute(AttentionOp op, Operands operands, Operand &result) {
  using enum AttentionOp::Role;
  forEachIndex(result.getShape().drop_back(), [&](ArrayRef<int64_t> index,
                                                  int64_t position) {
    int64_t sample = index[0], token = index[1], head = index[2];
    auto read = [&](AttentionOp::Role role, int64_t at) -> Head {
      const Operand &heads = operands[role];
      int64_t own = head * op.countHeads(role) / op.countHeads(Queries);
      return heads.tensor.getValues<float>().slice(
          heads.locate({sample, at, op.getFirstHead(role) + own, 0}),
          heads.getShape().back());
    };

    int64_t length = operands[Keys].getShape()[1];
    if (const Operand &lengths = operands.back(); op.getLengths())
      length = std::clamp<int64_t>(
          lengths.getInteger(lengths.locate({sample, head, token, 0})), 0,
          length);
    Query query = {read(Queries, token), {}, {}, {}};
    for (int64_t j = 0; j < length; ++j) {
      query.keys.push_back(read(Keys, j));
      query.values.push_back(read(Values, j));
    }
    for (const Operand &bias : operands.slice(3, op.getBiases().size())) {
      Floats &row = query.biases.emplace_back();
      for (int64_t j = 0; j < length; ++j)
        row.push_back(bias.getFloat(bias.locate({sample, head, token, j})));
    }

    int64_t width = result.getShape().back();
    (op.getRounds() ? attendInIntegers : attendInFloats)(
        op, query,
        result.tensor.getValues<float>().slice(position * width, width));
  });
}
