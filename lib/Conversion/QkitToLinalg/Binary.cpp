//===- Binary.cpp - Thresholds, and the ops that train binary layers ------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"

#include <numeric>

using namespace mlir;
using namespace qkit;
using namespace qkit::structured;

Array structured::lower(StepOp op, Lowering &b) {
  return b.mapOperands([&](ArrayRef<Scalar> x) {
    return (op.getInclusive() ? x[0] >= x[1] : x[0] > x[1]).select(x[2], x[3]);
  });
}

Array structured::lower(SignOp, Lowering &b) {
  return b.mapOperands([](ArrayRef<Scalar> x) {
    return (x[0] > 0).select(1, (x[0] < 0).select(-1, x[0]));
  });
}

Array structured::lower(PackBitsOp, Lowering &b) {
  return b.mapOperands([](ArrayRef<Scalar> x) { return x[0] > x[1]; });
}

/// Takes the input, the scale and the threshold.
static Scalar binarize(ArrayRef<Scalar> x) {
  return (x[0] > x[2] * x[1]).select(x[1], 0);
}

Array structured::lower(BinarizeActivationsOp, Lowering &b) {
  return b.mapOperands(binarize);
}

static Scalar multiplySizes(Lowering &b, ArrayRef<Scalar> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), b.index(1),
                         std::multiplies());
}

/// Returns the list of sums by channel that `qkit.binarize_weights` defines.
static Array sumByChannel(Lowering &b, std::optional<int64_t> axis,
                          TensorBuilder::Formula getTerm) {
  ArrayRef<Scalar> sizes = b.sizes;
  Scalar outer = multiplySizes(b, sizes.take_front(axis.value_or(0))),
         channels = axis ? sizes[*axis] : b.index(1),
         inner = multiplySizes(b, sizes.drop_front(axis.value_or(-1) + 1));
  Array terms = b.mapOperands(getTerm).reshape({outer, channels, inner});
  Array partials = b.generate({channels, 8}, [&](ArrayRef<Scalar> at) {
    return b.fold(outer, b.f64(0), [&](Scalar line, Scalar before) {
      return b.loop(
          at[1], inner, 8, before, [&](Scalar i, ArrayRef<Scalar> sofar) {
            return Scalars{sofar[0] + terms.at({line, at[0], i}).toDouble()};
          })[0];
    });
  });
  return b.generate(channels, [&](ArrayRef<Scalar> at) {
    auto p = llvm::map_to_vector(
        llvm::seq(8), [&](int i) { return partials.at({at[0], i}); });
    return ((p[0] + p[4]) + (p[2] + p[6])) + ((p[1] + p[5]) + (p[3] + p[7]));
  });
}

Array structured::lower(BinarizeWeightsOp op, Lowering &b) {
  auto axis = static_cast<int64_t>(op.getAxis());
  Array sums =
      sumByChannel(b, axis, [](ArrayRef<Scalar> x) { return x[0].abs(); });
  Scalar count = multiplySizes(b, b.sizes).toDouble();
  if (op.getScaling() == Scaling::Xnor)
    count = count / b.sizes[axis].toDouble();
  else
    sums = foldAxis(sums, 0, b.f64(0), std::plus());
  return b.generate(b.sizes, [&](ArrayRef<Scalar> at) {
    Scalar mean = b.result.narrow(sums.at(at[axis]) / count);
    return (b.operands[0].at(at) > 0).select(mean, -mean);
  });
}

SmallVector<Array, 3> structured::lower(BinarizeActivationsGradOp op,
                                        Lowering &b) {
  Scalars scaleSizes = b.operands[1].getSizes(),
          thresholdSizes = b.operands[2].getSizes();
  Array ofInput = b.mapOperands([](ArrayRef<Scalar> x) {
    return ((x[0] >= 0) & (x[0] <= x[1])).select(x[3], 0);
  });
  Array ofScale = sumByChannel(b, op.getChannelAxis(), [](ArrayRef<Scalar> x) {
    return x[3] * (x[0] <= x[1]).select((binarize(x) - x[0]) / x[1], 1);
  });
  Array ofThresholds =
      sumByChannel(b, op.getChannelAxis(), [](ArrayRef<Scalar> x) {
        return ((x[0] > 0) & (x[0] < x[1])).select(x[3], 0);
      });
  ofScale = b.map({1}, foldAxis(ofScale, 0, b.f64(0), std::plus()),
                  [&](ArrayRef<Scalar> x) { return b.result.narrow(x[0]); });
  ofThresholds =
      b.map(ofThresholds.getSizes(), ofThresholds,
            [&](ArrayRef<Scalar> x) { return b.result.narrow(0 - x[0]); });
  return {ofInput, ofScale.reshape(scaleSizes),
          ofThresholds.reshape(thresholdSizes)};
}
