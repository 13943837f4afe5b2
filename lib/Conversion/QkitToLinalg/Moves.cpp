//===- Moves.cpp - Ops that pick and place elements -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::structured;

Array structured::lower(ReshapeOp, Lowering &b) {
  return b.operands[0].reshape(b.sizes);
}

Array structured::lower(TransposeOp op, Lowering &b) {
  return b.operands[0].transpose(op.getPermutation());
}

Array structured::lower(ConcatOp op, Lowering &b) {
  return b.concat(b.operands, static_cast<int64_t>(op.getAxis()));
}

Array structured::lower(BroadcastOp, Lowering &b) {
  return b.mapOperands([](ArrayRef<Scalar> x) { return x[0]; });
}

Array structured::lower(FromSizesOp, Lowering &b) {
  if (b.givenSizes.empty())
    return b.fill(b.sizes, b.i64(0));
  return b.fromElements(llvm::map_to_vector(
      b.givenSizes, [](Scalar size) { return size.toInteger(64); }));
}

Array structured::lower(IotaOp, Lowering &b) {
  return b.generate(b.sizes,
                    [](ArrayRef<Scalar> at) { return at[0].toInteger(64); });
}

/// Gives index `i` of an axis the element at `getSource(i)`, or a zero if there
/// is none.
static Array pick(Lowering &b, uint64_t axis, bool mayMiss,
                  function_ref<Scalar(Scalar)> getSource) {
  const Array &input = b.operands[0];
  Scalar size = input.getSize(static_cast<int64_t>(axis));
  return b.generate(b.sizes, [&](ArrayRef<Scalar> at) {
    Scalar source = getSource(at[axis]);
    auto read = [&] { return input.at(replace(at, axis, source)); };
    if (!mayMiss)
      return read();
    Scalar zero = b.result.narrow(b.i64(b.result.params.zeroPoint));
    return b.choose(source.isWithin(size), read, zero);
  });
}

Array structured::lower(SliceOp op, Lowering &b) {
  auto step = static_cast<int64_t>(op.getStep());
  Scalar n = b.operands[0].getSize(static_cast<int64_t>(op.getAxis())),
         start = b.givenSizes[0];
  start = (start < 0).select(start + n, start).max(0).min(step < 0 ? n - 1 : n);
  return pick(b, op.getAxis(), /*mayMiss=*/false,
              [&](Scalar i) { return start + i * step; });
}

Array structured::lower(TakeOp op, Lowering &b) {
  Array indices = b.list(op.getIndices(), b.getI64Type());
  bool mayMiss = llvm::any_of(op.getIndices(), [](int64_t i) { return i < 0; });
  return pick(b, op.getAxis(), mayMiss,
              [&](Scalar i) { return indices.at(i).toIndex(); });
}

Array structured::lower(PadOp op, Lowering &b) {
  Scalar n = b.operands[0].getSize(static_cast<int64_t>(op.getAxis()));
  Border border = op.getBorder();
  return pick(b, op.getAxis(), border == Border::Zero, [&](Scalar i) {
    Scalar place = i - b.givenSizes[0];
    if (border == Border::Zero)
      return place;
    if (border == Border::Edge)
      return place.clamp(0, n - 1);
    Scalar period = border == Border::Wrap ? n : (2 * n - 2).max(1);
    place = modulo(place, period);
    return (place < n).select(place, period - place);
  });
}

Array structured::lower(ResizeOp op, Lowering &b) {
  uint64_t axis = op.getAxis();
  int64_t size = getShape(op)[axis];
  std::vector<int64_t> sources;
  std::vector<float> weights;
  for (int64_t i : llvm::seq(size)) {
    for (auto [source, weight] : op.getTaps(i)) {
      sources.push_back(source);
      weights.push_back(weight);
    }
  }
  int64_t taps = std::ssize(sources) / std::max<int64_t>(size, 1);
  Array places = b.list<int64_t>(sources, b.getI64Type()),
        factors = b.list<float>(weights, b.getF32Type());
  const Array &input = b.operands[0];
  return b.generate(b.sizes, [&](ArrayRef<Scalar> at) {
    Scalar sum = b.fold(taps, b.f32(-0.0F), [&](Scalar i, Scalar sofar) {
      Scalar tap = at[axis] * taps + i;
      Scalar x = input.steps(input.at(replace(at, axis, places.at(tap))));
      return factors.at(tap).fma(x, sofar);
    });
    return b.result.store(sum * b.result.ratio(input.params.scale));
  });
}

Array structured::resolveIndices(const Array &indices, Scalar size,
                                 bool wraps) {
  TensorBuilder &b = *indices.builder;
  Scalars sizes = indices.getSizes();
  size = b.index(size).toInteger(64);
  auto resolve = [&](Scalar stored) {
    Scalar index = indices.widen(stored);
    return wraps ? (index < 0).select(index + size, index) : index;
  };
  b.require(
      sizes,
      [&](ArrayRef<Scalar> at) {
        return resolve(indices.at(at)).isWithin(size);
      },
      "an index is out of range");

  // A back end that drops assertions still stays in bounds.
  return b.map(sizes, indices, [&](ArrayRef<Scalar> x) {
    return resolve(x[0]).min(size - 1).max(0);
  });
}

Array structured::lower(GatherOp op, Lowering &b) {
  const Array &input = b.operands[0];
  Array places = resolveIndices(
      b.operands[1], input.getSize(static_cast<int64_t>(op.getAxis())));
  return b.generate(b.sizes, [&](ArrayRef<Scalar> at) {
    return input.at(replace(at, op.getAxis(), places.at(at)));
  });
}

static Scalar combine(ScatterReduction reduction, Scalar x, Scalar u) {
  switch (reduction) {
  case ScatterReduction::None:
    return u;
  case ScatterReduction::Add:
    return x + u;
  case ScatterReduction::Mul:
    return x * u;
  case ScatterReduction::Min:
    return ((u < x) | u.isNan()).select(u, x);
  case ScatterReduction::Max:
    return ((u > x) | u.isNan()).select(u, x);
  }
  llvm_unreachable("unknown reduction");
}

Array structured::lower(ScatterOp op, Lowering &b) {
  const Array &input = b.operands[0], &updates = b.operands[2];
  Array rows = resolveIndices(b.operands[1], b.sizes[0]);

  // Bufferization would write into the caller's tensor.
  Array copy =
      b.generate(b.sizes, [&](ArrayRef<Scalar> at) { return input.at(at); });
  return b.update(
      updates.getSizes(), copy, [&](ArrayRef<Scalar> at, const Array &sofar) {
        Scalars place = {rows.at(at[0]), at[1]};
        Scalar u = updates.at(at);
        if (op.getReduction() != ScatterReduction::None)
          u = input.narrow(combine(
              op.getReduction(), input.widen(sofar.at(place)), input.widen(u)));
        return sofar.with(place, u);
      });
}
