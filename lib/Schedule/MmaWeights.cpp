//===- MmaWeights.cpp - Weights for tensor cores --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Schedule/MmaWeights.h"

#include "llvm/ADT/STLExtras.h"

#include <bit>

using namespace qkit;

static int64_t getRow(const MmaLayout &layout, int64_t stripChannels,
                      int64_t inBlock) {
  auto [tile, inTile] = std::div(inBlock, layout.tileChannels);
  auto [strips, inStrip] = std::div(inTile, stripChannels);
  auto [strip, thread] = std::div(strips, MmaLayout::kQuadThreads);
  int64_t inThread = strip * stripChannels + inStrip;
  return tile * layout.tileChannels + inThread / 2 * MmaLayout::kMmaChannels +
         thread * 2 + inThread % 2;
}

template <typename Weight>
static void packAs(const Layer &layer, const MmaLayout &layout,
                   int64_t stripChannels, char *packed) {
  constexpr int64_t kChunkBytes = MmaLayout::kChunkBytes;
  const Weight *source = layer.weights.getValues<Weight>().data();
  int64_t stageBytes = layout.blockChannels * layout.rowBytes;
  for (int64_t channel = 0; channel < layer.getChannels(); ++channel) {
    auto [block, inBlock] = layout.findChannel(channel);
    int64_t row = getRow(layout, stripChannels, inBlock);
    for (int64_t chunk = 0; chunk < layout.chunks; ++chunk) {
      auto [stage, inStage] = std::div(chunk, layout.stageChunks);
      int64_t count =
          std::min(kChunkBytes, layer.getRunLength() -
                                    chunk % layout.runChunks * kChunkBytes);
      std::copy_n(source, count,
                  packed + block * layout.getPanelBytes() + stage * stageBytes +
                      layout.locateChunk(row, inStage));
      source += count;
    }
  }
}

static std::optional<PackedWeights> findNibblesIn(const Tensor &weights) {
  Tensor bytes(ElementKind::I8, weights.getShape());
  llvm::copy(weights.getValues<int16_t>(), bytes.getValues<int8_t>().begin());
  return PackedWeights::ofNibbles(bytes);
}

std::optional<PackedWeights> qkit::findNibbles(const Layer &layer) {
  int64_t taps =
      layer.window ? layer.window->rows.size * layer.window->columns.size : 1;
  // Most layers fail in their first channel.
  if ((taps > 1 && layer.getDepth() / taps % PackedLayout::kGroup != 0) ||
      !findNibblesIn(layer.weights.slice(0, 1)))
    return std::nullopt;
  return findNibblesIn(layer.weights);
}

namespace {

/// Finds one channel's part of weights that are in the order of their lanes.
class LaneWords {
public:
  LaneWords(const MmaLayout &layout, int64_t stripChannels, int64_t channel,
            char *packed)
      : layout(layout) {
    auto [block, inBlock] = layout.findChannel(channel);
    int64_t row = getRow(layout, stripChannels, inBlock);
    panel = packed + block * layout.getPanelBytes();
    quad = row / 32 * 8 + row % 8;
    vector = row / 8 % 4;
  }

  char *locateWord(int64_t step, int64_t thread) const {
    return locateStage(step) + 16 * (4 * countQuads(step) + thread) +
           4 * vector;
  }
  char *locateFactor(int64_t step) const {
    return locateStage(step) + layout.blockChannels * layout.rowBytes / 2 +
           4 * countQuads(step) + vector;
  }

private:
  char *locateStage(int64_t step) const {
    return panel + step / layout.countSteps() * layout.getWeightBytes();
  }
  int64_t countQuads(int64_t step) const {
    return step % layout.countSteps() * (layout.blockChannels / 4) + quad;
  }

  const MmaLayout &layout;
  char *panel;
  int64_t quad, vector;
};

} // namespace

