//===- Sensitivity.h - Ranks roundings by what they cost ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_SENSITIVITY_H
#define QKIT_QUANTIZER_SENSITIVITY_H

#include "Samples.h"

#include "qkit/Numerics/Deviation.h"
#include "qkit/Quantizer/Quantizer.h"

namespace qkit {

/// A tensor, or the weights of the layer that computes it, to give 16 bits.
struct Promotion {
  std::string tensor;
  bool isWeights;
};

/// Returns the 8-bit roundings of a model that `qkit-quantize` has left. Those
/// come first that add the most error to its outputs for the multiplies that 16
/// bits would slow down.
///
/// Each error is measured alone. To compile only once, every rounding is made
/// optional: `x + gate * (round(x) - x)`, where the gate is an input.
Expected<std::vector<Promotion>>
rankPromotions(ModelIR &ir, Samples samples, const QuantizerOptions &options);

/// The errors of a model's outputs, pooled over samples.
class OutputErrors {
public:
  void add(ArrayRef<Tensor> expected, ArrayRef<Tensor> actual);

  double getWorstSqnr() const;

private:
  std::vector<Deviation> outputs;
};

} // namespace qkit

#endif // QKIT_QUANTIZER_SENSITIVITY_H
