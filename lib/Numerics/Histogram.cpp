//===- Histogram.cpp - Counts of floats that merge exactly ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Numerics/Histogram.h"

#include "llvm/ADT/BitVector.h"

#include <array>
#include <bit>
#include <cfloat>
#include <cmath>

using namespace qkit;
using Bin = Histogram::Bin;

static constexpr unsigned kLowBits = 16;
static constexpr uint32_t kLowMask = (1 << kLowBits) - 1;

/// Maps the top bits of a float to a key, and back.
static int16_t flipNegative(int16_t bits) {
  return static_cast<int16_t>(bits < 0 ? bits ^ INT16_MAX : bits);
}

static float makeValue(int16_t key, uint32_t lowBits) {
  uint32_t topBits = static_cast<uint16_t>(flipNegative(key));
  return std::bit_cast<float>(topBits << kLowBits | lowBits);
}

int16_t Histogram::getKey(float value) {
  return flipNegative(
      static_cast<int16_t>(std::bit_cast<uint32_t>(value) >> kLowBits));
}

std::pair<float, float> Histogram::getEdges(float value) {
  int16_t key = getKey(value);
  return {makeValue(key, 0), makeValue(key, kLowMask)};
}

//===----------------------------------------------------------------------===//
// Counting
//===----------------------------------------------------------------------===//

namespace {
/// A table with a cell for every bin, so that counting needs no search.
class Tally {
public:
  /// How many values fit between one `drain` and the next.
  static constexpr size_t kCapacity = size_t{1} << 23;

  void add(ArrayRef<float> values);

  /// Returns the occupied bins in ascending order, and empties the table.
  std::vector<Bin> drain();

private:
  /// The count lies above the sum, so that one addition serves both.
  struct Cell {
    uint64_t countAndSum, sumOfSquares;
  };
  static constexpr uint64_t kCountUnit = uint64_t{1} << 40;
  static constexpr size_t kCellCount = size_t{1} << 16;
  static constexpr size_t kBlockSize = 1024;

  void markOccupied(uint16_t topBits) {
    occupied.set(flipNegative(static_cast<int16_t>(topBits)) - INT16_MIN);
  }

  /// By the top bits.
  std::vector<Cell> cells = std::vector<Cell>(kCellCount);
  /// In the order of the keys.
  llvm::BitVector occupied = llvm::BitVector(kCellCount);
};
} // namespace

void Tally::add(ArrayRef<float> values) {
  Cell *table = cells.data();
  std::array<uint32_t, kBlockSize> nonzeros;
  for (size_t begin = 0; begin < values.size(); begin += kBlockSize) {
    // A ReLU leaves zeros at random. A branch on them would be mispredicted,
    // and adding them one by one would make each wait for the last.
    ArrayRef<float> block = values.drop_front(begin).take_front(kBlockSize);
    size_t count = 0;
    for (float value : block) {
      auto bits = std::bit_cast<uint32_t>(value);
      nonzeros[count] = bits;
      count += (bits << 1) != 0;
    }
    if (count != block.size()) {
      markOccupied(0);
      table[0].countAndSum += (block.size() - count) * kCountUnit;
    }

    for (uint32_t bits : ArrayRef(nonzeros).take_front(count)) {
      Cell &cell = table[bits >> kLowBits];
      if (cell.countAndSum == 0) [[unlikely]]
        markOccupied(bits >> kLowBits);
      uint64_t low = bits & kLowMask;
      cell.countAndSum += kCountUnit + low;
      cell.sumOfSquares += low * low;
    }
  }
}

std::vector<Bin> Tally::drain() {
  std::vector<Bin> bins;
  for (int index : occupied.set_bits()) {
    auto key = static_cast<int16_t>(index + INT16_MIN);
    Cell cell =
        std::exchange(cells[static_cast<uint16_t>(flipNegative(key))], {});
    bins.push_back({key, cell.countAndSum / kCountUnit,
                    cell.countAndSum % kCountUnit, cell.sumOfSquares});
  }
  occupied.reset();
  return bins;
}

void Histogram::add(ArrayRef<float> finiteValues) {
  // The table takes a megabyte: too much to keep for each histogram, or to
  // clear for each call.
  thread_local Tally tally;
  for (size_t begin = 0; begin < finiteValues.size();
       begin += Tally::kCapacity) {
    tally.add(finiteValues.drop_front(begin).take_front(Tally::kCapacity));
    mergeBins(tally.drain());
  }
}

void Histogram::mergeBins(ArrayRef<Bin> others) {
  // In place, since after a few samples hardly any bin is new.
  std::vector<Bin> added;
  auto bin = bins.begin();
  for (const Bin &other : others) {
    while (bin != bins.end() && bin->key < other.key)
      ++bin;
    if (bin == bins.end() || bin->key != other.key) {
      added.push_back(other);
      continue;
    }
    bin->count += other.count;
    bin->sum += other.sum;
    bin->sumOfSquares += other.sumOfSquares;
  }
  if (added.empty())
    return;
  std::vector<Bin> merged(bins.size() + added.size());
  std::ranges::merge(bins, added, merged.begin(), {}, &Bin::key, &Bin::key);
  bins = std::move(merged);
}

static bool isPossible(const Bin &bin) {
  __uint128_t sum = bin.sum;
  return std::isfinite(makeValue(bin.key, 0)) && bin.count != 0 &&
         bin.count <= Histogram::kCapacity && sum <= bin.count * kLowMask &&
         bin.sumOfSquares <= sum * kLowMask &&
         sum * sum <= bin.count * bin.sumOfSquares;
}

std::optional<Histogram> Histogram::fromBins(std::vector<Bin> bins) {
  if (!llvm::all_of(bins, isPossible) ||
      std::ranges::adjacent_find(bins, std::greater_equal(), &Bin::key) !=
          bins.end())
    return std::nullopt;
  Histogram histogram;
  histogram.bins = std::move(bins);
  if (histogram.getCount() > kCapacity)
    return std::nullopt;
  return histogram;
}

//===----------------------------------------------------------------------===//
// Moments
//===----------------------------------------------------------------------===//

/// Returns what the lowest bit adds to a value of the bin.
static double getSpacing(const Bin &bin) {
  return static_cast<double>(makeValue(bin.key, 1)) - makeValue(bin.key, 0);
}

static double sumValues(const Bin &bin) {
  return static_cast<double>(makeValue(bin.key, 0)) * bin.count +
         getSpacing(bin) * bin.sum;
}

static double sumSquaredDistances(const Bin &bin, double center) {
  __uint128_t scatter =
      bin.count * bin.sumOfSquares - __uint128_t{bin.sum} * bin.sum;
  double spacing = getSpacing(bin);
  double offset = sumValues(bin) / bin.count - center;
  return spacing * spacing * static_cast<double>(scatter) / bin.count +
         offset * offset * bin.count;
}

float Bin::getMean() const {
  return static_cast<float>(sumValues(*this) / count);
}

uint64_t Histogram::getCount() const {
  uint64_t count = 0;
  for (const Bin &bin : bins)
    count += bin.count;
  return count;
}

Moments Histogram::getMoments() const {
  auto count = static_cast<double>(getCount());
  double sum = 0;
  for (const Bin &bin : bins)
    sum += sumValues(bin);
  double mean = sum / std::max(count, 1.0);

  double squares = 0;
  for (const Bin &bin : bins)
    squares += sumSquaredDistances(bin, mean);
  double deviation = std::sqrt(squares / std::max(count - 1, 1.0));
  return {static_cast<float>(mean),
          static_cast<float>(std::min<double>(deviation, FLT_MAX))};
}
