//===- Equalize.cpp - Level the ranges of weights -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "ChannelRescaler.h"

#include "qkit/Dialect/Transforms/Passes.h"

#include <cmath>

namespace qkit {
#define GEN_PASS_DEF_EQUALIZEPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

using Pair = ChannelRescaler::Pair;

namespace {
/// For each channel between a pair, the largest magnitude of the weights that
/// write it and of those that read it.
struct Peaks {
  Peaks(const ChannelRescaler &rescaler, Pair pair) {
    const FloatLayer *first = rescaler.getLayer(pair.first);
    writing.resize(first->getOutputs());
    reading.resize(first->getOutputs());
    first->forEachWeight([&](float weight, int64_t output, int64_t) {
      writing[output] = std::max(writing[output], std::abs(weight));
    });
    // A linear layer after a convolution reads each channel at many columns.
    std::vector<float> columns(
        rescaler.getClasses(pair.second.getInput()).size());
    rescaler.getLayer(pair.second)
        ->forEachWeight([&](float weight, int64_t, int64_t input) {
          columns[input] = std::max(columns[input], std::abs(weight));
        });
    for (auto [column, peak] : llvm::enumerate(columns))
      reading[column % reading.size()] =
          std::max(reading[column % reading.size()], peak);
  }

  /// Returns how much of the two layers' ranges the channels use.
  double measurePrecision() const {
    double largest =
        double{*llvm::max_element(writing)} * *llvm::max_element(reading);
    double sum = 0;
    for (auto [written, read] : llvm::zip_equal(writing, reading))
      sum += double{written} * read;
    return largest == 0 ? 0 : sum / largest;
  }

  std::vector<float> writing, reading;
};
} // namespace

static void equalizePair(ChannelRescaler &rescaler, Pair pair) {
  Peaks peaks(rescaler, pair);
  ArrayRef<float> biases =
      rescaler.getLayer(pair.first)->bias.getValues<float>();
  std::vector<float> factors(rescaler.countClasses(), 1);
  for (auto [id, written, read, bias] :
       llvm::zip_equal(rescaler.getClasses(pair.first->getResult(0)),
                       peaks.writing, peaks.reading, biases)) {
    // A filter that is all but dead would have its bias blown up.
    constexpr double kLargestBias = 100;
    auto factor = static_cast<float>(std::sqrt(
        std::max<double>(written, std::abs(bias) / kLargestBias) / read));
    if (written != 0 && std::isnormal(factor))
      factors[id] = factor;
  }
  rescaler.rescale(factors);
}

/// Returns the pairs as chains, in which each pair's second layer is the next's
/// first.
static SmallVector<SmallVector<Pair>>
findChains(const ChannelRescaler &rescaler) {
  SmallVector<SmallVector<Pair>> chains;
  DenseMap<Operation *, size_t> chainEndingAt;
  for (Pair pair : rescaler.findPairs()) {
    size_t index = chainEndingAt.lookup_or(pair.first, chains.size());
    if (index == chains.size())
      chains.emplace_back();
    chains[index].push_back(pair);
    chainEndingAt[pair.second] = index;
  }
  return chains;
}

namespace {
struct Equalize : qkit::impl::EqualizePassBase<Equalize> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(verifyModel(getOperation())))
      return signalPassFailure();
    ChannelRescaler rescaler(getOperation());
    for (ArrayRef<Pair> chain : findChains(rescaler))
      equalizeChain(rescaler, chain);
    rescaler.commit();
  }

  void equalizeChain(ChannelRescaler &rescaler, ArrayRef<Pair> chain) {
    constexpr int kMostRounds = 50;
    double former = 0;
    for (int round = 0; round < kMostRounds; ++round) {
      double precision = 0;
      for (Pair pair : chain)
        precision += Peaks(rescaler, pair).measurePrecision();
      if (round > 0 && std::abs(precision - former) < threshold)
        return;
      former = precision;
      for (Pair pair : llvm::reverse(chain))
        equalizePair(rescaler, pair);
    }
  }
};
} // namespace
