//===- LayerCost.cpp - The time of a layer at each width ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "LayerCost.h"

#include "qkit/Dialect/Transforms/FloatLayers.h"
#include "qkit/Dialect/Transforms/KernelAnalysis.h"

using namespace mlir;
using namespace qkit;

/// A free batch is taken to be large enough to share a matmul's weights.
static constexpr int64_t kBatch = 16;

static double sumOverTargets(const Layer &layer) {
  double cycles = 0;
  for (StringRef name : {"avx2", "avx512-vnni"})
    cycles += estimateCycles(layer, llvm::cantFail(lookUpTarget(name)));
  return cycles;
}

/// Which kernels are exact depends on the very codes.
static Layer roundLayer(Layer layer, const FloatLayer &floats, int inputBits,
                        int weightBits) {
  layer.inputKind = inputBits == 8 ? ElementKind::U8 : ElementKind::I16;
  layer.input = chooseActivationParams({0, 1}, layer.inputKind, false);
  layer.inputBytesPerPixel = layer.inputBytesPerPixel * inputBits / 32;
  std::vector<float> scales = chooseWeightScales(
      floats, {weightBits, inputBits, /*inputScale=*/1, true, false});
  layer.weights = Tensor(ElementKind::I16, layer.weights.getShape());
  int16_t *code = layer.weights.getValues<int16_t>().data();
  floats.forEachWeight([&](float weight, int64_t output, int64_t) {
    *code++ = static_cast<int16_t>(weight / scales[output]);
  });
  layer.bias = Tensor(ElementKind::I32, layer.getChannels());
  llvm::fill(layer.bias->getValues<int32_t>(), 0);
  return layer;
}

double qkit::estimateByteCycles(Value tensor) {
  constexpr double kCyclesPerByte = 0.25;
  return kCyclesPerByte *
         static_cast<double>(countElements(getShape(tensor), kBatch));
}

LayerCost LayerCost::estimate(Operation *op) {
  auto weighted = dyn_cast<WeightedOp>(op);
  std::optional<FloatLayer> floats =
      weighted ? readFloatLayer(weighted) : std::nullopt;
  if (!floats) {
    // A batch matmul multiplies 16 bits at a time anyway, and half as many
    // floats.
    constexpr double kCyclesPerProduct = 0.05;
    double cycles = kCyclesPerProduct *
                    static_cast<double>(countMultiplies(op)) *
                    (isBatch(getShape(op->getResult(0))) ? kBatch : 1);
    return {{{{cycles, cycles}, {cycles, cycles}}}, 2 * cycles};
  }

  Shape result(getShape(op->getResult(0)));
  llvm::replace(result, kDynamic, int64_t{kBatch});
  Layer layer = describeLayer(cast<LayerOp>(op), result);
  LayerCost cost = {{}, sumOverTargets(layer)};
  for (int input : {0, 1})
    for (int weights : {0, 1})
      cost.ofCodes[input][weights] =
          sumOverTargets(roundLayer(layer, *floats, 8 << input, 8 << weights));
  return cost;
}
