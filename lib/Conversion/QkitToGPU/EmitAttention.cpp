//===- EmitAttention.cpp - Attention on tensor cores ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "AttentionFragments.h"

#include <numeric>

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;
using enum arith::CmpFPredicate;
using enum NVVM::MMATypes;

/// The rows of a warp, the keys that it takes at a time, and a thread's share
/// of those.
static constexpr int64_t kRows = 16, kKeys = AttentionLayout::kGpuBlock,
                         kOwnKeys = kKeys / kQuadThreads;

/// So many products of bytes cannot leave 32 bits.
static constexpr int64_t kStretch = 1 << 16;

namespace {

/// A warp takes 16 *rows*, which are the queries of all heads that share their
/// keys, and up to 64 channels of their results. It goes through the keys three
/// times, and computes their scores anew each time:
///
///     find the largest score
///     find the largest step of the values that take part
///     make 16-bit weights, and multiply the values by each of their bytes
///
/// A thread has two rows, and 8 of each 32 keys.
class WarpQueries : AttentionFragments {
public:
  WarpQueries(GpuKernel &context, AttentionOp op);
  TaskCounter emit();

private:
  struct Query {
    Index head, token;
    Value exists;

    /// Its keys end there.
    Index end;
    Values codes;
    Value factor, largest;
  };

  Value fill(double value) const {
    return b.constant(CodeBuilder::getVectorType(kOwnKeys, b.getF32Type()),
                      value);
  }
  Values loadWords(Role role, Index key, Index span) const;
  Value loadSteps(Role role, Index key) const;
  Value loadBias(const View &bias, const Query &query, Index key,
                 bool isShared) const;
  Values multiplyKeys(Index key) const;
  Values computeScores(Index key) const;
  Floats getDistances(ValueRange scores, size_t row) const {
    return Floats{b, scores[row]} - b.splat(queries[row].largest, kOwnKeys);
  }

  Value foldQuad(Value one, Combine combine) const;
  Values foldKeys(Value identity, Combine combine,
                  function_ref<Values(Index)> getTerms) const;
  Values findLargestSteps() const;
  Values addKeys(Index key, ValueRange factors, ValueRange sofar) const;
  Values addStretch(Index first, ValueRange factors, ValueRange totals) const;
  void finish(size_t row, Value most, Value mass, ValueRange totals) const;
  void emitTile(Index firstRow, Index firstHead);

  Epilogue epilogue;
  Value scale;
  SmallVector<View, 2> biases;

  /// The heads of queries that share their keys and values, and a warp's spans
  /// of channels.
  int64_t family, spans;

  /// What is known of the tile.
  Index sample, keyHead, valueHead, firstSpan, lane, member, end;
  SmallVector<Query, 2> queries;
};

} // namespace

WarpQueries::WarpQueries(GpuKernel &context, AttentionOp op)
    : AttentionFragments(context, op), epilogue(context),
      scale(context.addParameter(op.getScale().convertToFloat())),
      family(op.countHeads(Role::Queries) /
             std::lcm(op.countHeads(Role::Keys), op.countHeads(Role::Values))),
      spans(std::gcd(llvm::divideCeilSigned(getShape(op).back(), kSpan), 2)) {
  for (Value bias : op.getBiases())
    biases.push_back(context.getView(bias).broadcast(getShape(bias), 4));
}

/// Returns four words for each 16 of the keys.
Values WarpQueries::loadWords(Role role, Index key, Index span) const {
  Index head = role == Role::Keys ? keyHead : valueHead;
  Values words;
  for (int64_t half = 0; half < kKeys; half += kBlock) {
    Value four = b.load(locateWords(role, sample, head, key + half, span, lane),
                        CodeBuilder::getVectorType(4, b.getI32Type()));
    for (int64_t i = 0; i < 4; ++i)
      words.push_back(b.emit<vector::ExtractOp>(four, i));
  }
  return words;
}

Value WarpQueries::loadSteps(Role role, Index key) const {
  Index head = role == Role::Keys ? keyHead : valueHead;
  Values halves;
  for (int64_t half = 0; half < kKeys; half += kBlock)
    halves.push_back(
        b.load(locateStep(role, sample, head, key + member * 4 + half),
               CodeBuilder::getVectorType(4, b.getF32Type())));
  return b.takeLanes(halves, 0, kOwnKeys);
}

