//===- Tables.cpp - Fused rows, and bags of them --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::structured;

Scalar structured::readFloat(const Array &bytes, ArrayRef<Scalar> point,
                             int64_t count) {
  Scalar bits = bytes.builder->i32(0);
  for (int64_t i : llvm::seq(count)) {
    Scalar byte = bytes.at(replace(point, point.size() - 1,
                                   bytes.builder->index(point.back()) + i));
    bits = bits | byte.toInteger(32, /*isSigned=*/false) << 8 * i;
  }
  return bits.toInteger(8 * count).bitsAsFloat().toFloat();
}

Scalar structured::getByte(Scalar value, Scalar number) {
  Scalar bits = value.getBits();
  return (bits >> (number.to(bits.getType()) * 8)).toInteger(8);
}

Array structured::lower(RowwiseQuantizeOp op, Lowering &b) {
  RowFormat format = op.getFormat();
  const Array &input = b.operands[0];
  Array least = foldAxis(input, 1, b.f32(INFINITY), [](Scalar sofar, Scalar x) {
    return sofar.min(x.toFloat());
  });
  Array greatest = findLargest(input, 1, b.f32(-INFINITY));

  // Returns a row's stored scale and bias, and the factor of its elements.
  auto describe = [&](Scalar row) -> Scalars {
    Scalar min = least.at({row, 0}), max = greatest.at({row, 0});
    if (format.bits == 8)
      return {(max - min) / 255, min, 255 / ((max - min) + 1e-8F)};
    Scalar bias = min.to(b.getF16Type());
    Scalar scale =
        ((max - bias.toFloat()) / format.getLargestCode()).to(b.getF16Type());
    scale = scale.equals(0).select(1, scale);
    return {scale, bias, 1 / scale.toFloat()};
  };
  b.require(
      b.sizes[0],
      [&](ArrayRef<Scalar> at) {
        Scalars row = describe(at[0]);
        return row[0].toFloat().isFinite() & row[1].toFloat().isFinite();
      },
      "a row is not finite, or its range is too wide");

  int64_t codeBytes = format.getCodeBytes(),
          size = getElementSize(format.getScaleKind());
  Array codes = b.generate({b.sizes[0], codeBytes}, [&](ArrayRef<Scalar> at) {
    Scalars row = describe(at[0]);
    Scalar byte = b.i32(0);
    for (int64_t i : llvm::seq(8 / format.bits)) {
      Scalar column = at[1] * (8 / format.bits) + i;
      Scalar x = input.at({at[0], column.min(format.width - 1)}).toFloat();
      Scalar code = ((x - row[1].toFloat()) * row[2])
                        .roundEven()
                        .clamp(0, format.getLargestCode());
      byte = byte | (column < format.width).select(code.toInteger(32), 0)
                        << i * format.bits;
    }
    return byte.toInteger(8);
  });
  Array parameters =
      b.generate({b.sizes[0], 2 * size}, [&](ArrayRef<Scalar> at) {
        Scalars row = describe(at[0]);
        return getByte((at[1] < size).select(row[0], row[1]), at[1] % size);
      });
  return b.concat({codes, parameters}, 1);
}

/// Returns the code, the scale and the bias of an element.
static Scalars readFused(const Array &table, RowFormat format, Scalar row,
                         Scalar column) {
  int64_t start = format.getCodeBytes(),
          size = getElementSize(format.getScaleKind());
  Scalar bit = column * format.bits,
         byte = table.widen(table.at({row, bit / 8}));
  return {
      ((byte >> (bit % 8).toInteger(64)) & format.getLargestCode()).toFloat(),
      readFloat(table, {row, start}, size),
      readFloat(table, {row, start + size}, size)};
}

Array structured::lower(RowwiseDequantizeOp op, Lowering &b) {
  return b.generate(b.sizes, [&](ArrayRef<Scalar> at) {
    Scalars x = readFused(b.operands[0], *getRowFormat(op), at[0], at[1]);
    return b.result.narrow(x[0].fma(x[1], x[2]));
  });
}

/// `getStart` takes the number of a bag, or of the one after the last, to a
/// position.
static Array sumBags(Lowering &b, BagOp op, Scalar bags, Scalar count,
                     function_ref<Scalar(Scalar)> getStart) {
  const Array &table = b.operands[0];
  Array rows = resolveIndices(b.operands[1].reshape(count), table.getSize(0),
                              op.getWraps());
  std::optional<Array> weights;
  if (op.getWeights())
    weights = b.operands.back().reshape(count);
  std::optional<RowFormat> format = getRowFormat(op);
  return b.generate({bags, b.sizes.back()}, [&](ArrayRef<Scalar> at) {
    Scalar begin = getStart(at[0]), end = getStart(at[0] + 1);
    Scalar sum = b.loop(
        begin, end, 1, b.f32(0),
        [&](Scalar i, ArrayRef<Scalar> sofar) -> Scalars {
          Scalar weight = weights ? weights->at(i) : b.f32(1), row = rows.at(i);
          if (!format)
            return {weight.fma(table.at({row, at[1]}).toFloat(), sofar[0])};
          Scalars x = readFused(table, *format, row, at[1]);
          Scalar shifted = sofar[0] + weight * x[2];
          return {(weight * x[1]).fma(x[0], shifted)};
        })[0];
    return op.getPooling() == Pooling::Mean
               ? sum * (1 / (end - begin).max(1).toFloat())
               : sum;
  });
}

Array structured::lower(SparseLengthsReduceOp op, Lowering &b) {
  const Array &segments = b.operands[2];
  Scalar bags = b.sizes[0], count = b.operands[1].getSize(0),
         given = segments.getSize(0);
  if (op.getWeights())
    b.require(b.operands.back().getSize(0).equals(count),
              "there must be a weight for each index");

  Array starts = b.fill(bags + 1, b.index(0));
  if (op.getSplit() == Split::Lengths)
    starts =
        b.update(bags, starts, [&](ArrayRef<Scalar> bag, const Array &sofar) {
          // Any length that is too long stays so, and no sum wraps.
          return sofar.with(
              bag[0] + 1,
              sofar.at(bag) + segments.at(bag).toIndex().clamp(-1, count + 1));
        });
  else
    starts = b.generate(bags + 1, [&](ArrayRef<Scalar> at) {
      return b.choose(
          at[0] < given, [&] { return segments.at(at).toIndex(); }, count);
    });
  StringRef message = "the bags must cover the indices in order";
  b.require(
      bags,
      [&](ArrayRef<Scalar> at) {
        return starts.at(at) <= starts.at(at[0] + 1);
      },
      message);
  b.require(starts.at({0}).equals(0) & starts.at(bags).equals(count), message);
  return sumBags(b, op, bags, count,
                 [&](Scalar bag) { return starts.at(bag).clamp(0, count); });
}

Array structured::lower(GatherReduceOp op, Lowering &b) {
  Scalar bags = b.index(1), length = b.operands[1].getSizes().back();
  for (Scalar size : llvm::drop_end(b.sizes))
    bags = bags * size;
  return sumBags(b, op, bags, bags * length,
                 [&](Scalar bag) { return bag * length; })
      .reshape(b.sizes);
}
