//===- Tables.cpp - The reference for embedding tables --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Operand.h"

#include <bit>
#include <cstring>

using namespace qkit;
using namespace qkit::reference;
using enum Fault::Kind;

static float roundToHalf(float value) { return static_cast<Half>(value); }

static int64_t getBits(float value) { return std::bit_cast<uint32_t>(value); }

/// Writes the scale and bias of a row at `bytes`.
template <typename T>
static void writePair(uint8_t *bytes, float scale, float bias) {
  std::array pair = {static_cast<T>(scale), static_cast<T>(bias)};
  std::memcpy(bytes, &pair, sizeof(pair));
}

template <typename T>
static std::pair<float, float> readPair(const uint8_t *bytes) {
  std::array<T, 2> pair;
  std::memcpy(&pair, bytes, sizeof(pair));
  return {pair[0], pair[1]};
}

static Fault packRow(ArrayRef<float> values, int64_t row, RowFormat format,
                     uint8_t *bytes) {
  for (auto [column, value] : llvm::enumerate(values))
    if (!std::isfinite(value))
      return {NotFinite, row, getBits(value), static_cast<int64_t>(column)};
  auto [min, max] = std::ranges::minmax(
      values, [](float a, float b) { return std::strong_order(a, b) < 0; });

  auto largest = static_cast<float>(format.getLargestCode());
  float bias = min, scale = (max - min) / 255;
  float inverse = 255 / ((max - min) + 1e-8F);
  if (format.bits < 8) {
    bias = roundToHalf(min);
    scale = roundToHalf((max - bias) / largest);
    scale = scale == 0 ? 1 : scale;
    inverse = 1 / scale;
  }
  if (!std::isfinite(scale) || !std::isfinite(bias))
    return {RowTooWide, row, getBits(min), getBits(max)};

  std::fill_n(bytes, format.getCodeBytes(), 0);
  for (auto [column, value] : llvm::enumerate(values)) {
    float code =
        std::clamp(std::nearbyint((value - bias) * inverse), 0.F, largest);
    size_t bit = column * format.bits;
    bytes[bit / 8] |= static_cast<int>(code) << (bit % 8);
  }
  (format.bits == 8
       ? writePair<float>
       : writePair<Half>)(bytes + format.getCodeBytes(), scale, bias);
  return {};
}

Fault reference::compute(RowwiseQuantizeOp op, Operands operands,
                         Operand &result) {
  RowFormat format = op.getFormat();
  std::vector<float> values(format.width);
  for (int64_t row = 0; row < result.getShape().front(); ++row) {
    for (int64_t column = 0; column < format.width; ++column)
      values[column] = operands[0].getFloat(row * format.width + column);
    uint8_t *bytes =
        &result.tensor.getValues<uint8_t>()[result.locate({row, 0})];
    if (Fault fault = packRow(values, row, format, bytes); fault.kind != None)
      return fault;
  }
  return {};
}

namespace {
struct FusedRow {
  FusedRow(const Operand &table, int64_t row, RowFormat format)
      : bytes(&table.tensor.getValues<uint8_t>()[table.locate({row, 0})]),
        format(format) {
    std::tie(scale, bias) =
        (format.bits == 8 ? readPair<float>
                          : readPair<Half>)(bytes + format.getCodeBytes());
  }

  float getCode(int64_t column) const {
    int64_t bit = column * format.bits;
    return static_cast<float>((bytes[bit / 8] >> (bit % 8)) &
                              format.getLargestCode());
  }

  const uint8_t *bytes;
  RowFormat format;
  float scale, bias;
};
} // namespace

void reference::compute(RowwiseDequantizeOp op, Operands operands,
                        Operand &result) {
  RowFormat format = *getRowFormat(op);
  for (int64_t i = 0; i < result.getShape().front(); ++i) {
    FusedRow row(operands[0], i, format);
    for (int64_t column = 0; column < format.width; ++column)
      result.set(i * format.width + column,
                 std::fma(row.getCode(column), row.scale, row.bias));
  }
}

