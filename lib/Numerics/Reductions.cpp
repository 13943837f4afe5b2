//===- Reductions.cpp - Distiller's statistics of one tensor --------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Numerics/Reductions.h"

#include "qkit/Numerics/Statistics.h"

using namespace qkit;

Range qkit::limitDeviations(Range range, Moments moments, double count) {
  double reach = count * moments.deviation;
  return {
      static_cast<float>(std::max<double>(range.min, moments.mean - reach)),
      static_cast<float>(std::min<double>(range.max, moments.mean + reach))};
}

Expected<std::vector<Range>>
qkit::findRanges(const Tensor &tensor, std::optional<int64_t> lastKeptAxis) {
  ArrayRef<int64_t> shape = tensor.getShape();
  if (lastKeptAxis && (*lastKeptAxis < 0 || *lastKeptAxis >= std::ssize(shape)))
    return makeError("a tensor of shape {0} has no axis {1}",
                     formatShape(shape), *lastKeptAxis);
  if (tensor.size() == 0)
    return makeError("a tensor of shape {0} has no values", formatShape(shape));

  size_t size = countElements(shape.drop_front(lastKeptAxis.value_or(-1) + 1));
  std::vector<Range> ranges;
  for (ArrayRef<float> rest = tensor.getValues<float>(); !rest.empty();
       rest = rest.drop_front(size)) {
    std::optional<Range> range = findRange(rest.take_front(size));
    if (!range)
      return makeError("the values hold NaN or infinity");
    ranges.push_back(*range);
  }
  return ranges;
}

static Moments computeMoments(ArrayRef<float> finiteValues) {
  Histogram histogram;
  histogram.add(finiteValues);
  return histogram.getMoments();
}

Expected<Range> qkit::findAverageRange(const Tensor &tensor,
                                       std::optional<int64_t> lastKeptAxis) {
  Expected<std::vector<Range>> ranges = findRanges(tensor, lastKeptAxis);
  if (!ranges)
    return ranges.takeError();
  std::vector<float> minima, maxima;
  for (Range range : *ranges) {
    minima.push_back(range.min);
    maxima.push_back(range.max);
  }
  return Range{computeMoments(minima).mean, computeMoments(maxima).mean};
}

Expected<Moments> qkit::findMoments(const Tensor &tensor) {
  if (llvm::Error error = findRanges(tensor, std::nullopt).takeError())
    return error;
  return computeMoments(tensor.getValues<float>());
}

Expected<Range> qkit::findDeviationRange(const Tensor &tensor, double count) {
  if (!std::isfinite(count) || count <= 0)
    return makeError(
        "the number of deviations must be positive and finite, but is {0}",
        count);
  Expected<std::vector<Range>> whole = findRanges(tensor, std::nullopt);
  if (!whole)
    return whole.takeError();
  return limitDeviations(whole->front(),
                         computeMoments(tensor.getValues<float>()), count);
}