/// A bias may be a caller's buffer, so nothing is read past its end.
Value WarpQueries::loadBias(const View &bias, const Query &query, Index key,
                            bool isShared) const {
  Size length = getHeadsSizes(Role::Keys)[1];
  Indices at = {sample, query.head, query.token, key};
  if (!isShared) {
    WarpRow row(at, length, {4, kQuadThreads}, member);
    Values pieces;
    for (const Row::Piece &piece : row.cut(key, kKeys, 0))
      pieces.push_back(bias.load(b, row.getLanes(piece)));
    return b.takeLanes(pieces, 0, kOwnKeys);
  }

  // All rows have the same, so each lane loads one.
  at.back() = (key + lane).min(b.index(length - 1).narrow());
  Value own = b.load(bias.locate(b, at), b.getF32Type());
  Values terms;
  for (int64_t i = 0; i < kOwnKeys; ++i)
    terms.push_back(readLane(own, member * 4 + (i / 4 * kBlock + i % 4)));
  return toVector(b, terms);
}

/// Returns the sums of each row.
Values WarpQueries::multiplyKeys(Index key) const {
  const Values &upper = queries[0].codes, &lower = queries[1].codes;
  SmallVector<Values> tiles(kKeys / 8,
                            Values(4, b.constant(b.getI32Type(), 0)));
  for (int64_t i = 0; i < std::ssize(upper); i += 2) {
    Values words = loadWords(Role::Keys, key, b.index(i / 2));
    for (auto [tile, sums] : llvm::enumerate(tiles))
      sums = multiplyAdd(b, {upper[i], lower[i], upper[i + 1], lower[i + 1]},
                         s8, ArrayRef(words).slice(2 * tile, 2), s8, sums);
  }
  return llvm::map_to_vector(llvm::seq(2), [&](size_t row) {
    Values own;
    for (ArrayRef<Value> sums : tiles)
      llvm::append_range(own, sums.slice(2 * row, 2));
    return toVector(b, own);
  });
}

/// The keys past a query's end get `-inf`.
Values WarpQueries::computeScores(Index key) const {
  Values scores = multiplyKeys(key);
  Value steps = loadSteps(Role::Keys, key);
  for (auto [score, query] : llvm::zip_equal(scores, queries))
    score = (Floats{b, b.emit<arith::SIToFPOp>(steps.getType(), score)} *
             steps * b.splat(query.factor, kOwnKeys))
                .value;
  for (const View &bias : biases) {
    bool isShared =
        bias.strides[2] == 0 && (family == 1 || bias.strides[1] == 0);
    Value terms;
    for (auto [score, query] : llvm::zip_equal(scores, queries)) {
      if (!terms || !isShared)
        terms = loadBias(bias, query, key, isShared);
      score = b.emit<arith::AddFOp>(score, terms);
    }
  }

  auto mask = [&] {
    Value places = arith::ConstantOp::create(
        b, b.getI32VectorAttr({0, 1, 2, 3, 16, 17, 18, 19}));
    Values masked;
    for (auto [score, query] : llvm::zip_equal(scores, queries))
      masked.push_back(
          b.selectIf(arith::CmpIPredicate::slt, places,
                     b.splat((query.end - key - member * 4).value, kOwnKeys),
                     score, fill(-INFINITY)));
    return masked;
  };
  return b.choose((queries[0].end.min(queries[1].end) - kKeys).isLess(key),
                  ValueRange(scores).getTypes(), mask, [&] { return scores; });
}

/// Combines vectors of one lane across a quad, and returns a scalar.
Value WarpQueries::foldQuad(Value one, Combine combine) const {
  for (int64_t distance = 1; distance < kQuadThreads; distance *= 2)
    one = combine(one, exchange(b, one, distance));
  return b.emit<vector::ExtractOp>(one, 0);
}

/// Returns a scalar for each row.
Values WarpQueries::foldKeys(Value identity, Combine combine,
                             function_ref<Values(Index)> getTerms) const {
  Values parts =
      b.reduce(0, end, kKeys, Values(2, b.splat(identity, 1)),
               [&](Index key, ValueRange sofar) {
                 Values terms = getTerms(key);
                 for (auto [own, before] : llvm::zip_equal(terms, sofar))
                   own = combine(before, narrow(b, own, 1, combine));
                 return terms;
               });
  return llvm::map_to_vector(parts,
                             [&](Value one) { return foldQuad(one, combine); });
}

