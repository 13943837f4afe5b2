//===- Attention.cpp - Attention, and the rounding of its heads -----------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::structured;

using Role = AttentionOp::Role;

/// A double holds the product exactly.
static Scalar roundProduct(Scalar lhs, Scalar rhs) {
  Scalar factor = rhs.like(lhs).toDouble();
  return (lhs.toDouble() * factor).roundEven();
}

static Array roundRows(const Array &rows) {
  TensorBuilder &b = *rows.builder;
  Scalars sizes = rows.getSizes();
  size_t axis = sizes.size() - 1;
  Array tops =
      foldAxis(rows, axis, b.f32(0x1p-60F),
               [](Scalar sofar, Scalar x) { return sofar.max(x.abs()); });
  Array codes = b.map(sizes, {rows, tops}, [](ArrayRef<Scalar> x) {
    Scalar code = roundProduct(x[0], 127 / x[1]);
    return x[1].isFinite().select(code, 0).toInteger(8);
  });
  Array steps = b.generate(
      replace(sizes, axis, RoundRowsOp::kStepBytes), [&](ArrayRef<Scalar> at) {
        Scalar top = tops.at(at), step = top * (1 / 127.F);
        return getByte(top.isFinite().select(step, NAN), at.back());
      });
  return b.concat({codes, steps}, static_cast<int64_t>(axis));
}

Array structured::lower(RoundRowsOp, Lowering &b) {
  return roundRows(b.operands[0]);
}

namespace {
/// A point of the scores is `[sample, head, query, key]`.
class Attention {
public:
  Attention(AttentionOp op, Lowering &b) : op(op), b(b) {
    for (Role role : {Role::Queries, Role::Keys, Role::Values}) {
      Array &heads = b.operands[role];
      if (op.getRounds())
        heads =
            heads.isFloat() ? roundRows(heads) : heads.transpose({1, 0, 2, 3});
    }
    keys = b.operands[Role::Keys].getSize(1);
  }

  Array attendInFloats();
  Array attendInIntegers();

private:
  Scalars locate(Role role, ArrayRef<Scalar> at, Scalar channel) {
    Scalar head = at[1] / (op.countHeads(Role::Queries) / op.countHeads(role));
    return {at[0], at[role == Role::Queries ? 2 : 3],
            head + op.getFirstHead(role), channel};
  }
  Scalar read(Role role, ArrayRef<Scalar> at, Scalar channel) {
    return b.operands[role].at(locate(role, at, channel));
  }
  Scalar readStep(Role role, ArrayRef<Scalar> at) {
    return readFloat(b.operands[role],
                     locate(role, at, op.getHeadsShape(role).back()));
  }

  Array computeScores();

  /// Takes a point of the result, and gives `step` the point of each of its
  /// scores.
  Scalar foldKeys(ArrayRef<Scalar> at, Scalar initial,
                  function_ref<Scalar(ArrayRef<Scalar>, Scalar)> step) {
    return b.fold(keys, initial, [&](Scalar key, Scalar sofar) {
      return step({at[0], at[2], at[1], key}, sofar);
    });
  }

  AttentionOp op;
  Lowering &b;
  Scalar keys = 0;
};
} // namespace

Array Attention::computeScores() {
  float scale = op.getScale().convertToFloat();
  return b.generate(
      {b.sizes[0], b.sizes[2], b.sizes[1], keys}, [&](ArrayRef<Scalar> at) {
        Scalar score =
            b.fold(op.getHeadsShape(Role::Queries).back(),
                   op.getRounds() ? b.i32(0) : b.f32(0),
                   [&](Scalar i, Scalar sum) {
                     Scalar q = read(Role::Queries, at, i).to(sum.getType()),
                            k = read(Role::Keys, at, i).to(sum.getType());
                     return op.getRounds() ? sum + q * k : q.fma(k, sum);
                   })
                .toFloat();
        if (op.getRounds())
          score = score * readStep(Role::Keys, at);
        score = score *
                (op.getRounds() ? readStep(Role::Queries, at) * scale : scale);
        for (const Array &bias :
             ArrayRef(b.operands).slice(3, op.getBiases().size()))
          score = score + bias.at(at);
        if (!op.getLengths())
          return score;
        return (at[3] < b.operands.back().at(at).toIndex())
            .select(score, -INFINITY);
      });
}

Array Attention::attendInFloats() {
  Array shares = softmax(computeScores(), 3);
  return b.generate(b.sizes, [&](ArrayRef<Scalar> at) {
    return foldKeys(at, b.f32(0), [&](ArrayRef<Scalar> score, Scalar total) {
      Scalar share = shares.at(score);
      if (op.getZeroesNans())
        share = share.isNan().select(0, share);
      return share.fma(read(Role::Values, score, at[3]), total);
    });
  });
}

Array Attention::attendInIntegers() {
  Array scores = computeScores();
  Array largest =
      findLargest(scores, 3, b.f32(std::numeric_limits<float>::lowest()));
  Scalars sizes = scores.getSizes();

  // Only a key that takes no part has a power of 0.
  Array powers = b.map(sizes, {scores, largest}, [](ArrayRef<Scalar> x) {
    constexpr float kLog2E = 1.44269502F;
    Scalar d = x[0] - x[1], n = roundProduct(d, kLog2E).toFloat();
    Scalar series =
        poly(d.fma(kLog2E, -n), {0.0550089292F, 0.242210969F, 0.693282962F, 1});
    return (d < -20).select(0, series * raiseTwo(n));
  });
  Array steps = b.generate(sizes, [&](ArrayRef<Scalar> at) {
    Scalar step = readStep(Role::Values, at);
    return powers.at(at).equals(0).select(0, step);
  });
  Array most = findLargest(steps, 3, b.f32(0x1p-70F));
  Array masses = foldAxis(powers, 3, b.f64(0), [](Scalar sofar, Scalar e) {
    return sofar + roundProduct(e, 0x1p20F);
  });
  Array weights = b.map(sizes, {powers, steps, most}, [](ArrayRef<Scalar> x) {
    return roundProduct(x[0], x[1] * (32767 / x[2]));
  });

  return b.generate(b.sizes, [&](ArrayRef<Scalar> at) {
    Scalar total =
        foldKeys(at, b.f64(0), [&](ArrayRef<Scalar> score, Scalar sofar) {
          Scalar code = read(Role::Values, score, at[3]).toDouble();
          return sofar + weights.at(score) * code;
        }).toFloat();
    Scalars row = {at[0], at[2], at[1], 0};
    Scalar mass = (masses.at(row).toFloat() * 0x1p-20F).max(1);
    return total * (most.at(row) * (1 / 32767.F) / mass);
  });
}

Array structured::lower(AttentionOp op, Lowering &b) {
  Attention attention(op, b);
  return op.getRounds() ? attention.attendInIntegers()
                        : attention.attendInFloats();
}
