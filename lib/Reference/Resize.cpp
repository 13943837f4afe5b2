//===- Resize.cpp - The interpreter's resampling --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Operand.h"

#include <vector>

using namespace qkit;
using namespace qkit::reference;

namespace {
struct Tap {
  int64_t index;
  float weight;
};

/// The formulas of `qkit.resize`, for an axis that goes from `n` to `m`.
class Resampling {
public:
  Resampling(ResizeOp op, int64_t n, int64_t m)
      : op(op), n(n), m(m),
        scale(op.getScale() ? op.getScale()->convertToFloat()
                            : static_cast<float>(m) / static_cast<float>(n)) {}

  /// Their indices may lie outside the input.
  std::vector<Tap> listTaps(int64_t i) {
    if (op.getFilter() == Filter::Linear || op.getFilter() == Filter::Cubic)
      return interpolate(locate(static_cast<float>(i)));
    if (!op.getScale())
      return {{roundFraction(i), 1}};
    double x = locate(static_cast<float>(i));
    return {{round(static_cast<int64_t>(std::floor(2 * x)),
                   2 * x == std::floor(2 * x)),
             1}};
  }

private:
  float locate(float i);
  int64_t roundFraction(int64_t i);
  int64_t round(int64_t halves, bool isExact);
  std::vector<Tap> interpolate(float x);

  ResizeOp op;
  int64_t n, m;
  float scale;
};
} // namespace

float Resampling::locate(float i) {
  auto from = static_cast<float>(n), to = static_cast<float>(m);
  switch (op.getCoordinates()) {
  case Coordinates::HalfPixel:
    return (i + 0.5F) / scale - 0.5F;
  case Coordinates::HalfPixelSymmetric:
    return (i + 0.5F) / scale - 0.5F + from / 2 * (1 - to / (scale * from));
  case Coordinates::PytorchHalfPixel:
    return m == 1 ? 0 : (i + 0.5F) / scale - 0.5F;
  case Coordinates::TfHalfPixelForNn:
    return (i + 0.5F) / scale;
  case Coordinates::AlignCorners:
    return m == 1 ? 0 : i * (from - 1) / (to - 1);
  case Coordinates::Asymmetric:
    return i / scale;
  }
  llvm_unreachable("unknown coordinates");
}

/// Rounds the `x` of a scale of exactly `m / n`.
int64_t Resampling::roundFraction(int64_t i) {
  auto roundHalves = [&](int64_t numerator, int64_t denominator) {
    return round(llvm::divideFloorSigned(numerator, denominator),
                 numerator % denominator == 0);
  };
  switch (op.getCoordinates()) {
  case Coordinates::HalfPixel:
  case Coordinates::HalfPixelSymmetric:
    return roundHalves((2 * i + 1) * n - m, m);
  case Coordinates::PytorchHalfPixel:
    return m == 1 ? 0 : roundHalves((2 * i + 1) * n - m, m);
  case Coordinates::TfHalfPixelForNn:
    return roundHalves((2 * i + 1) * n, m);
  case Coordinates::AlignCorners:
    return m == 1 ? 0 : roundHalves(2 * i * (n - 1), m - 1);
  case Coordinates::Asymmetric:
    return roundHalves(2 * i * n, m);
  }
  llvm_unreachable("unknown coordinates");
}

/// Rounds an `x` that is `halves / 2`, or unless `isExact` a little more.
int64_t Resampling::round(int64_t halves, bool isExact) {
  int64_t ceiling = halves + !isExact;
  switch (op.getFilter()) {
  case Filter::Floor:
    return llvm::divideFloorSigned(halves, 2);
  case Filter::Ceil:
    return llvm::divideCeilSigned(ceiling, 2);
  case Filter::RoundPreferFloor:
    return llvm::divideCeilSigned(ceiling - 1, 2);
  case Filter::RoundPreferCeil:
    return llvm::divideFloorSigned(halves + 1, 2);
  case Filter::Linear:
  case Filter::Cubic:
    break;
  }
  llvm_unreachable("the filter has several taps");
}

std::vector<Tap> Resampling::interpolate(float x) {
  bool isLinear = op.getFilter() == Filter::Linear;
  float radius = isLinear ? 1 : 2,
        a = op.getCubicCoefficient().convertToFloat();
  float s = op.getAntialias() && scale < 1 ? scale : 1;
  auto reach = static_cast<int64_t>(std::ceil(radius / s));
  std::vector<Tap> taps;
  float total = 0;
  for (int64_t offset = 1 - reach; offset <= reach; ++offset) {
    int64_t index = static_cast<int64_t>(std::floor(x)) + offset;
    float d = std::abs(static_cast<float>(index) - x) * s;
    float weight = 1 - d;
    if (!isLinear)
      weight = d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1
                      : ((a * d - 5 * a) * d + 8 * a) * d - 4 * a;
    if (d >= radius || (op.getExcludeOutside() && (index < 0 || index >= n)))
      weight = 0;
    taps.push_back({index, weight});
    total += weight;
  }
  if (op.getAntialias() || op.getExcludeOutside())
    for (Tap &tap : taps)
      tap.weight /= total;
  return taps;
}

void reference::compute(ResizeOp op, Operands operands, Operand &result) {
  if (result.size() == 0)
    return;
  const Operand &input = operands[0];
  int64_t n = input.getShape()[op.getAxis()],
          m = result.getShape()[op.getAxis()];
  Resampling resampling(op, n, m);
  auto taps = llvm::map_to_vector<0>(
      llvm::seq(m), [&](int64_t i) { return resampling.listTaps(i); });
  forEachRow(op.getAxis(), input, result,
             [&](ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
               for (auto [position, ownTaps] : llvm::zip_equal(to, taps)) {
                 float sum = -0.0F;
                 for (auto [index, weight] : ownTaps)
                   sum = std::fma(
                       weight,
                       input.steps(from[std::clamp<int64_t>(index, 0, n - 1)]),
                       sum);
                 result.store(position, sum * result.ratio(input.params.scale));
               }
             });
}
