//===- Indexing.cpp - Gather and scatter ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Operand.h"

using namespace qkit;
using namespace qkit::reference;

/// Returns the place on an axis of `size` that an element of `indices` names.
/// If there is none, `earliest` becomes the fault, unless it is an earlier one.
std::optional<int64_t> reference::readIndex(const Operand &indices,
                                            int64_t position, int64_t size,
                                            Fault &earliest) {
  int64_t index = indices.getInteger(position);
  if (index >= -size && index < size)
    return index < 0 ? index + size : index;
  if (earliest.kind == Fault::Kind::None || position < earliest.position)
    earliest = {Fault::Kind::IndexOutsideAxis, position, index, size};
  return std::nullopt;
}

Fault reference::compute(GatherOp op, Operands operands, Operand &result) {
  const Operand &input = operands[0], &indices = operands[1];
  int64_t size = input.getShape()[op.getAxis()];
  Fault fault;
  forEachIndex(result.getShape(), [&](ArrayRef<int64_t> index, int64_t i) {
    if (auto place = readIndex(indices, indices.locate(index), size, fault)) {
      Shape source(index);
      source[op.getAxis()] = *place;
      result.copy(i, input, input.locate(source));
    }
  });
  return fault;
}

/// `Wrapping` is a type in which sums and products are defined.
template <typename T, typename Wrapping>
static T combine(ScatterReduction reduction, T x, T u) {
  switch (reduction) {
  case ScatterReduction::None:
    return u;
  case ScatterReduction::Add:
    return static_cast<T>(static_cast<Wrapping>(x) + static_cast<Wrapping>(u));
  case ScatterReduction::Mul:
    return static_cast<T>(static_cast<Wrapping>(x) * static_cast<Wrapping>(u));
  case ScatterReduction::Min:
    return u < x || std::isnan(u) ? u : x;
  case ScatterReduction::Max:
    return u > x || std::isnan(u) ? u : x;
  }
  llvm_unreachable("unknown reduction");
}

Fault reference::compute(ScatterOp op, Operands operands, Operand &result) {
  const Operand &input = operands[0], &indices = operands[1],
                &updates = operands[2];
  for (int64_t i = 0, e = result.size(); i < e; ++i)
    result.copy(i, input, i);
  ScatterReduction reduction = op.getReduction();
  Fault fault;
  forEachIndex(updates.getShape(), [&](ArrayRef<int64_t> index, int64_t u) {
    auto row = readIndex(indices, index[0], result.getShape()[0], fault);
    if (!row)
      return;
    int64_t x = result.locate({*row, index[1]});
    if (reduction == ScatterReduction::None)
      result.copy(x, updates, u);
    else if (result.isFloat())
      result.set(x, combine<float, float>(reduction, result.getFloat(x),
                                          updates.getFloat(u)));
    else
      result.setInteger(x, combine<int64_t, uint64_t>(reduction,
                                                      result.getInteger(x),
                                                      updates.getInteger(u)));
  });
  return fault;
}
