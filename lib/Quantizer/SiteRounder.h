//===- SiteRounder.h - Rounding the matmuls of one input ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_SITEROUNDER_H
#define QKIT_QUANTIZER_SITEROUNDER_H

#include "Patches.h"
#include "Sites.h"

#include "qkit/Quantizer/Quantizer.h"

namespace qkit {

/// Takes the readers of a site from floats to packed weights. Each step needs
/// the one before it, and only the last changes the graph.
class SiteRounder {
public:
  SiteRounder(Site site, const QuantizerOptions &options)
      : site(std::move(site)), options(options) {}

  /// Follows `site.keepTokens`.
  void chooseLevelling(int64_t samples);

  /// Learns the correlations of one of those samples.
  void observe(const Tensor &values);

  void round(ThreadPool &pool);

  /// A lookup that `sharesTable` reads the weights that its table is tied to.
  void rewrite(function_ref<bool(Operation *)> sharesTable);

  Site site;

  /// The readers that keep 8 bits although 4 were asked for, and why.
  llvm::SmallDenseMap<Operation *, StringRef> wide;

  /// Whether it computes an output. That decides the next token, and runs for
  /// few.
  bool isLast = false;

private:
  struct Rounded {
    PackedWeights weights;
    std::vector<float> scales;
    Tensor bias;
  };

  bool isNarrow(MatMulOp op) const {
    return options.hasNibbles && !wide.contains(op);
  }

  const QuantizerOptions &options;
  Levelling levelling;
  std::optional<Patches> patches;
  std::optional<ErrorFeedback> feedback;
  std::vector<Rounded> rounded;
};

} // namespace qkit

#endif // QKIT_QUANTIZER_SITEROUNDER_H
