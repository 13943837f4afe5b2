//===- Rows.cpp - The fused rows of a table -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Numerics/Rows.h"

#include "qkit/Runtime/Host.h"

#include <cmath>
#include <cstring>

using namespace qkit;

llvm::Error qkit::checkRowBits(int64_t bits, bool searches) {
  if (bits != 8 && bits != 4 && bits != 2)
    return makeError("a table's codes have 8, 4 or 2 bits, not {0}", bits);
  if (searches && bits == 8)
    return makeError("the search for ranges needs 4 or 2 bits, not 8");
  return llvm::Error::success();
}

Expected<RowFormat> RowFormat::fromBytes(int64_t bits, int64_t rowBytes,
                                         std::optional<int64_t> width) {
  if (llvm::Error error = checkRowBits(bits, /*searches=*/false))
    return error;
  int64_t overhead = RowFormat{bits, 0}.getRowBytes();
  if (rowBytes <= overhead)
    return makeError("{0}-bit rows need more than {1} bytes, but have {2}",
                     bits, overhead, rowBytes);
  int64_t most = (rowBytes - overhead) * 8 / bits, least = most - 8 / bits + 1;
  if (width && (*width < least || *width > most))
    return makeError("{0}-bit rows of {1} bytes hold {2} to {3} codes, not {4}",
                     bits, rowBytes, least, most, *width);
  return RowFormat{bits, width.value_or(most)};
}

double qkit::estimateColumnSqnr(const Tensor &floats, int64_t bits) {
  constexpr int64_t kMostRows = 2048;
  DefaultFloatMode floatMode;
  int64_t rows = floats.getShape().front(), width = floats.getShape().back();
  int64_t count = std::min(rows, kMostRows);
  struct Row {
    int64_t start;
    double min, step;
  };
  std::vector<Row> sample;
  for (int64_t i = 0; i < count; ++i) {
    int64_t start = i * rows / count * width;
    double min = INFINITY, max = -INFINITY, sum = 0;
    for (int64_t column = 0; column < width; ++column) {
      auto value = floats.getAs<double>(start + column);
      min = std::min(min, value);
      max = std::max(max, value);
      sum += value;
    }
    if (std::isfinite(sum) && min < max)
      sample.push_back({start, min, (max - min) / ((1 << bits) - 1)});
  }
  if (sample.empty())
    return INFINITY;

  // A few large rows must not supply the signal.
  auto middleRow = sample.begin() + std::ssize(sample) / 2;
  std::ranges::nth_element(sample, middleRow, {}, &Row::step);
  double usualStep = middleRow->step;

  std::vector<double> ratios, values(sample.size());
  for (int64_t column = 0; column < width; ++column) {
    for (auto [value, row] : llvm::zip_equal(values, sample))
      value = floats.getAs<double>(row.start + column);
    auto middle = values.begin() + std::ssize(values) / 2;
    std::ranges::nth_element(values, middle);
    double signal = 0, error = 0;
    for (auto [start, min, step] : sample) {
      auto value = floats.getAs<double>(start + column);
      double steps = (value - min) / step, unit = std::max(step, usualStep);
      double change = (value - *middle) / unit,
             miss = (steps - std::round(steps)) * step / unit;
      signal += change * change;
      error += miss * miss;
    }
    ratios.push_back(signal > 0 ? signal / error : INFINITY);
  }
  auto quartile = ratios.begin() + width / 4;
  std::ranges::nth_element(ratios, quartile);
  return 10 * std::log10(*quartile);
}

namespace {
/// The values that a row's codes stand for, as they lie in memory.
struct Grid {
  Half scale, bias;
};

/// Rounds a row to a grid.
class Rounding {
public:
  Rounding(Grid grid, RowFormat format)
      : scale(grid.scale), bias(grid.bias), inverse(1 / scale),
        largest(static_cast<float>(format.getLargestCode())) {}

  float getCode(float value) const {
    constexpr float kRoundingBias = 0x1p23F;
    float steps = std::min(std::max((value - bias) * inverse, 0.F), largest);
    return (steps + kRoundingBias) - kRoundingBias;
  }

  struct Outcome {
    double error;
    /// The least-squares line through the codes that the row was given.
    Grid refitted;
  };
  Outcome apply(ArrayRef<float> row) const;

private:
  float scale, bias, inverse, largest;
};
} // namespace

Rounding::Outcome Rounding::apply(ArrayRef<float> row) const {
  double codes = 0, squares = 0, misses = 0, products = 0, error = 0;
  for (float value : row) {
    float code = getCode(value);
    double miss = double{value} - (code * scale + bias);
    codes += code;
    squares += code * code;
    misses += miss;
    products += code * miss;
    error += miss * miss;
  }
  auto count = static_cast<double>(row.size());
  double spread = count * squares - codes * codes;
  double slope = spread > 0 ? (count * products - codes * misses) / spread : 0;
  auto narrow = [](double value) { return Half(static_cast<float>(value)); };
  return {
      error,
      {narrow(scale + slope), narrow(bias + (misses - slope * codes) / count)}};
}

/// Rounding and refitting in turn finds only the nearest minimum, so it starts
/// from several ranges, each shrunk further towards the mean.
static std::optional<Grid> findBetterGrid(ArrayRef<float> row, Grid whole,
                                          RowFormat format) {
  constexpr int kMostRefits = 8;
  float mean = static_cast<float>(llvm::sum_of(row, 0.0) /
                                  static_cast<double>(row.size()));
  double least = Rounding(whole, format).apply(row).error;
  std::optional<Grid> best;
  for (float share : {1.F, 0.95F, 0.9F, 0.85F, 0.8F, 0.7F, 0.6F, 0.45F}) {
    Grid grid = {Half(float{whole.scale} * share),
                 Half(mean + (float{whole.bias} - mean) * share)};
    double previous = INFINITY;
    for (int i = 0; i < kMostRefits && std::isnormal(float{grid.scale}); ++i) {
      auto [error, refitted] = Rounding(grid, format).apply(row);
      if (!(error < previous))
        break;
      if (error < least)
        std::tie(least, best) = std::pair(error, grid);
      previous = error;
      grid = refitted;
    }
  }
  return best;
}

static void improveRow(ArrayRef<float> row, uint8_t *bytes, RowFormat format) {
  Grid whole;
  std::memcpy(&whole, bytes + format.getCodeBytes(), sizeof(Grid));
  std::optional<Grid> grid = findBetterGrid(row, whole, format);
  if (!grid)
    return;
  std::memcpy(bytes + format.getCodeBytes(), &*grid, sizeof(Grid));
  std::fill_n(bytes, format.getCodeBytes(), 0);
  Rounding rounding(*grid, format);
  for (auto [column, value] : llvm::enumerate(row))
    bytes[column * format.bits / 8] |= static_cast<int>(rounding.getCode(value))
                                       << (column * format.bits % 8);
}

void qkit::searchRanges(const Tensor &floats, const Tensor &packed,
                        RowFormat format, ThreadPool &pool) {
  constexpr int64_t kTaskRows = 256;
  DefaultFloatMode floatMode;
  int64_t rows = floats.getShape().front();
  pool.forEach((rows + kTaskRows - 1) / kTaskRows, [&](int64_t task) {
    std::vector<float> values(format.width);
    for (int64_t row = task * kTaskRows;
         row < std::min(rows, (task + 1) * kTaskRows); ++row) {
      for (int64_t column = 0; column < format.width; ++column)
        values[column] = floats.getAs<float>(row * format.width + column);
      improveRow(values,
                 &packed.getValues<uint8_t>()[row * format.getRowBytes()],
                 format);
    }
  });
}
