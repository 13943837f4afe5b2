//===- Rows.cpp - Ops that combine the elements of an axis ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::structured;

Array structured::foldAxis(const Array &input, uint64_t axis, Scalar initial,
                           function_ref<Scalar(Scalar, Scalar)> combine) {
  TensorBuilder &b = *input.builder;
  Scalars sizes = input.getSizes();
  return b.generate(replace(sizes, axis, 1), [&](ArrayRef<Scalar> at) {
    return b.fold(sizes[axis], initial, [&](Scalar i, Scalar sofar) {
      return combine(sofar, input.at(replace(at, axis, i)));
    });
  });
}

Array structured::combineInOrder(const Array &input, uint64_t axis,
                                 Scalar identity,
                                 function_ref<Scalar(Scalar, Scalar)> combine) {
  constexpr int64_t kPartials = 32;
  TensorBuilder &b = *input.builder;
  Scalars sizes = input.getSizes();
  identity = identity.as(b, getElementType(input.tensor));
  Array partials =
      b.generate(replace(sizes, axis, kPartials), [&](ArrayRef<Scalar> at) {
        return b.loop(at[axis], sizes[axis], kPartials, identity,
                      [&](Scalar i, ArrayRef<Scalar> sofar) {
                        return Scalars{
                            combine(sofar[0], input.at(replace(at, axis, i)))};
                      })[0];
      });
  return b.generate(replace(sizes, axis, 1), [&](ArrayRef<Scalar> at) {
    auto terms = llvm::map_to_vector(llvm::seq(kPartials), [&](int64_t i) {
      return partials.at(replace(at, axis, i));
    });
    for (int64_t half = kPartials / 2; half > 0; half /= 2)
      for (int64_t i : llvm::seq(half))
        terms[i] = combine(terms[i], terms[i + half]);
    return terms.front();
  });
}

Array structured::sumInOrder(const Array &input, uint64_t axis) {
  return combineInOrder(input, axis, 0, std::plus());
}

Array structured::findLargest(const Array &input, uint64_t axis, Scalar least) {
  return foldAxis(input, axis, least, [&](Scalar sofar, Scalar x) {
    return sofar.max(input.widen(x).to(sofar.getType()));
  });
}

static Array findMean(const Array &input, uint64_t axis) {
  Array sums = sumInOrder(input, axis);
  Scalar count = input.getSize(static_cast<int64_t>(axis)).to(sums.type);
  return input.builder->map(sums.getSizes(), sums,
                            [&](ArrayRef<Scalar> x) { return x[0] / count; });
}

Array structured::lower(ReduceOp op, Lowering &b) {
  const Array &input = b.operands[0];
  uint64_t axis = op.getAxis();
  Combiner combiner = op.getCombiner();
  if (combiner == Combiner::Sum)
    return sumInOrder(input, axis);
  if (combiner == Combiner::Mean)
    return findMean(input, axis);
  if (combiner == Combiner::Product)
    return combineInOrder(input, axis, 1, std::multiplies());
  if (combiner == Combiner::MaxAbs)
    return foldAxis(input, axis, b.f32(0),
                    [](Scalar sofar, Scalar x) { return sofar.max(x.abs()); });

  Array largest = findLargest(
      input, axis, input.isFloat() ? b.f32(-INFINITY) : b.i64(INT64_MIN));
  if (!op.givesIndex())
    return largest;
  Scalar size = input.getSize(static_cast<int64_t>(axis));
  return b.generate(b.sizes, [&](ArrayRef<Scalar> at) {
    // The last match stays, so for the first it goes backwards.
    return b.fold(size, b.i64(0), [&](Scalar turn, Scalar found) {
      Scalar i = combiner == Combiner::ArgMax ? size - 1 - turn : turn;
      Scalar x = input.at(replace(at, axis, i));
      return (x.equals(largest.at(at)) | x.isNan())
          .select(i.toInteger(64), found);
    });
  });
}

Array structured::lower(CumSumOp op, Lowering &b) {
  const Array &input = b.operands[0];
  uint64_t axis = op.getAxis();
  Scalar zero = Scalar(0).as(b, input.type), size = b.sizes[axis];
  return b.update(
      replace(b.sizes, axis, 1), b.fill(b.sizes, zero),
      [&](ArrayRef<Scalar> row, const Array &all) {
        auto step = [&](Scalar turn, ArrayRef<Scalar> sofar) -> Scalars {
          Scalars at =
              replace(row, axis, op.getReverse() ? size - 1 - turn : turn);
          Scalar sum = sofar[1] + input.at(at);
          Array next = Array(b, sofar[0].getValue())
                           .with(at, op.getExclusive() ? sofar[1] : sum);
          return {{b, next.tensor}, sum};
        };
        return Array(
            b, b.loop(0, size, 1, {{b, all.tensor}, zero}, step)[0].getValue());
      });
}

Array structured::softmax(const Array &input, uint64_t axis) {
  TensorBuilder &b = *input.builder;
  Scalars sizes = input.getSizes();
  Array powers =
      b.map(sizes, {input, findLargest(input, axis, b.f32(-INFINITY))},
            [&](ArrayRef<Scalar> x) {
              return exponential((input.widen(x[0]).toFloat() - x[1]) *
                                 input.params.scale);
            });
  return b.map(sizes, {powers, sumInOrder(powers, axis)},
               [](ArrayRef<Scalar> x) { return x[0] / x[1]; });
}

Array structured::lower(SoftmaxOp op, Lowering &b) {
  return b.map(b.sizes, softmax(b.operands[0], op.getAxis()),
               [&](ArrayRef<Scalar> x) {
                 return b.result.store(x[0] / b.result.params.scale);
               });
}

Array structured::lower(NormalizeOp op, Lowering &b) {
  Array rows = b.operands[0];
  if (op.getCentres())
    rows = b.map(b.sizes, {rows, findMean(rows, op.getAxis())},
                 [](ArrayRef<Scalar> x) { return x[0] - x[1]; });
  Array squares =
      b.map(b.sizes, rows, [](ArrayRef<Scalar> x) { return x[0] * x[0]; });
  return b.map(b.sizes, {rows, findMean(squares, op.getAxis())},
               [&](ArrayRef<Scalar> x) {
                 return x[0] *
                        (1 / (x[1] + op.getEpsilon().convertToFloat()).sqrt());
               });
}

Array structured::lower(HadamardOp op, Lowering &b) {
  Array rows = b.operands[0];
  size_t axis = b.sizes.size() - 1;
  for (uint64_t distance = 1; distance < op.getBlock(); distance *= 2)
    rows = b.generate(b.sizes, [&](ArrayRef<Scalar> at) {
      Scalar own = rows.at(at),
             other = rows.at(replace(at, axis, at[axis] ^ distance));
      Scalar sum = own + other, difference = other - own;
      return (at[axis] & distance).equals(0).select(sum, difference);
    });
  return rows;
}
