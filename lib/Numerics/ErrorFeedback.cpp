//===- ErrorFeedback.cpp - Rounding weights together ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Numerics/ErrorFeedback.h"

#include "qkit/Numerics/Reductions.h"
#include "qkit/Numerics/Statistics.h"
#include "qkit/Support/Interruption.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>
#include <cstring>
#include <numeric>

using namespace qkit;

// These loops fix the order of their sums, so a wider vector changes no bit.
#if defined(__x86_64__) && defined(__GLIBC__)
#define QKIT_WIDEST_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define QKIT_WIDEST_VECTORS
#endif

QKIT_WIDEST_VECTORS static void addScaled(float *__restrict sums,
                                          const float *terms, float factor,
                                          int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    sums[i] += factor * terms[i];
}

/// Patches are correlated in slabs of so many, and inputs in tiles of 2 by 4.
static constexpr int64_t kSlab = 128, kTileRows = 2, kTileColumns = 4;

/// Their targets fill half of the first cache.
static constexpr int64_t kChannelsAtOnce = 4;

static int64_t locateRow(int64_t row) { return row * (row + 1) / 2; }

/// Adds the products of each two inputs to a lower triangle of `size` rows.
/// `inputs` is `[size, kSlab]`, with rows of zeros up to a whole tile.
QKIT_WIDEST_VECTORS static void addProducts(float *matrix, const float *inputs,
                                            int64_t size) {
  constexpr int64_t kLanes = 8;
  using Lanes = float __attribute__((vector_size(4 * kLanes)));
  for (int64_t row = 0; row < size; row += kTileRows) {
    for (int64_t column = 0; column <= row; column += kTileColumns) {
      Lanes tile[kTileRows][kTileColumns] = {};
      for (int64_t step = 0; step < kSlab; step += kLanes)
#pragma GCC unroll 8
        for (int64_t k = 0; k < kTileRows * kTileColumns; ++k) {
          int64_t i = k / kTileColumns, j = k % kTileColumns;
          Lanes a, b;
          std::memcpy(&a, inputs + (row + i) * kSlab + step, sizeof(a));
          std::memcpy(&b, inputs + (column + j) * kSlab + step, sizeof(b));
          tile[i][j] += a * b;
        }
#pragma GCC unroll 8
      for (int64_t k = 0; k < kTileRows * kTileColumns; ++k) {
        int64_t i = row + k / kTileColumns, j = column + k % kTileColumns;
        Lanes x = tile[k / kTileColumns][k % kTileColumns];
        x += __builtin_shufflevector(x, x, 4, 5, 6, 7, 0, 1, 2, 3);
        x += __builtin_shufflevector(x, x, 2, 3, 0, 1, 6, 7, 4, 5);
        if (j <= i && i < size)
          matrix[locateRow(i) + j] += x[0] + x[1];
      }
    }
  }
}

/// A block has all taps of some input channels, which are the most correlated.
ErrorFeedback::ErrorFeedback(const FloatLayer &layer, bool centres)
    : length(layer.getTaps() * layer.groups * layer.getGroupInputs()),
      centres(centres), sums(length) {
  constexpr int64_t kLargestBlock = 1152;
  int64_t inputs = layer.getGroupInputs(), depth = inputs * layer.getTaps();
  int64_t size = llvm::divideCeilSigned(
      depth, llvm::divideCeilSigned(depth, kLargestBlock));
  groupBlocks = llvm::divideCeilSigned(depth, size);
  for (int64_t group = 0; group < layer.groups; ++group) {
    for (int64_t i = 0; i < depth; ++i) {
      if (i % size == 0)
        blocks.emplace_back();
      auto [input, tap] = std::div(i, layer.getTaps());
      blocks.back().columns.push_back(
          {tap * inputs + input,
           (tap * layer.groups + group) * inputs + input});
    }
  }
  for (Block &block : blocks)
    block.matrix.resize(locateRow(block.size()));
}

