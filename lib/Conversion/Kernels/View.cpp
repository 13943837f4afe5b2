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

Index View::getOffset(CodeBuilder &b, ArrayRef<Index> coordinates) const {
  Index offset = b.index(0);
  for (auto [coordinate, stride] : llvm::zip_first(coordinates, strides))
    offset = offset + coordinate.widen() * stride;
  return offset;
}

Index Lanes::getDistance(int64_t lane) const {
  CodeBuilder &b = *start.front().builder;
  return valid && lane > 0 ? (b.index(valid) - 1).min(lane) : b.index(lane);
}

Value Lanes::gather(function_ref<Value(const Lanes &)> load) const {
  CodeBuilder &b = *start.front().builder;
  Values elements;
  for (int64_t lane = 0; lane < count; ++lane) {
    Lanes one = {start, 1, axis};
    one.start[axis] = start[axis] + getDistance(lane);
    elements.push_back(b.emit<vector::ExtractOp>(load(one), 0));
  }
  return b.emit<vector::FromElementsOp>(
      CodeBuilder::getVectorType(count, elements.front().getType()), elements);
}

// A vector of which only some lanes exist moves in pieces of 1, 2, 4, ...
// lanes, by the bits of their count. Masks would need AVX-512 to take bytes.

static Value hasPiece(CodeBuilder &b, Value valid, int64_t lanes) {
  return b.index(lanes - 1).isLess(b.index(valid) % (2 * lanes));
}

/// The larger pieces come before it.
static Value locatePiece(CodeBuilder &b, Value first, Value valid,
                         int64_t lanes, Type element) {
  return b.offset(first, b.index(valid) / (2 * lanes) *
                             (2 * lanes * element.getIntOrFloatBitWidth() / 8));
}

static Value loadPieces(CodeBuilder &b, Value first, const Lanes &at,
                        Type element) {
  Value tail = b.constant(CodeBuilder::getVectorType(1, element), 0);
  for (int64_t lanes = 1; lanes < at.count; lanes *= 2) {
    auto loadPiece = [&]() -> Values {
      return {b.load(locatePiece(b, first, at.valid, lanes, element),
                     tail.getType())};
    };
    Value head = b.choose(hasPiece(b, at.valid, lanes), tail.getType(),
                          loadPiece, [&]() -> Values { return {tail}; })[0];
    tail = b.takeLanes({head, tail}, 0, 2 * lanes);
  }
  return tail;
}

static void storePieces(CodeBuilder &b, Value first, const Lanes &at,
                        Value rest) {
  for (int64_t lanes = at.count / 2; lanes > 0; lanes /= 2) {
    Value head = b.takeLanes(rest, 0, lanes),
          isWanted = hasPiece(b, at.valid, lanes);
    b.branch(isWanted, [&] {
      b.store(
          locatePiece(b, first, at.valid, lanes, getElementTypeOrSelf(head)),
          head);
    });
    rest = b.emit<arith::SelectOp>(isWanted, b.takeLanes(rest, lanes, lanes),
                                   head);
  }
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
  const Size &stride = strides[lanes.axis];
  if (stride == getElementSize(kind))
    return lanes.valid ? loadPieces(b, first, lanes, element)
                       : b.load(first, type);
  if (stride == 0)
    return b.splat(b.load(first, element), lanes.count);

  Values elements;
  for (int64_t lane = 0; lane < lanes.count; ++lane)
    elements.push_back(
        b.load(b.offset(first, lanes.getDistance(lane) * stride), element));
  return b.emit<vector::FromElementsOp>(type, elements);
}

void View::store(CodeBuilder &b, const Lanes &lanes, Value vector) const {
  if (bits != Bits::None)
    return storeBits(b, *this, lanes, vector);
  Value first = locate(b, lanes.start);
  const Size &stride = strides[lanes.axis];
  if (stride == getElementSize(kind))
    return lanes.valid ? storePieces(b, first, lanes, vector)
                       : b.store(first, vector);
  for (int64_t i = 0; i < lanes.count; ++i) {
    // The last lane that exists overwrites those that repeat it.
    int64_t lane = lanes.valid ? lanes.count - 1 - i : i;
    b.store(b.offset(first, lanes.getDistance(lane) * stride),
            b.emit<vector::ExtractOp>(vector, lane));
  }
}

View View::ofCoordinate(size_t axis, size_t rank) {
  View view = {nullptr, ElementKind::U8, Sizes(rank, 0)};
  view.strides[axis] = 1;
  return view;
}

View View::broadcast(ArrayRef<int64_t> from, size_t rank) const {
  View view = {pointer, kind, Sizes(rank - from.size(), 0)};
  for (auto [size, stride] : llvm::zip_equal(from, strides))
    view.strides.push_back(size == 1 ? 0 : stride);
  return view;
}
