//===- View.cpp - Tensors in a kernel's memory ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "View.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::cpu;

Value View::locate(CodeBuilder &b, ArrayRef<Index> coordinates) const {
  Value address = pointer;
  for (auto [coordinate, stride] : llvm::zip_first(coordinates, strides))
    address = b.offset(address, coordinate * stride);
  return address;
}

Value View::load(CodeBuilder &b, const Lanes &lanes) const {
  Value first = locate(b, lanes.start);
  Type element = b.getScalarType(kind);
  VectorType type = CodeBuilder::getVectorType(lanes.count, element);
  int64_t stride = strides[lanes.axis];
  if (stride == getElementSize(kind))
    return b.load(first, type);
  if (stride == 0)
    return b.splat(b.load(first, element), lanes.count);

  Values elements;
  for (int64_t lane = 0; lane < lanes.count; ++lane)
    elements.push_back(b.load(b.offset(first, lane * stride), element));
  return b.emit<vector::FromElementsOp>(type, elements);
}

void View::store(CodeBuilder &b, const Lanes &lanes, Value vector) const {
  Value first = locate(b, lanes.start);
  int64_t stride = strides[lanes.axis];
  if (stride == getElementSize(kind))
    return b.store(first, vector);
  for (int64_t lane = 0; lane < lanes.count; ++lane)
    b.store(b.offset(first, lane * stride),
            b.emit<vector::ExtractOp>(vector, lane));
}

View View::broadcast(ArrayRef<int64_t> from, size_t rank) const {
  View view = {pointer, kind, Shape(rank - from.size(), 0)};
  for (auto [size, stride] : llvm::zip_equal(from, strides))
    view.strides.push_back(size == 1 ? 0 : stride);
  return view;
}
