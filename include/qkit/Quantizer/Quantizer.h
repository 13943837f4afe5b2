//===- Quantizer.h - From a float model to an integer one -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_QUANTIZER_H
#define QKIT_QUANTIZER_QUANTIZER_H

#include "qkit/Engine/Model.h"
#include "qkit/Numerics/Statistics.h"
#include "qkit/Pipelines/Pipelines.h"

#include <functional>

namespace qkit {

/// Whether a matmul's input has one scale, or one for each token.
enum class ActivationScales : uint8_t {
  /// In a model with attention, whichever adds less noise. Otherwise static.
  Chosen,
  Static,
  Dynamic
};

struct QuantizerOptions {
  QuantizeOptions passes;
  ActivationScales activationScales = ActivationScales::Chosen;

  /// Gives 4 bits to the weights of the layers that can bear it.
  bool hasNibbles = false;
  bool biasCorrection = true, errorFeedback = true;
  /// Zero means one for each available core. It changes no byte of the result.
  int64_t threads = 0;

  /// A budget: the least SQNR of any output, in dB, on samples that are held
  /// out.
  std::optional<double> minSqnr;
  /// Another: the most that a score may drop from the float model's.
  std::function<double(const Model &)> metric;
  double maxDrop = 0;

  std::function<void(const std::string &stage, size_t done, size_t total)>
      progress;

  bool hasBudget() const { return minSqnr || metric; }

  void report(const std::string &stage, size_t done, size_t total) const {
    if (progress)
      progress(stage, done, total);
  }
};

/// Runs the stages of `qkit-to-int8`, and between them refines the layers on
/// some of the samples that `statistics` has kept. It judges the result by the
/// others, and gives each output its `qkit.quality`.
///
/// Given a budget, it gives 16 bits to as few tensors and weights as it finds
/// will meet it, and fails if all are not enough. Without one, it promotes only
/// a model that 8 bits would ruin.
Expected<Model> quantize(const Model &model, const Statistics &statistics,
                         const QuantizerOptions &options);

/// Returns whether `quantize` takes `model` a layer at a time, as it does a
/// language model. It then needs only the samples of the statistics.
Expected<bool> quantizesLayerwise(const Model &model,
                                  const QuantizerOptions &options);

/// Packs tables and binary layers, which need no data.
Expected<Model> quantizeWithoutData(const Model &model,
                                    const QuantizeOptions &options);

/// Runs `qkit-equalize`.
Expected<Model> equalize(const Model &model, double threshold);

} // namespace qkit

#endif // QKIT_QUANTIZER_QUANTIZER_H