/// The low nibbles of a word are for the step's first chunk. Past the depth,
/// the factors are 0.
static void packNibbles(const Layer &layer, const MmaLayout &layout,
                        int64_t stripChannels, char *packed) {
  constexpr int64_t kPanel = PackedLayout::kPanel,
                    kLine = PackedLayout::kLineBytes;
  PackedWeights weights = *findNibbles(layer);
  int64_t steps = weights.codes.getShape()[1];
  ArrayRef<uint8_t> codes = weights.codes.getValues<uint8_t>();
  ArrayRef<char> factors = weights.factors->getValues<char>();
  for (int64_t channel = 0; channel < layer.getChannels(); ++channel) {
    LaneWords own(layout, stripChannels, channel, packed);
    for (int64_t step = 0; step < steps; ++step) {
      int64_t group = channel / kPanel * steps + step, lane = channel % kPanel;
      auto getCode = [&](int64_t i) {
        return codes[(4 * group + i / 8) * kLine + 4 * lane + i % 4] >>
                   (i & 4) &
               15;
      };
      *own.locateFactor(step) = factors[group * kPanel + lane];
      for (int64_t i = 0; i < MmaLayout::kChunkBytes; ++i)
        own.locateWord(step, i / 4)[i % 4] = static_cast<char>(
            getCode(i) | getCode(i + MmaLayout::kChunkBytes) << 4);
    }
  }
}

/// A thread has two inputs of each of a step's chunks.
static void packForWords(const Layer &layer, const MmaLayout &layout,
                         int64_t stripChannels, char *packed) {
  constexpr int64_t kInChunk = MmaLayout::kChunkBytes / 2;
  const int16_t *source = layer.weights.getValues<int16_t>().data();
  for (int64_t channel = 0; channel < layer.getChannels(); ++channel) {
    LaneWords own(layout, stripChannels, channel, packed);
    for (int64_t run = 0; run < layer.getRuns(); ++run) {
      for (int64_t i = 0; i < layer.getRunLength(); ++i) {
        int64_t chunk = run * layout.runChunks + i / kInChunk;
        own.locateWord(chunk / 2, i % kInChunk / 2)[chunk % 2 * 2 + i % 2] =
            static_cast<char>(*source++);
      }
    }
  }
}

void qkit::packForMma(const Layer &layer, const MmaLayout &layout,
                      int64_t stripChannels, MutableArrayRef<char> packed) {
  auto *pack = layer.isBinary() ? packAs<uint8_t> : packAs<int16_t>;
  if (layout.algorithm == Algorithm::NibbleMma)
    pack = packNibbles;
  if (layout.algorithm == Algorithm::WordMma)
    pack = packForWords;
  pack(layer, layout, stripChannels, packed.data());
}

template <typename Sum>
static Tensor packFirstSumsAs(ElementKind kind, const Layer &layer,
                              const MmaLayout &layout) {
  Tensor packed(kind, layout.blocks * layout.blockChannels);
  MutableArrayRef<Sum> sums = packed.getValues<Sum>();
  llvm::fill(sums, 0);
  for (int64_t channel = 0; channel < layer.getChannels(); ++channel) {
    auto [block, inBlock] = layout.findChannel(channel);
    Sum &sum = sums[block * layout.blockChannels + inBlock];
    if (!layer.isBinary()) {
      sum = static_cast<Sum>(layer.getFirstSum(channel));
      continue;
    }
    for (uint8_t bits : layer.weights.slice(channel, 1).getValues<uint8_t>())
      sum += std::popcount(bits);
  }
  return packed;
}

Tensor qkit::packFirstSums(const Layer &layer, const MmaLayout &layout) {
  if (layout.algorithm == Algorithm::WordMma && !layer.sumsFit(32))
    return packFirstSumsAs<int64_t>(ElementKind::I64, layer, layout);
  return packFirstSumsAs<int32_t>(ElementKind::I32, layer, layout);
}

std::string qkit::makeDepthMask(const Layer &layer, const MmaLayout &layout) {
  std::string mask(layout.stages * layout.rowBytes, 0);
  for (int64_t run = 0; run < layer.getRuns(); ++run)
    std::fill_n(mask.begin() + run * layout.runChunks * MmaLayout::kChunkBytes,
                layer.getRunLength(), '\xFF');
  return mask;
}

Layer qkit::padInputChannels(Layer layer, int64_t channels, int64_t padded) {
  Tensor weights(ElementKind::I16, {layer.getChannels(), layer.getRuns(),
                                    layer.getRunLength() / channels * padded});
  MutableArrayRef<int16_t> to = weights.getValues<int16_t>();
  ArrayRef<int16_t> from = layer.weights.getValues<int16_t>();
  llvm::fill(to, 0);
  for (int64_t tap = 0; tap < layer.weights.size() / channels; ++tap)
    llvm::copy(from.slice(tap * channels, channels), &to[tap * padded]);
  layer.weights = weights;
  return layer;
}
