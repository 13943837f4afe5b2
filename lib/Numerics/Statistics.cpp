//===- Statistics.cpp - What calibration has seen -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Numerics/Statistics.h"

#include "qkit/Numerics/Reductions.h"
#include "qkit/Runtime/Host.h"

#include <bit>
#include <cmath>

#include <cfloat>

using namespace qkit;

/// Maps a float's bits to an integer of the same order, and back. Integer
/// extremes vectorize, order the zeros, and put NaN beyond the infinities.
static int32_t flipNegative(int32_t bits) {
  return bits ^ ((bits >> 31) & INT32_MAX);
}

/// Turns -0 into +0, so that merging cannot depend on the order.
static Range makeCanonical(float min, float max) {
  return {min + 0.0F, max + 0.0F};
}

std::optional<Range> qkit::findRange(ArrayRef<float> values) {
  int32_t least = INT32_MAX, greatest = INT32_MIN;
  for (float value : values) {
    int32_t key = flipNegative(std::bit_cast<int32_t>(value));
    least = std::min(least, key);
    greatest = std::max(greatest, key);
  }
  Range range = makeCanonical(std::bit_cast<float>(flipNegative(least)),
                              std::bit_cast<float>(flipNegative(greatest)));
  if (!std::isfinite(range.min) || !std::isfinite(range.max))
    return std::nullopt;
  return range;
}

static std::vector<Range> findChannelRanges(ArrayRef<float> values,
                                            ArrayRef<int64_t> shape) {
  if (shape.size() < 2 || shape.back() > TensorStatistics::kMaxChannels)
    return {};
  size_t count = shape.back();
  std::vector<float> minima = values.take_front(count), maxima = minima;
  for (; !values.empty(); values = values.drop_front(count)) {
    for (auto [value, min, max] :
         llvm::zip_equal(values.take_front(count), minima, maxima)) {
      min = std::min(min, value);
      max = std::max(max, value);
    }
  }
  std::vector<Range> ranges(count);
  std::ranges::transform(minima, maxima, ranges.begin(), makeCanonical);
  return ranges;
}

/// `isFirst` says that `statistics` has no ranges yet.
static void includeRanges(TensorStatistics &statistics, bool isFirst,
                          Range range, ArrayRef<Range> channels,
                          ArrayRef<float> runnersUp) {
  if (isFirst) {
    statistics.range = range;
    statistics.channels = channels;
    statistics.runnersUp = runnersUp;
    return;
  }
  statistics.range = statistics.range.unite(range);
  if (statistics.channels.size() != channels.size())
    statistics.channels.clear();
  if (statistics.runnersUp.size() != runnersUp.size())
    statistics.runnersUp.clear();
  for (auto [second, otherSecond, known, seen] : llvm::zip(
           statistics.runnersUp, runnersUp, statistics.channels, channels)) {
    float first = getMaxAbs(known), otherFirst = getMaxAbs(seen);
    second = std::max({second, otherSecond,
                       first == otherFirst ? 0 : std::min(first, otherFirst)});
  }
  for (auto [known, seen] : llvm::zip(statistics.channels, channels))
    known = known.unite(seen);
}

Fingerprint Fingerprint::of(ArrayRef<float> weights, ArrayRef<float> bias) {
  double squares = 0, sum = 0;
  for (double value : llvm::concat<const float>(weights, bias)) {
    squares += value * value;
    sum += value;
  }
  auto narrow = [](double value) {
    return static_cast<float>(std::clamp<double>(value, -FLT_MAX, FLT_MAX));
  };
  return {narrow(std::sqrt(squares)), narrow(sum)};
}

bool Fingerprint::matches(const Fingerprint &other) const {
  constexpr double kTolerance = 1e-5;
  auto isNear = [](double own, double others, double size) {
    return std::abs(own - others) <= kTolerance * size;
  };
  return isNear(norm, other.norm, norm) &&
         isNear(sum, other.sum, double{norm} + std::abs(sum));
}

bool TensorStatistics::observe(const Tensor &tensor, int64_t sampleCount) {
  DefaultFloatMode floatMode;
  ArrayRef<float> elements = tensor.getValues<float>();
  if (elements.empty())
    return true;
  if (tensor.getShape().empty() || tensor.getShape().front() != sampleCount)
    sampleCount = 1;

  SmallVector<float> least, greatest;
  size_t sampleSize = elements.size() / sampleCount;
  for (size_t begin = 0; begin < elements.size(); begin += sampleSize) {
    std::optional<Range> sample = findRange(elements.slice(begin, sampleSize));
    if (!sample)
      return false;
    least.push_back(sample->min);
    greatest.push_back(sample->max);
  }

  for (int64_t sample = 0; sample < sampleCount; ++sample) {
    std::vector<Range> own = findChannelRanges(
        elements.slice(sample * sampleSize, sampleSize), tensor.getShape());
    includeRanges(*this, values.empty() && sample == 0,
                  {least[sample], greatest[sample]}, own,
                  std::vector<float>(own.size()));
  }
  values.add(elements);
  minima.add(least);
  maxima.add(greatest);
  return true;
}

void TensorStatistics::merge(const TensorStatistics &other) {
  layer = std::max(layer, other.layer);
  if (other.values.empty())
    return;
  DefaultFloatMode floatMode;
  includeRanges(*this, values.empty(), other.range, other.channels,
                other.runnersUp);
  values.merge(other.values);
  minima.merge(other.minima);
  maxima.merge(other.maxima);
}

Distribution TensorStatistics::getDistribution() const {
  DefaultFloatMode floatMode;
  auto [mean, deviation] = values.getMoments();
  Distribution distribution = {
      {minima.getMoments().mean, maxima.getMoments().mean}, mean, deviation};
  for (const Histogram::Bin &bin : values.getBins()) {
    distribution.values.push_back(bin.getMean());
    distribution.counts.push_back(static_cast<int64_t>(bin.count));
  }
  distribution.runnersUp = runnersUp;
  return distribution;
}

/// Returns the largest of the counts that a merge adds to.
static uint64_t findLargestCount(const Statistics &statistics) {
  uint64_t count = statistics.sampleCount;
  for (const auto &[name, tensor] : statistics.tensors)
    count = std::max(count, tensor.values.getCount());
  return count;
}

llvm::Error Statistics::merge(const Statistics &other) {
  if (other.sampleCount == 0)
    return llvm::Error::success();
  if (sampleCount == 0) {
    *this = other;
    return llvm::Error::success();
  }
  if (!llvm::equal(llvm::make_first_range(tensors),
                   llvm::make_first_range(other.tensors)))
    return makeError(
        "cannot merge statistics that are about different tensors");
  for (const auto &[name, tensor] : other.tensors)
    if (auto own = tensors[name].layer;
        own && tensor.layer && !own->matches(*tensor.layer))
      return makeError("cannot merge statistics of different weights, such as "
                       "those that compute '{0}'",
                       name);
  if (findLargestCount(*this) + findLargestCount(other) > Histogram::kCapacity)
    return makeError("cannot merge statistics that would count more than {0} "
                     "values of a tensor",
                     Histogram::kCapacity);

  sampleCount += other.sampleCount;
  for (const auto &[name, tensor] : other.tensors)
    tensors[name].merge(tensor);
  kept.merge(other.kept);
  extremes.merge(other.extremes);
  return llvm::Error::success();
}
