//===- Layer.cpp - Proofs about a layer's weights -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Schedule/Layer.h"

#include "llvm/Support/MathExtras.h"

#include <cstdlib>

using namespace qkit;

bool Layer::weightsFitBytes() const {
  auto [least, greatest] = std::ranges::minmax(weights.getValues<int16_t>());
  return least >= INT8_MIN && greatest <= INT8_MAX;
}

int64_t Layer::getFirstSum(int64_t channel) const {
  int64_t total =
      llvm::sum_of(weights.slice(channel, 1).getValues<int16_t>(), int64_t{0});
  // This may wrap, as the sums that start from it do.
  return static_cast<int64_t>(bias->getAs<uint64_t>(channel) -
                              input.zeroPoint * total);
}

bool Layer::isPairSafe() const {
  ArrayRef<int16_t> rest = weights.getValues<int16_t>();
  size_t length = getRunLength();
  bool isSafe = weightsFitBytes();
  for (; isSafe && !rest.empty(); rest = rest.drop_front(length))
    for (size_t i = 0; i + 1 < length; i += 2)
      isSafe &= std::abs(rest[i] + rest[i + 1]) <= kLargestPairSum;
  return isSafe;
}

double Layer::boundSum(int64_t channel) const {
  int64_t magnitude = 0;
  for (int16_t weight : weights.slice(channel, 1).getValues<int16_t>())
    magnitude += std::abs(weight);
  double largestInput =
      std::max(input.zeroPoint - input.min, input.max - input.zeroPoint);
  return std::abs(bias->getAs<double>(channel)) +
         static_cast<double>(magnitude) * largestInput;
}

int64_t Layer::countSafeProducts() const {
  int64_t largest = 1;
  for (int16_t weight : weights.getValues<int16_t>())
    largest = std::max<int64_t>(largest, std::abs(weight));
  return INT32_MAX / (largest * std::max({-input.min, input.max, 1}));
}

bool Layer::sumsFit(int bits) const {
  for (int64_t channel = 0; channel < getChannels(); ++channel)
    if (boundSum(channel) > static_cast<double>(llvm::maxIntN(bits)))
      return false;
  return true;
}
