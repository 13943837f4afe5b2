//===- FoldThresholds.cpp - Compare sums with integers --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "MonotonicChain.h"
#include "qkit/Dialect/Transforms/Rewriting.h"

#include "qkit/Dialect/Transforms/Passes.h"

namespace qkit {
#define GEN_PASS_DEF_FOLDTHRESHOLDSPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

static LogicalResult foldThresholds(PackBitsOp op, PatternRewriter &rewriter) {
  MonotonicChain chain;
  Value sums = chain.prepend(op);
  while (sums && sums.hasOneUse() && !sums.getDefiningOp<BinaryOp>())
    sums = chain.prepend(sums.getDefiningOp());
  if (!sums || !sums.hasOneUse())
    return failure();
  auto layer = sums.getDefiningOp<BinaryOp>();
  std::optional<Tensor> weights = matchConstant(layer.getWeights());
  if (!weights)
    return failure();
  int64_t channels = weights->getShape().front();
  auto crossings =
      chain.findCrossings(channels, static_cast<int32_t>(layer.getDepth()),
                          [](float bit) { return bit != 0; });
  if (!crossings)
    return failure();

  // `sum <= t` is `-sum > -t - 1`, and inverted weights give `-sum`.
  Tensor filters =
      Tensor::copyBytes(weights->getBytes()).reshape(weights->getShape());
  Tensor thresholds(ElementKind::I32, channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    auto [last, isFlipped] = (*crossings)[channel];
    thresholds.getValues<int32_t>()[channel] = isFlipped ? -last - 1 : last;
    for (uint8_t &bit : filters.slice(channel, 1).getValues<uint8_t>())
      bit ^= isFlipped;
  }

  Type i32 = rewriter.getI32Type();
  Value bits = ConstantOp::create(rewriter, layer.getLoc(), filters,
                                  rewriter.getI1Type());
  Value integers = recreate(rewriter, layer, {layer.getInput(), bits},
                            withElementType(sums, i32));
  rewriter.replaceOpWithNewOp<PackBitsOp>(
      op, op.getType(), integers,
      ConstantOp::create(rewriter, op.getLoc(), thresholds, i32));
  return success();
}

namespace {
struct FoldThresholds : qkit::impl::FoldThresholdsPassBase<FoldThresholds> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(foldThresholds);
    if (failed(applyTopDown(getOperation(), std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
