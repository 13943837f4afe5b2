//===- Sequences.cpp - Ops whose steps depend on each other ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::structured;

Array structured::lower(TopKOp, Lowering &b) {
  const Array &input = b.operands[0];
  size_t axis = b.sizes.size() - 1;

  // Each place takes the first element in the order that comes after the last
  // place's.
  return b.update(
      b.sizes, b.fill(b.sizes, b.i64(0)),
      [&](ArrayRef<Scalar> at, const Array &sofar) {
        auto precedes = [&](Scalar i, Scalar j) {
          Scalar x = input.at(replace(at, axis, i)),
                 y = input.at(replace(at, axis, j));
          auto beats = [](Scalar one, Scalar other) {
            return (one > other) | (one.isNan() & !other.isNan());
          };
          Scalar wins = beats(x, y), loses = beats(y, x);
          return wins | ((i < j) & !loses);
        };
        Scalar last =
            sofar.at(replace(at, axis, (at[axis] - 1).max(0))).toIndex();
        Scalar best =
            b.fold(input.getSize(static_cast<int64_t>(axis)), b.index(-1),
                   [&](Scalar i, Scalar found) {
                     Scalar isLeft = at[axis].equals(0) | precedes(last, i);
                     return (isLeft & ((found < 0) | precedes(i, found.max(0))))
                         .select(i, found);
                   });
        return sofar.with(at, best.toInteger(64));
      });
}

static Scalar overlap(ArrayRef<Scalar> a, ArrayRef<Scalar> b,
                      Scalar threshold) {
  auto getArea = [](ArrayRef<Scalar> box) {
    return (box[2] - box[0]) * (box[3] - box[1]);
  };
  auto getCommon = [&](size_t low, size_t high) {
    return (a[high] < b[high]).select(a[high], b[high]) -
           (a[low] > b[low]).select(a[low], b[low]);
  };
  Scalar height = getCommon(0, 2), width = getCommon(1, 3),
         common = height * width;
  return (height > 0) & (width > 0) &
         (common / (getArea(a) + getArea(b) - common) > threshold);
}

Array structured::lower(SuppressOp, Lowering &b) {
  const Array &boxes = b.operands[0];
  Scalar most = b.sizes[1], threshold = b.operands[2].at({});

  // One more place takes the boxes that are not kept.
  Array all = b.fill({b.sizes[0], most + 1}, b.i64(-1));
  all =
      b.update(b.sizes[0], all, [&](ArrayRef<Scalar> row, const Array &before) {
        auto getBox = [&](Scalar i) {
          return llvm::map_to_vector(llvm::seq(4), [&](int side) {
            return boxes.at({row[0], i, side});
          });
        };
        auto step = [&](Scalar i, ArrayRef<Scalar> sofar) -> Scalars {
          Array kept(b, sofar[0].getValue());
          Scalar count = sofar[1];
          Scalar stays =
              b.fold(count, count < most, [&](Scalar earlier, Scalar holds) {
                return holds & !overlap(getBox(i),
                                        getBox(kept.at({row[0], earlier})),
                                        threshold);
              });
          kept =
              kept.with({row[0], stays.select(count, most)}, i.toInteger(64));
          return {{b, kept.tensor}, stays.select(count + 1, count)};
        };
        Scalar end = b.operands[1].at(row).toIndex().min(boxes.getSize(1));
        return Array(
            b, b.loop(0, end, 1, {{b, before.tensor}, b.index(0)}, step)[0]
                   .getValue());
      });
  return b.generate(b.sizes, [&](ArrayRef<Scalar> at) { return all.at(at); });
}

/// Returns the `R(h)` of `qkit.recurrence`.
static Array multiplyState(Lowering &b, const Array &h) {
  const Array &weights = b.operands[1];
  return b.generate(
      {h.getSize(0), weights.getSize(1)}, [&](ArrayRef<Scalar> at) {
        Scalar sum =
            b.fold(weights.getSize(0), b.f32(0), [&](Scalar k, Scalar sofar) {
              Scalar weight = weights.at({k, at[1]}).toFloat();
              return h.at({at[0], k}).fma(weight, sofar);
            });
        return sum.fma(b.operands[2].at(at), b.operands[3].at(at));
      });
}

/// Returns the state after step `t`.
static Array advance(RecurrenceOp op, Lowering &b, const Array &state,
                     Scalar t) {
  Cell cell = op.getCell();
  Scalar units = b.operands[1].getSize(0);
  Array r = multiplyState(b, state), afterReset = r;
  auto getInput = [&](Scalar sample, Scalar i) {
    return b.operands[0].at({sample, t, i});
  };
  auto getGate = [&](int number, Scalar sample, Scalar unit) {
    Scalar i = number * units + unit;
    return getInput(sample, i) + r.at({sample, i});
  };
  if (cell == Cell::GruResetFirst)
    afterReset =
        multiplyState(b, b.generate(state.getSizes(), [&](ArrayRef<Scalar> at) {
          return sigmoid(getGate(1, at[0], at[1])) * state.at(at);
        }));

  return b.generate(state.getSizes(), [&](ArrayRef<Scalar> at) {
    Scalar unit = at[1] % units;
    auto gate = [&](int number) { return getGate(number, at[0], unit); };
    auto tanh = [](Scalar x) { return applyMath(MathFunction::Tanh, x); };
    if (cell == Cell::Tanh)
      return tanh(gate(0));
    if (cell == Cell::Relu)
      return (gate(0) < 0).select(0, gate(0));
    if (cell == Cell::Lstm) {
      Scalar c = sigmoid(gate(2)) * state.at({at[0], units + unit}) +
                 sigmoid(gate(0)) * tanh(gate(3));
      if (std::optional<APFloat> limit = op.getCellLimit())
        c = c.clamp(-limit->convertToFloat(), limit->convertToFloat());
      return (at[1] < units).select(sigmoid(gate(1)) * tanh(c), c);
    }
    Scalar third = 2 * units + unit, z = sigmoid(gate(0)),
           past = afterReset.at({at[0], third});
    Scalar n = tanh(getInput(at[0], third) +
                    (cell == Cell::Gru ? sigmoid(gate(1)) * past : past));
    return (1 - z) * n + z * state.at(at);
  });
}

Array structured::lower(RecurrenceOp op, Lowering &b) {
  const Array &initial = b.operands[4];
  Scalar steps = b.sizes[1];
  Scalars sizes = {b.sizes[0], b.sizes[2]};
  return b.update(
      steps, b.fill(b.sizes, b.f32(0)),
      [&](ArrayRef<Scalar> turn, const Array &states) {
        Scalar t = op.getReverse() ? steps - 1 - turn[0] : turn[0];
        Array state = b.generate(sizes, [&](ArrayRef<Scalar> at) {
          auto readLast = [&] {
            return states.at({at[0], op.getReverse() ? t + 1 : t - 1, at[1]});
          };
          return b.choose(turn[0] > 0, readLast, initial.at(at));
        });
        Array next = advance(op, b, state, t);
        return b.update(sizes, states,
                        [&](ArrayRef<Scalar> at, const Array &sofar) {
                          Scalar x = next.at(at);
                          if (op.getLengths())
                            x = (t < b.operands[5].at(at[0]).toIndex())
                                    .select(x, state.at(at));
                          return sofar.with({at[0], t, at[1]}, x);
                        });
      });
}