Values WarpQueries::findLargestSteps() const {
  // As unsigned bits, steps are in order, with NaN above them all.
  Values most =
      foldKeys(b.constant(b.getI32Type(), std::bit_cast<int32_t>(0x1p-70F)),
               combineBy<arith::MaxUIOp>(b), [&](Index key) {
                 Values scores = computeScores(key);
                 Value steps = loadSteps(Role::Values, key);
                 return llvm::map_to_vector(llvm::seq(2), [&](size_t row) {
                   return b.reinterpret(getDistances(scores, row)
                                            .choose(OLT, kFaintest, 0.F, steps)
                                            .value,
                                        b.getI32Type());
                 });
               });

  // Some distance is NaN if the largest score is not finite.
  for (auto [step, query] : llvm::zip_equal(most, queries))
    step = Floats{b, query.largest}
               .fma(0.F, b.emit<arith::BitcastOp>(b.getF32Type(), step))
               .value;
  return most;
}

/// `sofar` has the mass of each row, and then for each tile of channels the
/// sums of the weights' lower bytes and those of their upper.
Values WarpQueries::addKeys(Index key, ValueRange factors,
                            ValueRange sofar) const {
  Values next(sofar), scores = computeScores(key);
  Floats steps = {b, loadSteps(Role::Values, key)};
  std::array<Values, 2> bytes = {Values(4), Values(4)};
  for (size_t row : {0, 1}) {
    Floats d = getDistances(scores, row), powers = raiseRoughly(d);
    auto getBits = [&](Floats rounded) {
      return b.reinterpret(d.choose(OLT, kFaintest, 0.F, rounded).value,
                           b.getI32Type());
    };

    // The bits of a subnormal float count its multiples of 2^-149.
    Value mass =
        narrow(b, getBits(powers * 0x1p-129F), 1, combineBy<arith::AddIOp>(b));
    next[row] = b.emit<arith::AddIOp>(
        next[row], b.convertIntegers(mass, 64, /*isSigned=*/false));
    Value weights = getBits(
        powers.fma(steps * b.splat(factors[row], kOwnKeys), kRoundingBias));
    for (int64_t half : {0, 1}) {
      auto interleave = [&](int64_t i) {
        Value first = b.emit<vector::ExtractOp>(weights, 4 * half + i);
        return pickBytes(b, first,
                         b.emit<vector::ExtractOp>(weights, 4 * half + i + 1),
                         0x5140);
      };
      Value left = interleave(0), right = interleave(2);
      bytes[0][2 * half + row] = pickBytes(b, left, right, 0x5410);
      bytes[1][2 * half + row] = pickBytes(b, left, right, 0x7632);
    }
  }

  Value *sums = &next[2];
  for (int64_t span = 0; span < spans; ++span) {
    Values words = loadWords(Role::Values, key, firstSpan + span);
    for (int64_t tile = 0; tile < 4; ++tile)
      for (const Values &weights : bytes)
        sums = llvm::copy(multiplyAdd(b, weights, u8,
                                      {words[tile], words[4 + tile]}, s8,
                                      ArrayRef(sums, 4)),
                          sums);
  }
  return next;
}

/// `totals` has the masses, and then four `i64` for each tile of channels.
Values WarpQueries::addStretch(Index first, ValueRange factors,
                               ValueRange totals) const {
  Values sums = totals.take_front(2);
  sums.append(2 * (totals.size() - 2), b.constant(b.getI32Type(), 0));
  sums = b.reduce(first, (first + kStretch).min(end), kKeys, sums,
                  [&](Index key, ValueRange sofar) {
                    return addKeys(key, factors, sofar);
                  });
  Values next = {sums[0], sums[1]};
  for (auto [i, total] : llvm::enumerate(totals.drop_front(2))) {
    const Value *own = &sums[2 + i / 4 * 8 + i % 4];
    next.push_back(
        (b.index(own[4]).widen() * 256 + b.index(own[0]).widen() + total)
            .value);
  }
  return next;
}