MutableArrayRef<float> ErrorFeedback::addPatch() {
  if (std::ssize(slab) == kSlab * length)
    correlateSlab();
  ++patchCount;
  slab.reserve(kSlab * length);
  slab.resize(slab.size() + length);
  return MutableArrayRef(slab).take_back(length);
}

/// Brings `largest` to at most 2, by a power of two.
void ErrorFeedback::rescale(float largest) {
  if (largest * scale <= 2)
    return;
  float smaller = std::ldexp(1.0F, -std::min(std::ilogb(largest), 126));
  float ratio = smaller / scale;
  scale = smaller;
  for (double &sum : sums)
    sum *= ratio;
  for (Block &block : blocks)
    for (float &product : block.matrix)
      product *= ratio * ratio;
}

void ErrorFeedback::correlateSlab() {
  int64_t count = std::ssize(slab) / length;
  auto getPatch = [&](int64_t patch) {
    return MutableArrayRef(slab).slice(patch * length, length);
  };
  if (origin.empty()) {
    origin.resize(length);
    for (int64_t patch = 0; centres && patch < count; ++patch)
      addScaled(origin.data(), getPatch(patch).data(),
                1 / static_cast<float>(count), length);
  }
  for (int64_t patch = 0; patch < count; ++patch)
    addScaled(getPatch(patch).data(), origin.data(), -1, length);
  if (std::optional<Range> range = findRange(slab))
    rescale(getMaxAbs(*range));
  std::vector<float> slabSums(length);
  for (int64_t patch = 0; patch < count; ++patch)
    addScaled(slabSums.data(), getPatch(patch).data(), scale, length);
  for (auto [sum, more] : llvm::zip_equal(sums, slabSums))
    sum += more;

  std::vector<float> inputs;
  for (Block &block : blocks) {
    inputs.assign(llvm::alignTo(block.size(), kTileColumns) * kSlab, 0);
    for (auto [index, column] : llvm::enumerate(block.columns))
      for (int64_t patch = 0; patch < count; ++patch)
        inputs[index * kSlab + patch] =
            slab[patch * length + column.input] * scale;
    addProducts(block.matrix.data(), inputs.data(), block.size());
  }
  slab.clear();
}

void ErrorFeedback::subtractMean(Block &block) const {
  float *product = block.matrix.data();
  for (auto [row, a] : llvm::enumerate(block.columns)) {
    double mean = sums[a.input] / static_cast<double>(patchCount);
    for (Block::Column b : ArrayRef(block.columns).take_front(row + 1))
      *product++ -= static_cast<float>(mean * sums[b.input]);
  }
}

/// The weights with the strongest inputs are rounded first, while many are left
/// to make up for them.
void ErrorFeedback::Block::sortByEnergy() {
  auto order = llvm::to_vector(llvm::seq(size()));
  std::ranges::sort(order, {}, [&](int64_t k) {
    return std::pair(matrix[locateRow(k) + k], k);
  });
  Block sorted;
  sorted.matrix.reserve(matrix.size());
  for (auto [row, a] : llvm::enumerate(order)) {
    sorted.columns.push_back(columns[a]);
    for (int64_t b : ArrayRef(order).take_front(row + 1))
      sorted.matrix.push_back(
          matrix[locateRow(std::max(a, b)) + std::min(a, b)]);
  }
  *this = std::move(sorted);
}

