//===- ClipRanges.cpp - Choose ranges from statistics ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/Transforms/Passes.h"

namespace qkit {
#define GEN_PASS_DEF_CLIPRANGESPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace qkit;

namespace {
struct ClipRanges : qkit::impl::ClipRangesPassBase<ClipRanges> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(verifyModel(getOperation())))
      return signalPassFailure();
    for (Value tensor : getTensors(getOperation())) {
      if (std::optional<Range> range = clip(tensor))
        setRange(tensor, kRangeAttr, range->unite({0, 0}));
      for (StringRef name : {kObservedAttr, kChannelsAttr, kDistributionAttr})
        setAnnotation(tensor, name, nullptr);
    }
  }

  std::optional<Range> clip(Value tensor) {
    Operation *op = tensor.getDefiningOp();
    std::optional<Range> observed = getRange(tensor, kObservedAttr);
    if (!observed && hasAnyTrait<Rearrangement>(op))
      return getRange(op->getOperand(0), kRangeAttr);
    auto distribution =
        getAnnotation<DistributionAttr>(tensor, kDistributionAttr);
    if (!observed)
      return std::nullopt;
    return chooseRange(method, *observed,
                       distribution ? distribution.getValue() : Distribution(),
                       getBits(tensor, kBitsAttr), symmetric);
  }
};
} // namespace
