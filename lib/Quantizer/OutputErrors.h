//===- OutputErrors.h - How far a model's outputs are off -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_OUTPUTERRORS_H
#define QKIT_QUANTIZER_OUTPUTERRORS_H

#include "Samples.h"

#include "qkit/Numerics/Deviation.h"

namespace qkit {

/// The errors of a model's outputs, pooled over samples.
class OutputErrors {
public:
  static Expected<OutputErrors> measure(const Model &reference,
                                        const Model &model, Samples samples);

  void add(ArrayRef<Tensor> expected, ArrayRef<Tensor> actual);

  double getWorstSqnr() const;
  /// Returns the energy of each output's error over that of its signal.
  SmallVector<double> getNoise() const;

private:
  std::vector<Deviation> outputs;
};

/// Returns the tensors by which to judge a model: its float outputs, each taken
/// before a final softmax.
SmallVector<Value> getScores(FuncOp function);

/// Returns a model whose outputs are those tensors.
Expected<Model> selectScores(const Model &model);

} // namespace qkit

#endif // QKIT_QUANTIZER_OUTPUTERRORS_H
