//===- LayerResults.h - From a layer's sums to its stores -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_LAYERRESULTS_H
#define QKIT_CONVERSION_KERNELS_LAYERRESULTS_H

#include "Epilogue.h"

#include "qkit/Schedule/Packing.h"

namespace qkit::codegen {

/// Turns what a tile has summed into the op's results, and takes those through
/// the epilogue. Construction loads the parameters, so it belongs outside all
/// loops.
class LayerResults {
public:
  /// Gives a magnitude that the sum of a channel cannot pass.
  using SumBound = function_ref<double(int64_t channel)>;

  LayerResults(KernelContext &context, LayerOp op, SumBound boundSum);
  LayerResults(KernelContext &context, LayerOp op, const Layer &layer)
      : LayerResults(context, op,
                     [&](int64_t channel) { return layer.boundSum(channel); }) {
  }

  /// What some lanes need from memory besides their sums. A kernel may load
  /// these early, to hide the wait. Either is null if the op has none.
  struct Operands {
    Value ratios, residual;
    std::optional<Epilogue::Vectors> others;
  };
  Epilogue::Vectors loadOthers(const Lanes &lanes) const {
    return epilogue.load(lanes);
  }
  Value loadRatios(const Lanes &lanes) const {
    return ratios ? ratios->load(b, lanes) : Value();
  }
  Value loadResidual(const Lanes &lanes) const {
    return residual ? residual->load(b, lanes) : Value();
  }
  const std::optional<View> &getResidual() const { return residual; }

  /// Loads the operands that are not given.
  void emit(const Lanes &lanes, Value sums, Operands operands = {}) const;
  /// The same for the first `count` channels in `vectors`, from `at` on.
  void emitPixel(Indices at, ArrayRef<Value> vectors, int64_t count) const;
  /// Calls `body` with a block's first channel and the number that it has. That
  /// takes a branch if the last block of a group is shorter.
  void forBlock(const PanelLayout &panels, Index block,
                function_ref<void(Index, int64_t)> body) const;

private:
  void bindRequantization(KernelContext &context, WeightedOp op,
                          SumBound boundSum);

  CodeBuilder &b;
  Epilogue epilogue;
  std::optional<View> ratios, residual;
  std::function<Value(const Lanes &, Value sums, const Operands &)> finish;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_LAYERRESULTS_H
