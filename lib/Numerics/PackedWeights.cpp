//===- PackedWeights.cpp - The bytes of qkit.unpack -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Numerics/PackedWeights.h"

#include "qkit/Numerics/Quantization.h"

#include "llvm/ADT/STLExtras.h"

#include <numeric>

using namespace qkit;

static constexpr int64_t kGroup = PackedLayout::kGroup,
                         kPanel = PackedLayout::kPanel,
                         kLine = PackedLayout::kLineBytes;
static constexpr int kZero = PackedLayout::kNibbleZero;

PackedLayout::PackedLayout(ArrayRef<int64_t> shape)
    : channels(shape.front()),
      taps(countElements(shape.drop_front().drop_back())),
      inputs(shape.back()) {
  if (shape.size() == 2)
    std::swap(channels, inputs);
}

using Group = std::array<int8_t, kGroup>;

/// Calls `visit` with the padded weights of each group of each channel, the
/// group's number among those of all panels, and the channel's place in its
/// panel. Stops if that returns false.
template <typename Visitor>
static bool forEachGroup(const Tensor &weights, Visitor visit) {
  PackedLayout layout(weights.getShape());
  ArrayRef<int8_t> rest = weights.getValues<int8_t>();
  for (int64_t channel = 0; channel < layout.channels; ++channel) {
    int64_t number = channel / kPanel * layout.countGroups();
    for (int64_t tap = 0; tap < layout.taps; ++tap) {
      for (int64_t first = 0; first < layout.inputs; first += kGroup) {
        size_t count = std::min(kGroup, layout.inputs - first);
        Group group = {};
        llvm::copy(rest.take_front(count), group.begin());
        rest = rest.drop_front(count);
        if (!visit(group, number++, channel % kPanel))
          return false;
      }
    }
  }
  return true;
}

static Tensor createCodes(const Tensor &weights, int64_t bits, uint8_t zeros) {
  PackedLayout layout(weights.getShape());
  Tensor codes(ElementKind::U8,
               {layout.countPanels(), layout.countGroups(), bits, kLine});
  llvm::fill(codes.getValues<uint8_t>(), zeros);
  return codes;
}

PackedWeights PackedWeights::ofBytes(const Tensor &weights) {
  Tensor codes = createCodes(weights, 8, 0);
  int8_t *bytes = codes.getValues<int8_t>().data();
  forEachGroup(weights, [&](const Group &group, int64_t number, int64_t lane) {
    for (int64_t line = 0; line < 8; ++line)
      std::copy_n(&group[4 * line], 4,
                  bytes + (8 * number + line) * kLine + 4 * lane);
    return true;
  });
  return {codes, std::nullopt};
}

/// Returns 0 if there is none.
static int findFactor(const Group &group) {
  int divisor = 0;
  for (int8_t weight : group)
    if (divisor == 0 || weight % divisor != 0)
      divisor = std::gcd(divisor, weight);
  auto [least, greatest] = std::ranges::minmax(group);
  for (int size = PackedLayout::kLargestFactor; size > 0; --size) {
    if (divisor % size != 0)
      continue;
    if (least >= -kZero * size && greatest < kZero * size)
      return size;
    return least > -kZero * size && greatest <= kZero * size ? -size : 0;
  }
  return 0;
}

std::optional<PackedWeights> PackedWeights::ofNibbles(const Tensor &weights) {
  Tensor codes = createCodes(weights, 4, kZero << 4 | kZero);
  Tensor factors(ElementKind::I8,
                 {codes.getShape()[0], codes.getShape()[1], kPanel});
  llvm::fill(factors.getValues<int8_t>(), 0);
  uint8_t *bytes = codes.getValues<uint8_t>().data();
  int8_t *allFactors = factors.getValues<int8_t>().data();
  auto pack = [&](const Group &group, int64_t number, int64_t lane) {
    int factor = findFactor(group);
    if (factor == 0)
      return false;
    allFactors[number * kPanel + lane] = static_cast<int8_t>(factor);
    for (int64_t line = 0; line < 4; ++line)
      for (int64_t i = 0; i < 4; ++i)
        bytes[(4 * number + line) * kLine + 4 * lane + i] =
            (group[8 * line + i] / factor + kZero) |
            (group[8 * line + 4 + i] / factor + kZero) << 4;
    return true;
  };
  if (!forEachGroup(weights, pack))
    return std::nullopt;
  return PackedWeights{codes, factors};
}

std::vector<int32_t> PackedWeights::sumChannels() const {
  int64_t panels = codes.getShape()[0], groups = codes.getShape()[1];
  std::vector<int32_t> sums(panels * kPanel);
  const uint8_t *line = codes.getValues<uint8_t>().data();
  const int8_t *factor =
      factors ? factors->getValues<int8_t>().data() : nullptr;
  for (int64_t number = 0; number < panels * groups; ++number) {
    std::array<int32_t, kLine> byByte = {};
    for (int64_t lines = codes.getShape()[2]; lines > 0; --lines, line += kLine)
      for (int64_t i = 0; i < kLine; ++i)
        byByte[i] += factor ? (line[i] & 15) + (line[i] >> 4) - 2 * kZero
                            : static_cast<int8_t>(line[i]);
    int32_t *own = &sums[number / groups * kPanel];
    for (int64_t lane = 0; lane < kPanel; ++lane)
      own[lane] += std::accumulate(byByte.begin() + 4 * lane,
                                   byByte.begin() + 4 * (lane + 1), 0) *
                   (factor ? *factor++ : 1);
  }
  return sums;
}

int PackedWeights::countShortQuads() const {
  int16_t ofOne = 0, ofTwo = 0;
  for (ArrayRef<int8_t> rest = codes.getValues<int8_t>(); !rest.empty();
       rest = rest.drop_front(2 * kLine)) {
    for (int64_t i = 0; i < kLine; i += 2) {
      int first = rest[i] + rest[i + 1],
          second = rest[kLine + i] + rest[kLine + i + 1];
      int all = std::abs(rest[i]) + std::abs(rest[i + 1]) +
                std::abs(rest[kLine + i]) + std::abs(rest[kLine + i + 1]);
      ofOne = std::max(ofOne, static_cast<int16_t>(
                                  std::max(std::abs(first), std::abs(second))));

      // This is the larger of the positive and the negative weights' sums.
      ofTwo = std::max(
          ofTwo, static_cast<int16_t>((all + std::abs(first + second)) / 2));
    }
  }
  return ofTwo <= kLargestPairSum ? 2 : ofOne <= kLargestPairSum;
}

bool PackedWeights::isPlain(const PackedLayout &layout) const {
  if (factors && llvm::any_of(factors->getValues<int8_t>(), [](int factor) {
        return std::abs(factor) > PackedLayout::kLargestFactor;
      }))
    return false;
  int64_t used = layout.inputs % kGroup, bits = codes.getShape()[2];
  for (int64_t run = 1; used > 0 && run <= layout.countPanels() * layout.taps;
       ++run) {
    ArrayRef<uint8_t> last = codes.getValues<uint8_t>().drop_front(
        (run * layout.countTapGroups() - 1) * bits * kLine);
    for (int64_t i = used; i < kGroup; ++i) {
      for (int64_t lane = 0; lane < kPanel; ++lane) {
        int byte = last[i * bits / kGroup * kLine + 4 * lane + i % 4];
        if (factors ? (byte >> (i & 4) & 15) != kZero : byte != 0)
          return false;
      }
    }
  }
  return true;
}
