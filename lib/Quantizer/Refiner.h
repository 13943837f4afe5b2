//===- Refiner.h - Fits layers to their real inputs -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_REFINER_H
#define QKIT_QUANTIZER_REFINER_H

#include "Patches.h"

#include "qkit/Quantizer/Quantizer.h"

namespace qkit {

/// Learns what the layers of a float model read, and then fits their rounded
/// weights to that, for any number of attempts at quantizing it.
///
/// With error feedback, a layer's weights are rounded to suit those inputs.
/// With bias correction, its bias cancels the mean error that its rounded
/// weights make on them. A shift that it inherits is left alone: in a sparse
/// tensor that is small values rounded to 0, and spreading it over all
/// positions costs ResNet-50 10 dB. So a layer's fit does not depend on the
/// layers before it.
class Refiner {
public:
  /// `function` must live until `finishObserving`.
  Refiner(FuncOp function, int64_t sampleCount,
          const QuantizerOptions &options);

  /// Returns the tensors that `observe` takes.
  ArrayRef<Value> getInputs() const { return inputs; }
  void observe(ArrayRef<Tensor> values);
  llvm::Error finishObserving();

  /// Returns how many layers could have 4-bit weights.
  size_t countNarrowable() const { return narrowable.size(); }

  /// Has so many of those keep 8 bits, the smallest first. They cost the least,
  /// and have the fewest weights to make up for an error.
  void keepWide(size_t count);

  /// Takes the same function, as `qkit-quantize` has left it.
  llvm::Error refine(FuncOp rounded);

private:
  /// A layer's parameters, and the format that they were fitted for.
  struct Fit {
    std::vector<float> scales;
    ElementKind kind;
    Pairing pairing;
    bool isNarrow;
    std::vector<float> ownScales = {};
    std::optional<Tensor> codes = std::nullopt;
    std::vector<float> bias = {};
  };
  struct Record {
    Patches patches;
    std::optional<ErrorFeedback> feedback;
    /// Most layers keep their format from one attempt to the next.
    std::optional<Fit> lastFit;
    bool mayBeNarrow = false;
  };

  const Fit &fit(WeightedOp op, Record &record);

  const QuantizerOptions &options;
  ThreadPool pool;
  SmallVector<Value> inputs;
  std::vector<Record> records;

  /// The number of weights and of the record, in ascending order.
  std::vector<std::pair<int64_t, size_t>> narrowable;
  /// By the name of the layer's result.
  llvm::StringMap<size_t> indices;
};

} // namespace qkit

#endif // QKIT_QUANTIZER_REFINER_H
