//===- WarpProduct.cpp - A warp's rows of a product of codes --------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "WarpProduct.h"

#include "qkit/Dialect/Transforms/KernelGroups.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;
using Piece = Row::Piece;

/// The depth of one `mma`, and the words that a thread has of a row of that.
static constexpr int64_t kStep = 32, kStepWords = 2;
/// The `mma`s across a block, and the sums that a thread has of each.
static constexpr int64_t kTiles = 4, kSums = 4;

/// The sums of a block are those of `lhs * rhs`, then of `lhs.zero_point * rhs`
/// and last of `lhs * rhs.zero_point`, which is alike in all columns.
static constexpr int64_t kColumnSums = kTiles * kSums,
                         kRowSums = 2 * kColumnSums;

WarpProduct::WarpProduct(KernelContext &context, const View &lhs,
                         const View &rhs)
    : b(context.b) {
  auto op = cast<BatchMatMulOp>(context.kernel.getAnchor());
  size_t rank = getShape(op).size();
  this->lhs = lhs.broadcast(getShape(op.getLhs()), rank);
  this->rhs = rhs.broadcast(getShape(op.getRhs()), rank);
  depth = getShape(op.getLhs()).back();
  columns = context.getLoopShape(op).back();
  QuantParams left = getQuantParams(op.getLhs()),
              right = getQuantParams(op.getRhs());
  lhsZeroPoint = context.addParameter(left.zeroPoint);
  rhsZeroPoint = context.addParameter(right.zeroPoint);
  float factor = getRatio(left.scale * right.scale, op);
  ratio = context.addParameter(factor);
  round.emplace(context, op,
                static_cast<double>(depth * UINT8_MAX * UINT8_MAX) * factor);
}

/// Joins vectors of codes into whole steps of words, padded with zeros.
static Values toWords(CodeBuilder &b, Values codes, int64_t count) {
  int64_t lanes = CodeBuilder::countLanes(codes.front());
  codes.resize(4 * count / lanes, b.constant(codes.front().getType(), 0));
  Values words;
  for (int64_t byte = 0; byte < 4 * count; byte += 4) {
    ArrayRef<Value> parts = ArrayRef(codes).slice(
        byte / lanes, llvm::divideCeilSigned(int64_t{4}, lanes));
    Value joined = b.takeLanes(parts, 0, std::max<int64_t>(lanes, 4));
    words.push_back(b.emit<vector::ExtractOp>(
        b.reinterpret(joined, b.getI32Type()), byte % lanes / 4));
  }
  return words;
}

static int64_t countWords(int64_t depth) {
  return llvm::divideCeilSigned(depth, kStep) * kStepWords;
}

static Value repeatByte(CodeBuilder &b, Value word, int64_t lanes) {
  return b.splat(b.emit<arith::TruncIOp>(b.getI8Type(), word), lanes);
}

/// Past the depth all codes are 0, so those of the right operand do not matter.
WarpProduct::Fragments
WarpProduct::getLhs(const Pair<Indices> &rows, Index lane, Index start,
                    int64_t count,
                    const std::optional<Pair<Values>> &held) const {
  WarpRow::Pieces pieces = alongDepth(rows[0], lane).cut(start, count, count);
  auto collect = [&](Row::Terms getCodes) {
    Values all;
    for (const Piece &piece : pieces) {
      Value codes = getCodes(piece), zeros = b.constant(codes.getType(), 0);
      all.push_back(piece.exists
                        ? b.emit<arith::SelectOp>(piece.exists, codes, zeros)
                        : codes);
    }
    return toWords(b, all, countWords(count));
  };
  Fragments fragments;
  for (size_t half : {0, 1})
    fragments.rows[half] = collect([&](const Piece &piece) {
      return held ? (*held)[half][piece.number]
                  : lhs.load(b, alongDepth(rows[half], lane).getLanes(piece));
    });
  fragments.zeroPoints = collect([&](const Piece &piece) {
    return repeatByte(b, lhsZeroPoint, piece.count);
  });
  return fragments;
}

/// Returns the words of this thread's column of each tile.
SmallVector<Values> WarpProduct::loadRhs(Indices matrix, Index lane,
                                         Index column, Index start,
                                         int64_t count) const {
  Index quad = lane / kShare.threads;
  size_t depthAxis = matrix.size() - 2;
  // Blocks start at whole multiples of their width.
  bool overhangs = !columns.divideExactly(kColumns);
  SmallVector<Values> tiles(kTiles);

  if (rhs.strides[depthAxis] == 1) {
    WarpRow::Pieces pieces = alongDepth(matrix, lane).cut(start, count, count);
    for (int64_t tile = 0; tile < kTiles; ++tile) {
      Index own = column + quad * kTiles + tile;
      matrix.back() = overhangs ? own.min(columns - 1) : own;
      for (const Piece &piece : pieces) {
        matrix[depthAxis] = piece.start;
        tiles[tile].push_back(rhs.load(b, {matrix, piece.count, depthAxis}));
      }
      tiles[tile] = toWords(b, tiles[tile], countWords(count));
    }
    return tiles;
  }

  WarpRow::Pieces pieces =
      WarpRow(matrix, columns, {kTiles, kColumns / kTiles}, quad)
          .cut(column, kColumns, overhangs ? 0 : kColumns);
  Index own = start + lane % kShare.threads * kShare.lanes;
  for (int64_t word = 0; word < countWords(count); ++word) {
    Values rows;
    for (int64_t i = 0; i < 4; ++i) {
      int64_t step = word / kStepWords * kStep;
      Index k = own + (step + word % kStepWords * 4 + i);
      matrix[depthAxis] = step + kStep > count ? k.min(depth - 1) : k;
      Values codes;
      for (const Piece &piece : pieces) {
        matrix.back() = piece.start;
        codes.push_back(rhs.load(b, Lanes::alongLastAxis(matrix, piece.count)));
      }
      rows.append(toWords(b, codes, 1));
    }
    for (auto [tile, codes] : llvm::zip_equal(tiles, transposeBytes(b, rows)))
      tile.push_back(codes);
  }
  return tiles;
}

