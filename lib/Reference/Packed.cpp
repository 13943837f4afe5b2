//===- Packed.cpp - Weights that stay packed ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Operand.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::reference;

namespace {
/// The codes of a `PackedOp`, and then its parameters.
class Packed {
public:
  Packed(PackedOp op, Operands operands)
      : codes(operands.front()), parameters(operands.drop_front()),
        bits(codes.getShape()[2]), block(static_cast<int64_t>(op.getBlock())) {}

  int getCode(int64_t o, int64_t k) const {
    int64_t i = k % 32, byte = 4 * (o % 16) + i % 4;
    int64_t stored = codes.getInteger(
        codes.locate({o / 16, k / 32, bits == 4 ? i / 8 : i / 4, byte}));
    return static_cast<int>(bits == 4 ? stored >> (i & 4) & 15
                                      : llvm::SignExtend64<8>(stored));
  }

  float getScale(int64_t o, int64_t k) const { return read(0, o, k, 1); }
  float getZero(int64_t o, int64_t k) const {
    return read(1, o, k, bits == 4 ? 8 : 0);
  }

  float getWeight(int64_t o, int64_t k) const {
    float weight =
        (static_cast<float>(getCode(o, k)) - getZero(o, k)) * getScale(o, k);
    if (!parameters.empty() && parameters.front().isFloat())
      return weight;
    return static_cast<int8_t>(static_cast<int>(weight));
  }

private:
  float read(size_t number, int64_t o, int64_t k, float otherwise) const {
    if (number >= parameters.size())
      return otherwise;
    const Operand &parameter = parameters[number];
    return parameter.getFloat(parameter.locate({o / 16, k / block, o % 16}));
  }

  const Operand &codes;
  Operands parameters;
  int64_t bits, block;
};
} // namespace

void reference::compute(UnpackOp op, Operands operands, Operand &result) {
  Packed packed(op, operands);
  ArrayRef<int64_t> shape = result.getShape();
  auto padded = static_cast<int64_t>(llvm::alignTo(shape.back(), 32));
  forEachIndex(shape, [&](ArrayRef<int64_t> at, int64_t position) {
    result.set(position,
               at.size() == 2
                   ? packed.getWeight(at[1], at[0])
                   : packed.getWeight(
                         at[0], (at[1] * shape[2] + at[2]) * padded + at[3]));
  });
}

Fault reference::compute(UnpackColumnsOp op, Operands operands,
                         Operand &result) {
  Packed packed(op, operands.drop_front());
  int64_t depth = op.getShape()[0];
  Fault fault;
  for (int64_t i = 0; i < operands[0].size() && !isInterrupted(); ++i)
    if (auto column = readIndex(operands[0], i, op.getShape()[1], fault))
      for (int64_t k = 0; k < depth; ++k)
        result.set(i * depth + k, packed.getWeight(*column, k));
  return fault;
}

void reference::compute(BlockMatMulOp op, Operands operands, Operand &result) {
  Packed packed(op, operands.drop_front());
  auto block = static_cast<int64_t>(op.getBlock());
  int64_t blocks = op.getDepth() / block, outputs = op.getShape()[1];
  ArrayRef<int8_t> bytes = operands[0].tensor.getValues<int8_t>();
  forEachIndex(result.getShape(), [&](ArrayRef<int64_t> at, int64_t position) {
    int64_t o = at.back();
    float total = 0;
    for (int64_t number = 0; number < blocks; ++number) {
      RoundedRow x = RoundedRow::read(bytes.slice(
          (position / outputs * blocks + number) * (block + 4), block + 4));
      int64_t first = number * block, sum = 0, products = 0;
      for (int64_t i = 0; i < block; ++i) {
        sum += x.codes[i];
        products += x.codes[i] * packed.getCode(o, first + i);
      }
      float steps = std::fma(-packed.getZero(o, first), static_cast<float>(sum),
                             static_cast<float>(products));
      total = std::fma(steps, x.step * packed.getScale(o, first), total);
    }
    result.set(position, total);
  });
}
