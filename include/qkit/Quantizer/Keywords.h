//===- Keywords.h - The options as users give them ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_KEYWORDS_H
#define QKIT_QUANTIZER_KEYWORDS_H

#include "qkit/Quantizer/Quantizer.h"

namespace qkit {

/// The keywords of `qkit.quantize`, and the options of `qkit-quantize-model`.
struct Keywords : QuantizerOptions {
  Expected<QuantizerOptions> resolve() const;

  /// Fails if a keyword has nothing to act on. A default cannot be told from
  /// one that was left out, so it always passes.
  llvm::Error refuseUnused(const Model &model, bool hasData) const;

  int activationBits = 8, weightBits = 8;
  bool perChannel = true, powerOfTwo = false, equalize = true, promote = true;
  std::optional<int> embeddingBits = 8;
  bool embeddingSearch = false;
  int signOfZero = 0;
  std::string clip = "auto";
  std::optional<std::string> scales;
  std::vector<std::string> include, exclude;
};

} // namespace qkit

#endif // QKIT_QUANTIZER_KEYWORDS_H