Values WarpProduct::addSteps(const Fragments &left, ArrayRef<Values> right,
                             ValueRange sums) const {
  Values next(sums);
  auto getType = [](const View &view) {
    return view.kind == ElementKind::U8 ? NVVM::MMATypes::u8
                                        : NVVM::MMATypes::s8;
  };
  auto multiplyAdd = [&](int64_t place, ArrayRef<Value> upper,
                         ArrayRef<Value> lower, ArrayRef<Value> column) {
    MutableArrayRef<Value> own = MutableArrayRef(next).slice(place, kSums);
    llvm::copy(codegen::multiplyAdd(b, {upper[0], lower[0], upper[1], lower[1]},
                                    getType(lhs), column.take_front(kStepWords),
                                    getType(rhs), Values(own)),
               own.begin());
  };

  Values rhsZeroPoints =
      toWords(b, {repeatByte(b, rhsZeroPoint, 4 * kStepWords)}, kStepWords);
  for (size_t word = 0; word < left.zeroPoints.size(); word += kStepWords) {
    auto at = [&](ArrayRef<Value> words) { return words.drop_front(word); };
    for (int64_t tile = 0; tile < kTiles; ++tile) {
      multiplyAdd(tile * kSums, at(left.rows[0]), at(left.rows[1]),
                  at(right[tile]));
      multiplyAdd(kColumnSums + tile * kSums, at(left.zeroPoints),
                  at(left.zeroPoints), at(right[tile]));
    }
    multiplyAdd(kRowSums, at(left.rows[0]), at(left.rows[1]), rhsZeroPoints);
  }
  return next;
}

/// Returns a thread's results in one row of a block. The terms may wrap, as the
/// total fits.
Value WarpProduct::finishBlock(ValueRange sums, size_t half) const {
  Type i32 = b.getI32Type();
  Value zeroPoints =
      b.emit<arith::MulIOp>(b.emit<arith::MulIOp>(lhsZeroPoint, rhsZeroPoint),
                            b.constant(i32, static_cast<double>(depth)));
  Value ofRow = b.emit<arith::SubIOp>(zeroPoints, sums[kRowSums + 2 * half]);
  Values totals;
  for (int64_t column = 0; column < kShare.lanes; ++column) {
    size_t place = column % kTiles * kSums + 2 * half + column / kTiles;
    totals.push_back(b.emit<arith::AddIOp>(
        b.emit<arith::SubIOp>(sums[place], sums[kColumnSums + place]), ofRow));
  }
  VectorType type = CodeBuilder::getVectorType(kShare.lanes, i32);
  Value floats = b.emit<arith::SIToFPOp>(
      type.clone(b.getF32Type()), b.emit<vector::FromElementsOp>(type, totals));
  return (*round)(b.emit<arith::MulFOp>(floats, b.splatLike(ratio, floats)));
}

WarpProduct::Pair<Values>
WarpProduct::multiply(const Pair<Indices> &rows, Index lane, Index first,
                      ArrayRef<Piece> pieces,
                      std::optional<Pair<Values>> held) const {
  Index zero = b.index(0);
  std::optional<Fragments> whole;
  if (depth <= KernelGroups::kLongestProductRow)
    whole = getLhs(rows, lane, zero, depth, held);

  auto sumBlock = [&](Index column) {
    Values zeros(kRowSums + kSums, b.constant(b.getI32Type(), 0));
    auto addSpan = [&](Index start, int64_t count, ValueRange sofar) {
      Fragments left = whole ? *whole : getLhs(rows, lane, start, count, held);
      return addSteps(left, loadRhs(rows[0], lane, column, start, count),
                      sofar);
    };
    return whole ? addSpan(zero, depth, zeros)
                 : b.reduceVectors(depth, 4 * kStep, zeros, addSpan);
  };

  Pair<Values> results;
  Pair<Value> block;
  for (const Piece &piece : pieces) {
    int64_t offset = static_cast<int64_t>(piece.number) * piece.count;
    if (offset % kShare.lanes == 0) {
      // A block past the last is not stored.
      Index column = (first + offset * kShare.threads)
                         .min((columns - 1).floorDiv(kColumns) * kColumns);
      Values sums = sumBlock(column);
      block = {finishBlock(sums, 0), finishBlock(sums, 1)};
    }
    for (size_t half : {0, 1})
      results[half].push_back(
          b.takeLanes(block[half], offset % kShare.lanes, piece.count));
  }
  return results;
}