void WarpQueries::finish(size_t row, Value most, Value mass,
                         ValueRange totals) const {
  auto toFloat = [&](Value integer) {
    return Floats{b, b.emit<arith::SIToFPOp>(b.getF32Type(), integer)};
  };
  Floats whole =
      toFloat(foldQuad(mass, combineBy<arith::AddIOp>(b))) * 0x1p-20F;
  Floats dividend = Floats{b, most} * (1 / 32767.F);
  Floats factor = dividend / whole.choose(OLT, 1.F, 1.F, whole);

  Values groups;
  for (int64_t group = 0; group < 2 * spans; ++group) {
    Values four;
    for (int64_t tile = 0; tile < 4; ++tile)
      four.push_back(
          (toFloat(totals[16 * (group / 2) + 4 * tile + 2 * row + group % 2]) *
           factor)
              .value);
    groups.push_back(toVector(b, four));
  }

  const Query &query = queries[row];
  int64_t width = getShape(op).back(), count = spans * kSpan;
  WarpRow result({sample, query.token, query.head, b.index(0)}, width,
                 {4, kQuadThreads}, member);
  result.where(query.exists, [&] {
    result.forEachPart(
        result.cut(firstSpan * kSpan, count, (width - 1) % count + 1), groups,
        [&](const Lanes &lanes, Value values) {
          epilogue.emit(lanes, values);
        });
  });
}

void WarpQueries::emitTile(Index firstRow, Index firstHead) {
  auto findHead = [&](Role role) {
    return firstHead / (op.countHeads(Role::Queries) / op.countHeads(role));
  };
  keyHead = findHead(Role::Keys);
  valueHead = findHead(Role::Values);

  // Rows past the last repeat it.
  Size rows = context.getLoopShape(op)[1] * family;
  for (int64_t half = 0; half < kRows; half += kRows / 2) {
    Index row = firstRow + lane / kQuadThreads + half, own = row.min(rows - 1);
    Index head = firstHead + own % family, token = own / family;
    RoundedHead rounded(getHeads(Role::Queries), {sample, token, head},
                        op.getHeadsShape(Role::Queries).back(), kQuadThreads, 1,
                        member);
    queries.push_back({head, token, row.isLess(rows),
                       countKeys(sample, head, token).narrow(), rounded.words,
                       b.emit<arith::MulFOp>(rounded.step, scale)});
  }
  end = queries[0].end.max(queries[1].end);
  if (lengths)
    end = b.index(NVVM::ReduxOp::create(b, b.getI32Type(), end.value,
                                        NVVM::ReduxKind::MAX,
                                        b.constant(b.getI32Type(), -1)));

  Values largest =
      foldKeys(b.constant(b.getF32Type(), std::numeric_limits<float>::lowest()),
               combineBy<arith::MaximumFOp>(b),
               [&](Index key) { return computeScores(key); });
  for (auto [query, score] : llvm::zip_equal(queries, largest))
    query.largest = score;
  Values most = findLargestSteps();
  Values factors = llvm::map_to_vector(most, [&](Value step) {
    return b.emit<arith::DivFOp>(b.constant(b.getF32Type(), 32767), step);
  });

  Value zero = b.index(0).value;
  Values totals(2, b.splat(zero, 1));
  totals.append(16 * spans, zero);
  totals = getHeadsSizes(Role::Keys)[1].isAtMost(kStretch)
               ? addStretch(b.index(0), factors, totals)
               : b.reduce(0, end, kStretch, totals,
                          [&](Index first, ValueRange sofar) {
                            return addStretch(first, factors, sofar);
                          });
  for (size_t row : {0, 1})
    finish(row, most[row], totals[row], ArrayRef(totals).drop_front(2));
}

TaskCounter WarpQueries::emit() {
  Sizes shape = context.getLoopShape(op);
  Sizes grid = {shape[0], (shape[1] * family).ceilDiv(kRows),
                shape[2].floorDiv(family), shape[3].ceilDiv(spans * kSpan),
                kWarpThreads};
  TaskCounter countTasks = GpuKernel::giveEachAThread(grid);
  context.forEachInShare(countTasks, b.indices(grid), [&](const Indices &at) {
    sample = at[0];
    firstSpan = at[3] * spans;
    lane = at[4].narrow();
    member = lane % kQuadThreads;
    emitTile(at[1] * kRows, at[2] * family);
  });
  return countTasks;
}

TaskCounter codegen::emitWarpQueries(GpuKernel &context, AttentionOp op) {
  // Warps share nothing, and there are often fewer than multiprocessors.
  context.function.blockThreads = kWarpThreads;
  return WarpQueries(context, op).emit();
}
