//===- WarpRow.cpp - A row that neighbouring threads share ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "WarpRow.h"

#include "../Kernels/Math.h"

#include "qkit/Dialect/Transforms/KernelGroups.h"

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

Values WarpRow::loadPadded(const View &view, ArrayRef<Piece> pieces) const {
  Values loaded;
  for (const Piece &piece : pieces) {
    Value own = view.load(b, getLanes(piece));
    loaded.push_back(piece.exists
                         ? b.emit<arith::SelectOp>(piece.exists, own,
                                                   b.constant(own.getType(), 0))
                         : own);
  }
  Values groups;
  for (ArrayRef<Value> rest = loaded; !rest.empty();
       rest = rest.drop_front(share.lanes / pieceLanes))
    groups.push_back(
        b.takeLanes(rest.take_front(share.lanes / pieceLanes), 0, share.lanes));
  return groups;
}

void WarpRow::forEachPart(ArrayRef<Piece> pieces, ValueRange groups,
                          function_ref<void(const Lanes &, Value)> body) const {
  for (const Piece &piece : pieces) {
    int64_t lane = static_cast<int64_t>(piece.number) * pieceLanes;
    where(piece.exists, [&] {
      body(getLanes(piece), b.takeLanes(groups[lane / share.lanes],
                                        lane % share.lanes, pieceLanes));
    });
  }
}

/// The partner of an element is in its own piece, in another thread, or in the
/// thread's next piece.
Values WarpRow::transform(Values pieces, int64_t block) const {
  int64_t width = share.lanes * share.threads;
  Type f32 = b.getF32Type();
  for (Value &piece : pieces) {
    piece = emitButterflies(b, piece, std::min(block, pieceLanes));
    for (int64_t distance = 1; distance * pieceLanes < std::min(block, width);
         distance *= 2) {
      Value sign =
          b.emit<arith::SelectOp>((member / distance % 2).equals(0),
                                  b.constant(f32, 1), b.constant(f32, -1));
      piece = b.emit<math::FmaOp>(piece, b.splatLike(sign, piece),
                                  exchange(b, piece, distance));
    }
  }
  assert(block <= 2 * width &&
         "a block is in at most two of a thread's pieces");
  for (size_t i = 0; block > width && i < pieces.size(); i += 2) {
    Value sum = b.emit<arith::AddFOp>(pieces[i], pieces[i + 1]);
    pieces[i + 1] = b.emit<arith::SubFOp>(pieces[i], pieces[i + 1]);
    pieces[i] = sum;
  }
  return pieces;
}
