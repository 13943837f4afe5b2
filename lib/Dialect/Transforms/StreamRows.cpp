//===- StreamRows.cpp - Fusing kernels through rings ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/KernelAnalysis.h"
#include "qkit/Dialect/Transforms/Passes.h"

namespace qkit {
#define GEN_PASS_DEF_STREAMROWSPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

/// An image must be large, and the rows under one window must not.
static bool isWorthStreaming(KernelOp kernel, int64_t least, int64_t cache) {
  ArrayRef<int64_t> shape = getShape(kernel);
  int64_t rowBytes =
      shape[2] * shape[3] * getElementSize(getElementKind(kernel));
  auto reader = cast<KernelOp>(*kernel->user_begin());
  WindowAxis rows = cast<WindowOp>(reader.getAnchor()).getWindow().rows;
  // The floats of a picture pass through the cache too.
  int64_t traffic = shape[1] * rowBytes;
  if (isPictureTranspose(kernel.getAnchor()))
    traffic +=
        countElements(shape.drop_front()) *
        getElementSize(getElementKind(kernel.getAnchor()->getOperand(0)));
  return traffic >= least &&
         std::max(rows.getSpan(), rows.stride) * rowBytes <= cache / 4;
}

namespace {
struct StreamRows : qkit::impl::StreamRowsPassBase<StreamRows> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(verifyScheduled(getOperation())))
      return signalPassFailure();
    // Each kernel of a chain repeats the rows at which threads meet, and those
    // grow from window to window.
    constexpr int64_t kMostRings = 3;
    int64_t cache = getTarget(getOperation()).secondCache, rings = 0,
            weights = 0;
    int64_t least = leastBytes > 0 ? leastBytes.getValue() : cache;
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      bool pays = rings < kMostRings && canStream(kernel) &&
                  !kernel.getBuffer() && isWorthStreaming(kernel, least, cache);
      // Each few rows meet all the chain's weights, which must stay in the
      // cache.
      if (pays) {
        if (rings == 0)
          weights = countWeightBytes(kernel);
        weights += countWeightBytes(cast<KernelOp>(*kernel->user_begin()));
        pays = weights <= cache / 2;
      }
      rings = pays ? rings + 1 : 0;
      if (pays)
        kernel.setBufferAttr(
            BufferAttr::get(&getContext(), Space::Ring, 0, {}, {}));
    }
  }
};
} // namespace