void ErrorFeedback::Block::factor(int64_t patchCount) {
  auto getRow = [&](int64_t row) { return &matrix[locateRow(row)]; };
  // Correlations among more inputs than there are patches are mostly chance,
  // and a heavier diagonal trusts them less. An input that was always 0 may yet
  // wake up.
  float trace = 0;
  for (int64_t k = 0; k < size(); ++k)
    trace += getRow(k)[k];
  float doubt = 0.01F + 0.25F * static_cast<float>(size()) /
                            static_cast<float>(patchCount);
  float floor = std::max(0.1F * trace / static_cast<float>(size()), 0x1p-60F);
  for (int64_t k = 0; k < size(); ++k)
    getRow(k)[k] += doubt * getRow(k)[k] + floor;

  std::vector<float> column(size());
  for (int64_t k = 0; k < size(); ++k) {
    float pivot = std::max(getRow(k)[k], floor);
    for (int64_t j = k + 1; j < size(); ++j) {
      float *row = getRow(j);
      column[j] = row[k];
      row[k] /= pivot;
      addScaled(row + k + 1, &column[k + 1], -row[k], j - k);
    }
  }
}

void ErrorFeedback::factor(ThreadPool &pool) {
  correlateSlab();
  slab = std::vector<float>();
  // Each thread gets a moment's work, and then an interruption is heard.
  constexpr int64_t kMomentOfProducts = 1 << 20;
  size_t batch =
      pool.countThreads() *
      std::max<size_t>(kMomentOfProducts / blocks.front().matrix.size(), 1);
  for (size_t first = 0; first < blocks.size() && !isInterrupted();
       first += batch) {
    auto some = MutableArrayRef(blocks).drop_front(first).take_front(batch);
    pool.forEach(std::ssize(some), [&](int64_t index) {
      if (centres)
        subtractMean(some[index]);
      some[index].sortByEnergy();
      some[index].factor(patchCount);
    });
  }
}

/// Takes a few channels of one group, which share each read of a matrix.
void ErrorFeedback::roundChannels(const FloatLayer &layer,
                                  const WeightGrid &grid, int64_t first,
                                  int64_t count, Tensor &all) const {
  int64_t depth = layer.weights.size() / layer.getOutputs(),
          group = first / (layer.getOutputs() / layer.groups);
  const float *weights =
      layer.weights.slice(first, 1).getValues<float>().data();
  std::vector<int16_t> codes(count * depth);
  std::vector<float> targets;
  for (const Block &block :
       ArrayRef(blocks).slice(group * groupBlocks, groupBlocks)) {
    targets.clear();
    for (int64_t i = 0; i < count; ++i)
      for (Block::Column column : block.columns)
        targets.push_back(weights[i * depth + column.weight]);
    for (int64_t k = block.size(); k-- > 0;) {
      int64_t position = block.columns[k].weight;
      std::array<float, kChannelsAtOnce> errors = {};
      for (int64_t i = 0; i < count; ++i) {
        int32_t code =
            grid.findNearest(first + i, position, targets[i * block.size() + k],
                             ArrayRef(codes).slice(i * depth, depth));
        codes[i * depth + position] = static_cast<int16_t>(code);
        errors[i] = weights[i * depth + position] -
                    static_cast<float>(code) * grid.params[first + i].scale;
      }
      for (int64_t i = 0; i < count; ++i)
        addScaled(&targets[i * block.size()], &block.matrix[locateRow(k)],
                  errors[i], k);
    }
  }
  for (int64_t i = 0; i < count; ++i)
    grid.store(ArrayRef(codes).slice(i * depth, depth), first + i, all);
}

Tensor ErrorFeedback::round(const FloatLayer &layer, const WeightGrid &grid,
                            ThreadPool &pool) const {
  Tensor all(grid.kind, layer.weights.getShape());
  std::fill_n(all.data(), all.getBytes().size(), std::byte{0});
  int64_t count = std::gcd(layer.getOutputs() / layer.groups, kChannelsAtOnce);

  // Each thread gets a moment's work, and then an interruption is heard.
  auto batch = static_cast<int64_t>(64 * count * pool.countThreads());
  for (int64_t first = 0; first < layer.getOutputs() && !isInterrupted();
       first += batch)
    pool.forEach(std::min(batch, layer.getOutputs() - first) / count,
                 [&](int64_t task) {
                   roundChannels(layer, grid, first + task * count, count, all);
                 });
  return all;
}
