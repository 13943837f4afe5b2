//===- WarpRow.cpp - A row that neighbouring threads share ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "WarpRow.h"

#include "qkit/Dialect/Transforms/KernelGroups.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

#include <numeric>

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

WarpRow::WarpRow(const Indices &first, const Size &length, Share share,
                 Index member)
    : Row(first, first.size() - 1, length), share(share), member(member),
      pieceLanes(length.getAlignment(share.lanes)) {}

WarpRow::Pieces WarpRow::cut(Index start, int64_t count,
                             int64_t certain) const {
  int64_t width = share.lanes * share.threads;
  Index own = start + member * share.lanes;
  Pieces pieces;
  for (int64_t block = 0; block < count; block += width) {
    for (int64_t offset = block; offset < std::min(block + share.lanes, count);
         offset += pieceLanes) {
      Piece piece = {own + offset, pieceLanes, pieces.size()};
      if (offset + width - share.lanes >= certain) {
        piece.exists = piece.start.isLess(length);
        piece.start = piece.start.min(length - pieceLanes);
      }
      pieces.push_back(piece);
    }
  }
  return pieces;
}

Values WarpRow::reducePieces(
    ValueRange initial,
    function_ref<void(const Piece &, MutableArrayRef<Value>)> body) const {
  auto emitSpan = [&](Index start, int64_t count, ValueRange sofar) {
    Values carried(sofar);
    for (const Piece &piece : cut(start, count, length.isStatic() ? count : 0))
      body(piece, carried);
    return carried;
  };
  // Enough loads in flight to hide most of their latency.
  constexpr int64_t kLoopSpan = 16 * kPartials;
  if (int64_t known = length.getStaticOrDynamic(); known != kDynamic)
    return known <= KernelGroups::kLongestRow
               ? emitSpan(b.index(0), known, initial)
               : b.reduceVectors(known, kLoopSpan, initial, emitSpan);
  // Such a row may be short.
  constexpr int64_t kShortSpan = 4 * kPartials;
  return b.reduce(0, length, kShortSpan, initial,
                  [&](Index start, ValueRange sofar) {
                    return emitSpan(start, kShortSpan, sofar);
                  });
}

void WarpRow::forEachPiece(function_ref<void(const Piece &)> body) const {
  reducePieces(
      {}, [&](const Piece &piece, MutableArrayRef<Value>) { body(piece); });
}

/// Returns the `vector` of the thread whose number differs by `distance` in one
/// bit.
static Value exchange(CodeBuilder &b, Value vector, int64_t distance) {
  Type i32 = b.getI32Type();
  Value words = b.reinterpret(vector, i32), wholeWarp = b.constant(i32, -1),
        bit = b.constant(i32, static_cast<double>(distance)),
        lastThread = b.constant(i32, WarpRow::kWarpThreads - 1);
  Values others;
  for (int64_t i = 0; i < CodeBuilder::countLanes(words); ++i)
    others.push_back(NVVM::ShflOp::create(
        b, i32, wholeWarp, b.emit<vector::ExtractOp>(words, i), bit, lastThread,
        NVVM::ShflKind::bfly, UnitAttr()));
  return b.reinterpret(b.emit<vector::FromElementsOp>(words.getType(), others),
                       getElementTypeOrSelf(vector));
}

Value WarpRow::fold(Type type, double identity, Order order, Terms getTerms,
                    Combine combine) const {
  Value identities =
      b.constant(CodeBuilder::getVectorType(pieceLanes, type), identity);
  Values parts = reducePieces(
      Values(share.lanes / pieceLanes, identities),
      [&](const Piece &piece, MutableArrayRef<Value> sofar) {
        Value terms = getTerms(piece);
        if (piece.exists)
          terms = b.emit<arith::SelectOp>(piece.exists, terms, identities);
        Value &part = sofar[piece.number % sofar.size()];
        part = combine(part, terms);
      });
  Value partials = b.takeLanes(parts, 0, share.lanes);
  if (order == Order::Any)
    partials = foldLanes(partials, combine);
  // Each operation commutes, so all members get the same bits.
  for (int64_t distance = share.threads / 2; distance > 0; distance /= 2)
    partials = combine(partials, exchange(b, partials, distance));
  return foldLanes(partials, combine);
}
