//===- ErrorFeedback.cpp - Rounding weights together ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Numerics/ErrorFeedback.h"

#include "qkit/Support/Interruption.h"

#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace qkit;

// These loops have no reduction, so a wider vector changes no bit.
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

/// Adds `x[row] * x[0..row]` to `sums`, for four consecutive vectors `x`.
QKIT_WIDEST_VECTORS static void addFourProducts(float *__restrict sums,
                                                const float *a, int64_t size,
                                                int64_t row) {
  const float *b = a + size, *c = b + size, *d = c + size;
  for (int64_t i = 0; i <= row; ++i)
    sums[i] +=
        (a[row] * a[i] + b[row] * b[i]) + (c[row] * c[i] + d[row] * d[i]);
}

namespace {
/// Some of a group's weights, whose errors may make up for each other.
struct Block {
  /// Positions in a channel's weights, and of their inputs in a patch.
  struct Column {
    int64_t weight, input;
  };
  std::vector<Column> columns;
  /// The lower triangle of `H`, and then of `L`.
  std::vector<float> matrix;

  int64_t size() const { return std::ssize(columns); }
  float *getRow(int64_t row) { return &matrix[row * size()]; }

  void sortByEnergy(ArrayRef<float> energies);
  void correlate(const Tensor &patches, float scale, ThreadPool &pool);
  void factor(int64_t patchCount);
};

/// One output channel's codes, as they are decided.
class ChannelCodes {
public:
  ChannelCodes(MutableArrayRef<int32_t> codes, QuantParams params,
               Pairing pairing)
      : codes(codes), params(params), pairing(pairing) {}

  /// Sets a code to the nearest that its neighbours allow, and returns its
  /// value. A code that is not decided yet is 0, which allows any.
  float decide(int64_t position, float target) {
    QuantParams allowed = params;
    for (int64_t other : {position - 1, position + 1}) {
      bool isPair = pairing == Pairing::Sliding ||
                    (pairing == Pairing::Aligned && other == (position ^ 1));
      if (!isPair || other < 0 || other >= std::ssize(codes))
        continue;
      allowed.min = std::max(allowed.min, -kLargestPairSum - codes[other]);
      allowed.max = std::min(allowed.max, kLargestPairSum - codes[other]);
    }
    codes[position] = allowed.quantize(target);
    return static_cast<float>(codes[position]) * params.scale;
  }

private:
  MutableArrayRef<int32_t> codes;
  QuantParams params;
  Pairing pairing;
};
} // namespace

/// The weights with the strongest inputs are rounded first, while many are left
/// to make up for them.
void Block::sortByEnergy(ArrayRef<float> energies) {
  llvm::sort(columns, [&](Column a, Column b) {
    return std::pair(energies[a.input], a.input) <
           std::pair(energies[b.input], b.input);
  });
}

void Block::correlate(const Tensor &patches, float scale, ThreadPool &pool) {
  // Patches come in slabs that stay in the cache while each row meets them.
  constexpr int64_t kSlab = 64, kStripe = 32;
  matrix.assign(size() * size(), 0);
  std::vector<float> slab(kSlab * size());
  int64_t count = patches.getShape().front(), length = patches.size() / count;
  const float *values = patches.getValues<float>().data();
  for (int64_t first = 0; first < count; first += kSlab) {
    float *next = slab.data();
    for (int64_t patch = first; patch < first + kSlab; ++patch)
      for (Column column : columns)
        *next++ =
            patch < count ? values[patch * length + column.input] * scale : 0;
    pool.forEach(llvm::divideCeilSigned(size(), kStripe), [&](int64_t stripe) {
      for (int64_t row = stripe * kStripe;
           row < std::min((stripe + 1) * kStripe, size()); ++row)
        for (int64_t patch = 0; patch < kSlab; patch += 4)
          addFourProducts(getRow(row), &slab[patch * size()], size(), row);
    });
  }
}

void Block::factor(int64_t patchCount) {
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

static std::vector<float> sumSquares(const Tensor &patches, float scale) {
  std::vector<float> energies(patches.size() / patches.getShape().front());
  for (ArrayRef<float> rest = patches.getValues<float>(); !rest.empty();
       rest = rest.drop_front(energies.size()))
    for (auto [energy, value] : llvm::zip_first(energies, rest))
      energy += (value * scale) * (value * scale);
  return energies;
}

/// A block has all taps of some input channels, which are the most correlated.
static std::vector<Block> splitIntoBlocks(const FloatLayer &layer,
                                          int64_t group) {
  constexpr int64_t kLargestBlock = 1152;
  int64_t inputs = layer.getGroupInputs(), depth = inputs * layer.getTaps();
  int64_t size = llvm::divideCeilSigned(
      depth, llvm::divideCeilSigned(depth, kLargestBlock));
  std::vector<Block> blocks;
  for (int64_t i = 0; i < depth; ++i) {
    if (i % size == 0)
      blocks.emplace_back();
    auto [input, tap] = std::div(i, layer.getTaps());
    blocks.back().columns.push_back(
        {tap * inputs + input, (tap * layer.groups + group) * inputs + input});
  }
  return blocks;
}

static void roundBlock(Block &block, ArrayRef<float> weights,
                       ChannelCodes codes) {
  std::vector<float> targets(block.size());
  for (auto [target, column] : llvm::zip_equal(targets, block.columns))
    target = weights[column.weight];
  for (int64_t k = block.size(); k-- > 0;) {
    int64_t position = block.columns[k].weight;
    float error = weights[position] - codes.decide(position, targets[k]);
    addScaled(targets.data(), block.getRow(k), error, k);
  }
}

Tensor qkit::roundWithFeedback(const FloatLayer &layer,
                               ArrayRef<QuantParams> params, ElementKind kind,
                               Pairing pairing, const Tensor &patches,
                               ThreadPool &pool) {
  // Inputs of any magnitude are brought to about 1, so that no square
  // overflows.
  float largest = 0x1p-100F;
  for (float value : patches.getValues<float>())
    largest = std::max(largest, std::abs(value));
  std::vector<float> energies = sumSquares(patches, 1 / largest);

  Tensor wide(ElementKind::I32, layer.weights.getShape());
  llvm::fill(wide.getValues<int32_t>(), 0);
  int64_t groupOutputs = layer.getOutputs() / layer.groups;
  for (int64_t group = 0; group < layer.groups; ++group) {
    for (Block &block : splitIntoBlocks(layer, group)) {
      if (isInterrupted())
        break;
      block.sortByEnergy(energies);
      block.correlate(patches, 1 / largest, pool);
      block.factor(patches.getShape().front());
      pool.forEach(groupOutputs, [&](int64_t index) {
        int64_t output = group * groupOutputs + index;
        roundBlock(block, layer.weights.slice(output, 1).getValues<float>(),
                   {wide.slice(output, 1).getValues<int32_t>(), params[output],
                    pairing});
      });
      block.matrix = {};
    }
  }

  Tensor codes(kind, wide.getShape());
  visitKind(kind, [&]<typename T>(T) {
    llvm::transform(wide.getValues<int32_t>(), codes.getValues<T>().begin(),
                    [](int32_t code) { return static_cast<T>(code); });
  });
  return codes;
}
