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
  LayerResults(KernelContext &context, LayerOp op, const Layer &layer);

  void emit(const Lanes &lanes, Value sums) const {
    epilogue.emit(lanes, finish(lanes, sums));
  }
  /// Calls `body` with a block's first channel and the number that it has. That
  /// takes a branch if the last block of a group is shorter.
  void forBlock(const PanelLayout &panels, Index block,
                function_ref<void(Index, int64_t)> body) const;

private:
  CodeBuilder &b;
  Epilogue epilogue;
  std::function<Value(const Lanes &, Value sums)> finish;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_LAYERRESULTS_H