static void addRow(const Operand &table, std::optional<RowFormat> format,
                   int64_t index, float weight, MutableArrayRef<float> sums) {
  int64_t width = std::ssize(sums);
  if (!format) {
    for (int64_t j = 0; j < width; ++j)
      sums[j] = std::fma(weight, table.getFloat(index * width + j), sums[j]);
    return;
  }
  FusedRow row(table, index, *format);
  for (int64_t j = 0; j < width; ++j)
    sums[j] = std::fma(weight * row.scale, row.getCode(j),
                       sums[j] + weight * row.bias);
}

static Fault sumBags(BagOp op, Operands operands, ArrayRef<int64_t> lengths,
                     Operand &result) {
  const Operand &table = operands[0], &indices = operands[1];
  int64_t rows = table.getShape().front(), width = result.getShape().back();
  std::optional<RowFormat> format = getRowFormat(op);
  int64_t position = 0;
  for (auto [bag, length] : llvm::enumerate(lengths)) {
    MutableArrayRef<float> sums =
        result.tensor.getValues<float>().slice(bag * width, width);
    llvm::fill(sums, 0);
    for (int64_t end = position + length; position < end; ++position) {
      auto index = indices.tensor.getAs<int64_t>(position);
      if (index >= rows || index < (op.getWraps() ? -rows : 0))
        return {IndexOutOfRange, position, index, rows};
      addRow(table, format, index < 0 ? index + rows : index,
             op.getWeights() ? operands.back().getFloat(position) : 1, sums);
    }
    if (op.getPooling() == Pooling::Mean && length > 0)
      for (float &sum : sums)
        sum *= 1 / static_cast<float>(length);
  }
  return {};
}

static Fault checkLengths(ArrayRef<int64_t> lengths, int64_t count) {
  int64_t left = count;
  for (int64_t bag = 0; bag < std::ssize(lengths); left -= lengths[bag++]) {
    if (lengths[bag] < 0)
      return {NegativeLength, bag, lengths[bag]};
    if (lengths[bag] > left)
      return {LengthTooLong, bag, lengths[bag], count};
  }
  if (left > 0)
    return {BagsFallShort, std::ssize(lengths), count - left, count};
  return {};
}

/// Turns the starts of the bags, and the end of the last, into their lengths.
static Fault subtractBoundaries(std::vector<int64_t> &values, int64_t count) {
  if (values.front() != 0)
    return {FirstOffsetNotZero, 0, values.front()};
  for (int64_t i = 1; i < std::ssize(values); ++i) {
    if (values[i] < values[i - 1])
      return {OffsetGoesBack, i, values[i], values[i - 1]};
    if (values[i] > count)
      return {OffsetTooLarge, i, values[i], count};
    values[i - 1] = values[i] - values[i - 1];
  }
  values.pop_back();
  return {};
}

Fault reference::compute(SparseLengthsReduceOp op, Operands operands,
                         Operand &result) {
  int64_t count = operands[1].size();
  if (op.getWeights() && operands.back().size() != count)
    return {WeightsMiscounted, 0, operands.back().size(), count};
  std::vector<int64_t> values(operands[2].size());
  for (int64_t i = 0; i < operands[2].size(); ++i)
    values[i] = operands[2].tensor.getAs<int64_t>(i);

  Fault fault;
  if (op.getSplit() != Split::Lengths && !values.empty()) {
    if (op.getSplit() == Split::Offsets)
      values.push_back(count);
    fault = subtractBoundaries(values, count);
  }
  if (fault.kind == None)
    fault = checkLengths(values, count);
  return fault.kind == None ? sumBags(op, operands, values, result) : fault;
}

Fault reference::compute(GatherReduceOp op, Operands operands,
                         Operand &result) {
  ArrayRef<int64_t> shape = operands[1].getShape();
  std::vector<int64_t> lengths(countElements(shape.drop_back()), shape.back());
  return sumBags(op, operands, lengths, result);
}
