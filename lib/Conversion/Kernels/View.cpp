//===- View.cpp - Tensors in a kernel's memory ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "View.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

Value View::locate(CodeBuilder &b, ArrayRef<Index> coordinates) const {
  Value address = pointer;
  for (auto [coordinate, stride] : llvm::zip_first(coordinates, strides))
    address = b.offset(address, coordinate.widen() * stride);
  return address;
}

static Value locatePacked(CodeBuilder &b, const View &view,
                          const Lanes &lanes) {
  Indices byte = lanes.start;
  byte.back() = byte.back() / 8;
  return view.locate(b, byte);
}

static int64_t roundUpToBytes(int64_t bits) {
  return llvm::divideCeilSigned(bits, 8) * 8;
}

static Value loadBits(CodeBuilder &b, View view, const Lanes &lanes) {
  if (std::exchange(view.bits, View::Bits::None) == View::Bits::InBytes)
    return b.emit<arith::TruncIOp>(
        CodeBuilder::getVectorType(lanes.count, b.getI1Type()),
        view.load(b, lanes));
  int64_t count = roundUpToBytes(lanes.count);
  Value word = b.load(locatePacked(b, view, lanes), b.getIntegerType(count));
  return b.takeLanes(
      b.emit<LLVM::BitcastOp>(CodeBuilder::getVectorType(count, b.getI1Type()),
                              word),
      0, lanes.count);
}

/// Spare bits become 0, which kernels count on.
static void storeBits(CodeBuilder &b, View view, const Lanes &lanes,
                      Value bits) {
  if (std::exchange(view.bits, View::Bits::None) == View::Bits::InBytes)
    return view.store(
        b, lanes,
        b.emit<arith::ExtUIOp>(
            CodeBuilder::getVectorType(lanes.count, b.getI8Type()), bits));
  int64_t count = roundUpToBytes(lanes.count);
  bits = b.padLanes(bits, count, b.constant(bits.getType(), 0));
  b.store(locatePacked(b, view, lanes),
          b.emit<LLVM::BitcastOp>(b.getIntegerType(count), bits));
}

Value View::load(CodeBuilder &b, const Lanes &lanes) const {
  if (bits != Bits::None)
    return loadBits(b, *this, lanes);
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
  if (bits != Bits::None)
    return storeBits(b, *this, lanes, vector);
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
