//===- Packed.cpp - Ops that read packed weights --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::structured;

namespace {
/// The codes of a `PackedOp`, and then its parameters.
class Packed {
public:
  Packed(PackedOp op, ArrayRef<Array> operands)
      : codes(operands.front()), parameters(operands.drop_front()),
        bits(getShape(op.getCodes())[2]), block(op.getBlock()) {}

  Scalar getCode(Scalar o, Scalar k) const {
    Scalar i = k % 32;
    Scalar byte =
        codes.at({o / 16, k / 32, i / (32 / bits), o % 16 * 4 + i % 4})
            .toInteger(32);
    return bits == 4 ? (byte >> (i & 4).toInteger(32)) & 15 : byte;
  }
  Scalar getScale(Scalar o, Scalar k) const { return read(0, o, k, 1); }
  Scalar getZero(Scalar o, Scalar k) const {
    return read(1, o, k, bits == 4 ? 8 : 0);
  }

  Scalar getWeight(Scalar o, Scalar k) const {
    Scalar steps = getCode(o, k).toFloat();
    steps = steps - getZero(o, k);
    Scalar weight = steps * getScale(o, k);
    return !parameters.empty() && parameters.front().isFloat()
               ? weight
               : weight.toInteger(32).toInteger(8);
  }

private:
  Scalar read(size_t number, Scalar o, Scalar k, int otherwise) const {
    if (number >= parameters.size())
      return codes.builder->f32(otherwise);
    return parameters[number].at({o / 16, k / block, o % 16}).toFloat();
  }

  const Array &codes;
  ArrayRef<Array> parameters;
  int64_t bits;
  uint64_t block;
};
} // namespace

Array structured::lower(UnpackOp op, Lowering &b) {
  Packed packed(op, b.operands);
  ArrayRef<int64_t> shape = op.getShape();
  return b.generate(b.sizes, [&](ArrayRef<Scalar> at) {
    if (at.size() == 2)
      return packed.getWeight(at[1], at[0]);
    return packed.getWeight(
        at[0],
        (at[1] * shape[2] + at[2]) * llvm::alignTo(shape[3], 32) + at[3]);
  });
}

Array structured::lower(UnpackColumnsOp op, Lowering &b) {
  Packed packed(op, ArrayRef(b.operands).drop_front());
  Array columns = resolveIndices(b.operands[0], op.getShape()[1]);
  return b.generate(b.sizes, [&](ArrayRef<Scalar> at) {
    return packed.getWeight(columns.at(at.drop_back()).toIndex(), at.back())
        .toFloat();
  });
}

Array structured::lower(BlockMatMulOp op, Lowering &b) {
  Packed packed(op, ArrayRef(b.operands).drop_front());
  const Array &rows = b.operands[0];
  auto block = static_cast<int64_t>(op.getBlock());
  return b.generate(b.sizes, [&](ArrayRef<Scalar> at) {
    Scalar o = at.back();
    return b.fold(
        op.getDepth() / block, b.f32(0), [&](Scalar number, Scalar total) {
          auto locate = [&](Scalar i) {
            Scalars point(at.drop_back());
            point.append({number, i});
            return point;
          };
          Scalar first = number * block;
          Scalars sums =
              b.loop(0, block, 1, {b.i32(0), b.i32(0)},
                     [&](Scalar i, ArrayRef<Scalar> sofar) -> Scalars {
                       Scalar x = rows.at(locate(i)).toInteger(32);
                       return {sofar[0] + x,
                               sofar[1] + x * packed.getCode(o, first + i)};
                     });
          Scalar sum = sums[0].toFloat(), products = sums[1].toFloat(),
                 step = readFloat(rows, locate(block));
          Scalar steps = (-packed.getZero(o, first)).fma(sum, products);
          return steps.fma(step * packed.getScale(o, first), total);
        });
  });
}
