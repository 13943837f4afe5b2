//===- Promote.cpp - Choose widths above 8 bits ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/FloatLayers.h"
#include "qkit/Dialect/Transforms/Passes.h"

#include <cmath>

namespace qkit {
#define GEN_PASS_DEF_PROMOTEPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

/// Returns the share of its input's range that `op` depends on: the root mean
/// square of the channels' shares, by the energy of the weights that read them.
static std::optional<double> measureUsefulShare(WeightedOp op) {
  std::vector<qkit::Range> ranges = getChannelRanges(op.getInput());
  std::optional<qkit::Range> whole = getRange(op.getInput(), kObservedAttr);
  if (ranges.empty() || !whole ||
      op.getResultChannelAxis() + 1 != std::ssize(getShape(op.getInput())))
    return std::nullopt;
  std::optional<FloatLayer> layer = readFloatLayer(op);
  if (!layer)
    return std::nullopt;

  // Constant channels carry no signal to lose.
  double signal = 0, energy = 0;
  layer->forEachWeight([&](double weight, int64_t, int64_t input) {
    double width = double{ranges[input].max} - ranges[input].min;
    signal += weight * weight * width * width;
    energy += width > 0 ? weight * weight : 0;
  });
  if (energy == 0)
    return std::nullopt;
  qkit::Range coded = whole->unite({0, 0});
  return std::sqrt(signal / energy) / (double{coded.max} - coded.min);
}

static void promoteIfTooCoarse(WeightedOp op) {
  // With fewer codes than this to its channels, a layer loses about 15 dB or
  // more.
  constexpr double kFewestCodes = 8, kComfortableCodes = 64;
  std::optional<double> share = measureUsefulShare(op);
  if (!share || *share * UINT8_MAX >= kFewestCodes)
    return;
  std::string reason =
      llvm::formatv("the channels of '{0}' differ too much in range for 8 bits",
                    getTensorName(op.getInput()));
  bool suffices = *share * INT16_MAX >= kComfortableCodes;
  raiseBits(op->getResult(0), kWeightBitsAttr, suffices ? 16 : kFloatBits,
            reason);
  if (suffices)
    raiseBits(op.getInput(), kBitsAttr, 16, reason);
}

namespace {
struct Promote : qkit::impl::PromotePassBase<Promote> {
  using Base::Base;

  void runOnOperation() override {
    FuncOp function = getOperation();
    if (failed(verifyModel(function)) ||
        failed(checkBits("activation", activationBits)) ||
        failed(checkBits("weight", weightBits)))
      return signalPassFailure();

    for (WeightedOp op : function.getOps<WeightedOp>()) {
      raiseBits(op->getResult(0), kWeightBitsAttr, weightBits,
                "weight_bits is 16");
      raiseBits(op.getInput(), kBitsAttr, activationBits,
                "activation_bits is 16");
      if (automatic)
        promoteIfTooCoarse(op);
    }
    // Most of a long row's probabilities are far below the largest, and the
    // kernel multiplies 16 bits at a time anyway.
    for (Operation *op : function.getOps<ContractionOp>())
      if (automatic && multipliesActivations(op) &&
          traceToSoftmax(op->getOperand(0)))
        raiseBits(op->getOperand(0), kBitsAttr, 16);
    // The codes of an op that keeps them may be made further up.
    SmallVector<Value> tensors = getTensors(function);
    for (Value tensor : llvm::reverse(tensors)) {
      Operation *op = tensor.getDefiningOp();
      if (isa_and_present<ConstantOp>(op))
        continue;
      raiseBits(tensor, kBitsAttr, activationBits);
      if (op && op->hasTrait<KeepsCodes>())
        for (Value operand : getDataOperands(op))
          if (!operand.getDefiningOp<ConstantOp>())
            raiseBits(operand, kBitsAttr, getBits(tensor, kBitsAttr));
    }
  }

  LogicalResult checkBits(StringRef what, int bits) {
    if (bits == 8 || bits == 16)
      return success();
    return emitError(UnknownLoc::get(&getContext()))
           << what << "_bits must be 8 or 16, but is " << bits;
  }
};
} // namespace
