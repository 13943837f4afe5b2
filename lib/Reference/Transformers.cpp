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

/// A double holds the product exactly.
static double roundProduct(float lhs, float rhs) {
  return std::nearbyint(double{lhs} * rhs);
}

RoundedRow RoundedRow::round(ArrayRef<float> row) {
  float top = 0x1p-60F;
  for (float value : row)
    top = maximum(top, std::abs(value));
  if (!std::isfinite(top))
    return {std::vector<int64_t>(row.size()), NAN};
  RoundedRow rounded = {{}, top * (1 / 127.F)};
  for (float value : row)
    rounded.codes.push_back(
        static_cast<int64_t>(roundProduct(value, 127 / top)));
  return rounded;
}

RoundedRow RoundedRow::read(ArrayRef<int8_t> bytes) {
  RoundedRow row = {{bytes.begin(), bytes.end() - sizeof(float)}, 0};
  std::memcpy(&row.step, bytes.end() - sizeof(float), sizeof(float));
  return row;
}

void reference::compute(RoundRowsOp, Operands operands, Operand &result) {
  int64_t width = operands[0].getShape().back();
  int8_t *next = result.tensor.getValues<int8_t>().data();
  for (int64_t first = 0; first < operands[0].size(); first += width) {
    RoundedRow row = RoundedRow::round(
        operands[0].tensor.getValues<float>().slice(first, width));
    for (int64_t code : row.codes)
      *next++ = static_cast<int8_t>(code);
    std::memcpy(next, &row.step, sizeof(float));
    next += sizeof(float);
  }
}

namespace {
/// One head of one token, in floats or rounded.
struct Head {
  ArrayRef<float> getFloats() const {
    return heads->tensor.getValues<float>().slice(start,
                                                  heads->getShape().back());
  }

  RoundedRow getRounded() const {
    if (heads->isFloat())
      return RoundedRow::round(getFloats());
    return RoundedRow::read(heads->tensor.getValues<int8_t>().slice(
        start, heads->getShape().back()));
  }

  const Operand *heads;
  int64_t start;
};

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
} // namespace

static void attendInFloats(AttentionOp op, const Query &query,
                           MutableArrayRef<float> result) {
  Floats scores, powers;
  for (auto [j, key] : llvm::enumerate(query.keys)) {
    float sum = 0;
    for (auto [x, y] : llvm::zip_equal(query.own.getFloats(), key.getFloats()))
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
    for (auto [total, x] : llvm::zip_equal(result, value.getFloats()))
      total = std::fma(share, x, total);
  }
}

static float getRoughPower(float d) {
  constexpr float kLog2E = 1.44269502F;
  auto n = static_cast<float>(roundProduct(d, kLog2E));
  float rest = std::fma(d, kLog2E, -n), series = 0.0550089292F;
  for (float coefficient : {0.242210969F, 0.693282962F, 1.F})
    series = std::fma(series, rest, coefficient);
  return std::ldexp(series, static_cast<int>(n));
}

static void attendInIntegers(AttentionOp op, const Query &query,
                             MutableArrayRef<float> result) {
  RoundedRow own = query.own.getRounded();
  Floats scores, powers;
  for (auto [j, head] : llvm::enumerate(query.keys)) {
    RoundedRow key = head.getRounded();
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
  std::vector<RoundedRow> values;
  float most = 0x1p-70F;
  double mass = 0;
  for (auto [score, value] : llvm::zip_equal(scores, query.values)) {
    if (std::isnan(score - largest))
      return llvm::fill(result, NAN);
    if (score - largest < -20)
      continue;
    powers.push_back(getRoughPower(score - largest));
    mass += roundProduct(powers.back(), 0x1p20F);
    most = maximum(most, values.emplace_back(value.getRounded()).step);
  }

  float factor =
      most * (1 / 32767.F) / maximum(static_cast<float>(mass) * 0x1p-20F, 1);
  for (auto [channel, element] : llvm::enumerate(result)) {
    double sum = 0;
    for (auto [power, value] : llvm::zip_equal(powers, values))
      sum += roundProduct(power, value.step * (32767 / most)) *
             static_cast<double>(value.codes[channel]);
    element = static_cast<float>(sum) * factor;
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
      Shape place = {sample, at, op.getFirstHead(role) + own, 0};
      if (!heads.isFloat())
        std::swap(place[0], place[1]);
      return {&heads, heads.locate(place)};
    };

    int64_t length = operands[Keys].getShape()[op.readsCache() ? 0 : 1];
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
