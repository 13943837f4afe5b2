//===- ClipRanges.cpp - Choose ranges from statistics ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/Passes.h"

namespace qkit {
#define GEN_PASS_DEF_CLIPRANGESPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace qkit;

namespace {
struct ClipRanges : qkit::impl::ClipRangesPassBase<ClipRanges> {
  void runOnOperation() override {
    if (failed(verifyModel(getOperation())))
      return signalPassFailure();
    for (Value tensor : getTensors(getOperation())) {
      Operation *op = tensor.getDefiningOp();
      std::optional<Range> range = getRange(tensor, kObservedAttr);
      if (!range && llvm::isa_and_present<ReshapeOp, TransposeOp>(op))
        range = getRange(op->getOperand(0), kRangeAttr);
      if (range)
        setRange(tensor, kRangeAttr, range->unite({0, 0}));
      setRange(tensor, kObservedAttr, std::nullopt);
    }
  }
};
} // namespace
