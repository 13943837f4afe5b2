//===- AttentionTile.cpp - The second phase of attention ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Attention.h"

#include "Codes.h"
#include "Epilogue.h"
#include "Floats.h"

#include <numeric>

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;
using enum arith::CmpFPredicate;

/// So many products of 15 and 8 bits cannot leave 32. Their sums then move to
/// doubles, which hold them exactly.
static constexpr int64_t kStretch = 512;

/// The scores of so many keys stay in the thread's memory.
static constexpr int64_t kKeptKeys = 4096;

namespace {
/// Emits, for each tile of queries that share their keys:
///
///     round the queries
///     for each block of keys
///       compute the scores, keep them, and note the largest
///     find the largest step of the values that take part
///     for each stretch of keys
///       for each block, make 16-bit weights of the scores, and sum their
///       powers multiply the weights by the values
///     divide, and take the results through the epilogue
///
/// Scores past those that the thread's memory holds are computed again. A
/// tile's *rows* are tokens of one head, or if it reads a cache, heads of one
/// token.
class QueryTile : AttentionPhase {
public:
  QueryTile(KernelContext &context, AttentionOp op, bool readsCache);

  /// Returns the number of tiles along the batch, the heads and the tokens.
  Sizes getGrid() const;
  TaskCounter splitTiles() const;
  void emit(const TaskCounter &countTasks);

private:
  /// Emits `body` for each row, or only once if they `share` the outcome.
  Values forEachRow(bool share, function_ref<Value(int64_t)> body) const;
  bool isShared(const View &scores) const {
    return scores.strides[readsCache ? 1 : 2] == 0;
  }
  Value getLane(Value vector, int64_t lane, int64_t lanes = kBlock) {
    return b.splat(b.emit<vector::ExtractOp>(vector, lane), lanes);
  }
  Value locateScores(Index key, int64_t row) {
    return b.offset(memory, key.min(kKeptKeys) * (4 * rows) +
                                (scoresOffset + 4 * kBlock * row));
  }
  Value locateTotals(Index row, Index channel) {
    return b.offset(memory, (row * valueWidth + channel) * 8 + totalsOffset);
  }
  Value toDoubles(Value integers) {
    return b.emit<arith::SIToFPOp>(
        cast<VectorType>(integers.getType()).clone(b.getF64Type()), integers);
  }

  void roundQueries();
  Value loadBias(const View &bias, int64_t row, Index key, Value mask);
  Values computeScores(Index key, bool masks);
  void findLargestScores();
  Values loadDistances(Index key);
  Value findLargestSteps();
  Values weighBlock(Index key, ValueRange factors, ValueRange masses);
  Value weighStretch(Index first, Index end, ValueRange factors);
  void addValues(Index first, Index end);
  void emitTile(Index head, Index query, Index count);

  bool readsCache;
  Epilogue epilogue;
  Value scale;
  SmallVector<View, 2> biases;

  /// `family` is the heads of queries that share their keys and values.
  int64_t lanes, rows, family;
  bool sharesLengths;

  /// The thread's memory has the queries' codes, and then these.
  Value memory;
  int64_t totalsOffset, weightsOffset, weightsStride, scoresOffset;

  /// What is known of the tile. Rows past the last repeat that.
  std::unique_ptr<KeyReader> reader;
  Index sample, leastEnd, mostEnd;
  Indices heads, queries;
  Values ends, queryFactors, firstSums, largest;
};
} // namespace

static int64_t alignToLine(int64_t bytes) {
  return static_cast<int64_t>(llvm::alignTo(bytes, kBufferAlignment));
}

QueryTile::QueryTile(KernelContext &context, AttentionOp op, bool readsCache)
    : AttentionPhase(context, op), readsCache(readsCache), epilogue(context),
      scale(context.addParameter(op.getScale().convertToFloat())),
      lanes(context.target.lanes),
      family(op.countHeads(Role::Queries) /
             std::lcm(op.countHeads(Role::Keys), op.countHeads(Role::Values))),
      sharesLengths(!lengths || isShared(*lengths)) {
  for (Value bias : op.getBiases())
    biases.push_back(context.getView(bias).broadcast(getShape(bias), 4));

  // A tile's sums take half of the registers.
  rows = context.target.registers * lanes / 2 / std::max(kBlock, 2 * lanes);
  if (readsCache)
    rows = splitEvenly(family, rows);
  else if (int64_t height = getShape(op)[1]; height != kDynamic)
    rows = std::min<int64_t>(rows,
                             llvm::PowerOf2Ceil(std::max<int64_t>(height, 1)));

  totalsOffset = alignToLine(4 * rows * (keyWords + 1));
  weightsOffset = totalsOffset + 8 * rows * valueWidth;

  // An odd number of lines spreads the rows over the cache's sets.
  weightsStride = 2 * kStretch + alignToLine(1);
  scoresOffset = weightsOffset + rows * weightsStride;
  memory =
      context.getThreadMemory(scoresOffset + 4 * rows * (kKeptKeys + kBlock));
}

Values QueryTile::forEachRow(bool share,
                             function_ref<Value(int64_t)> body) const {
  return share ? Values(rows, body(0))
               : llvm::map_to_vector(llvm::seq(rows), body);
}

void QueryTile::roundQueries() {
  Values floats = forEachRow(false, [&](int64_t row) {
    return loadHead(Role::Queries, sample, queries[row], heads[row]);
  });
  RowScales scales = RowScales::find(context, floats);
  Value factors =
      (Floats{b, scales.steps} * b.splatLike(scale, scales.steps)).value;
  queryFactors =
      forEachRow(false, [&](int64_t row) { return getLane(factors, row); });

  auto add = combineBy<arith::AddIOp>(b);
  Values sums = forEachRow(false, [&](int64_t row) {
    Value codes = roundRow(b, floats[row],
                           b.emit<vector::ExtractOp>(scales.factors, row));
    b.store(b.offset(memory, 4 * keyWords * row),
            b.convertIntegers(b.takeLanes(codes, 0, keyWords * layout.depth),
                              32 / layout.depth, /*isSigned=*/true));
    return narrow(b, codes, lanes, add);
  });

  // These cancel the keys' offset. The high bits of a rounded float are a
  // multiple of 2^22, so they wrap away in a sum of whole blocks, times 128.
  Value all = foldEach(b, sums, add);
  all = b.emit<arith::MulIOp>(all, b.constant(all.getType(), -keyOffset));
  firstSums =
      forEachRow(false, [&](int64_t row) { return getLane(all, row, lanes); });
}

/// A bias may be a caller's buffer, so nothing is read past its end.
Value QueryTile::loadBias(const View &bias, int64_t row, Index key,
                          Value mask) {
  Lanes at =
      Lanes::alongLastAxis({sample, heads[row], queries[row], key}, kBlock);
  if (!mask || bias.strides.back() == 0)
    return bias.load(b, at);
  Type type = CodeBuilder::getVectorType(kBlock, b.getF32Type());
  return LLVM::MaskedLoadOp::create(b, type, bias.locate(b, at.start), mask,
                                    b.constant(type, 0), /*alignment=*/4);
}

/// With `masks`, the keys past a query's end get `-inf`.
Values QueryTile::computeScores(Index key, bool masks) {
  Values sums = reader->multiplyKeys(key, !masks, memory, firstSums);
  Value steps = reader->loadSteps(Role::Keys, key);
  Values scores = forEachRow(false, [&](int64_t row) {
    Floats floats = {b, b.emit<arith::SIToFPOp>(steps.getType(), sums[row])};
    return (floats * steps * queryFactors[row]).value;
  });

  Values visible = forEachRow(sharesLengths, [&](int64_t row) {
    return masks ? b.maskLanes(kBlock, (b.index(ends[row]) - key).value)
                 : Value();
  });
  for (const View &bias : biases) {
    Values terms =
        forEachRow(sharesLengths && isShared(bias), [&](int64_t row) {
          return loadBias(bias, row, key, visible[row]);
        });
    for (auto [score, term] : llvm::zip_equal(scores, terms))
      score = b.emit<arith::AddFOp>(score, term);
  }
  if (masks)
    for (auto [score, mask] : llvm::zip_equal(scores, visible))
      score = b.emit<arith::SelectOp>(mask, score,
                                      b.constant(score.getType(), -INFINITY));
  return scores;
}

void QueryTile::findLargestScores() {
  // A NaN need not win, since it reaches the results through the steps.
  auto larger = [&](Value lhs, Value rhs) {
    return b.selectIf(OGT, rhs, lhs, rhs, lhs);
  };
  Values tops(rows,
              b.constant(CodeBuilder::getVectorType(lanes, b.getF32Type()),
                         std::numeric_limits<float>::lowest()));
  auto visit = [&](Index begin, Index end, bool masks) {
    tops = b.reduce(begin, end, kBlock, tops, [&](Index key, ValueRange sofar) {
      Values scores = computeScores(key, masks);
      return forEachRow(false, [&](int64_t row) {
        b.store(locateScores(key, row), scores[row]);
        return larger(sofar[row], narrow(b, scores[row], lanes, larger));
      });
    });
  };

  Index whole = leastEnd / kBlock * kBlock;
  visit(b.index(0), whole, /*masks=*/false);
  visit(whole, mostEnd, /*masks=*/true);
  Value all = foldEach(b, tops, larger);
  largest = forEachRow(false, [&](int64_t row) { return getLane(all, row); });
}

/// Returns the `d` of `qkit.attention`, for a block of keys.
Values QueryTile::loadDistances(Index key) {
  auto locate = [&](int64_t row) { return locateScores(key, row); };

  // Those past the kept ones all go through the place after them.
  if (!getHeadsSizes(Role::Keys)[1].isAtMost(kKeptKeys))
    b.branch(b.index(kKeptKeys - 1).isLess(key), [&] {
      Values own = computeScores(key, /*masks=*/true);
      for (int64_t row : llvm::seq(rows))
        b.store(locate(row), own[row]);
    });
  Values scores = forEachRow(false, [&](int64_t row) {
    return b.load(locate(row), largest.front().getType());
  });
  return forEachRow(false, [&](int64_t row) {
    return b.emit<arith::SubFOp>(scores[row], largest[row]);
  });
}

Value QueryTile::findLargestSteps() {
  // As unsigned bits, steps are in order, with NaN above them all.
  auto larger = combineBy<arith::MaxUIOp>(b);
  Value least = b.constant(CodeBuilder::getVectorType(lanes, b.getI32Type()),
                           std::bit_cast<int32_t>(0x1p-70F));
  Values most = b.reduce(
      0, mostEnd, kBlock, Values(rows, least),
      [&](Index key, ValueRange sofar) {
        Values distances = loadDistances(key);
        Value steps = reader->loadSteps(Role::Values, key);
        return forEachRow(false, [&](int64_t row) {
          Floats d = {b, distances[row]};
          Floats own = d.choose(OLT, kFaintest, 0.F, d.fma(0.F, steps));
          return larger(sofar[row],
                        narrow(b, b.reinterpret(own.value, b.getI32Type()),
                               lanes, larger));
        });
      });
  return b.reinterpret(foldEach(b, most, larger), b.getF32Type());
}

/// Stores the weights of a block of keys, and returns the new `masses`. Each of
/// their terms has the bits of the rounding bias too.
Values QueryTile::weighBlock(Index key, ValueRange factors, ValueRange masses) {
  Values distances = loadDistances(key);
  Floats steps = {b, reader->loadSteps(Role::Values, key)};
  Value weights = b.offset(memory, key % kStretch * 2 + weightsOffset);
  return forEachRow(false, [&](int64_t row) {
    Floats d = {b, distances[row]},
           powers = d.choose(OLT, kFaintest, 0.F, raiseRoughly(d));
    auto round = [&](Floats::Operand factor) {
      return b.reinterpret(powers.fma(factor, kRoundingBias).value,
                           b.getI32Type());
    };

    // The step of a key that takes no part may be anything.
    Value own = round(d.choose(OLT, kFaintest, 0.F, steps * factors[row]));
    b.store(b.offset(weights, row * weightsStride),
            b.convertIntegers(own, 16, /*isSigned=*/true));
    auto add = combineBy<arith::AddIOp>(b);
    return add(masses[row], narrow(b, round(0x1p20F), lanes, add));
  });
}

/// Returns the mass of a stretch of keys, with a lane for each row.
Value QueryTile::weighStretch(Index first, Index end, ValueRange factors) {
  Type type = CodeBuilder::getVectorType(lanes, b.getI32Type());
  Values masses =
      b.reduce(first, end, kBlock, Values(rows, b.constant(type, 0)),
               [&](Index key, ValueRange sofar) {
                 return weighBlock(key, factors, sofar);
               });
  Value all = foldEach(b, masses, combineBy<arith::AddIOp>(b));
  Index excess = (end - first).widen().divideUp(kBlock) *
                 (kBlock * std::bit_cast<int32_t>(kRoundingBias));
  return toDoubles(b.emit<arith::SubIOp>(
      all,
      b.splatLike(b.emit<arith::TruncIOp>(b.getI32Type(), excess.value), all)));
}

/// Adds the weighed values of a stretch of keys to the totals.
void QueryTile::addValues(Index first, Index end) {
  Type type = CodeBuilder::getVectorType(lanes, b.getI32Type());
  int64_t width = readsCache && rows <= 2 ? 4 * lanes : 2 * lanes;
  b.forEachVector(
      valueWidth, std::max(kBlock, width), [&](Index channel, int64_t count) {
        int64_t vectors = count / lanes;
        Values sums(rows * vectors, b.constant(type, 0));
        auto add = [&](Index begin, Index stop, int64_t keys) {
          sums = b.reduce(begin, stop, keys, sums,
                          [&](Index key, ValueRange sofar) {
                            Values next(sofar);
                            for (int64_t i = 0; i < keys; i += 2)
                              next = reader->addProducts(
                                  next,
                                  reader->loadValues(first + key + i, keys > 2,
                                                     channel, vectors),
                                  b.offset(b.offset(memory, key * 2),
                                           weightsOffset + 2 * i),
                                  weightsStride);
                            return next;
                          });
        };
        constexpr int64_t kUnrolled = 4;
        Index whole = (end - first) / kUnrolled * kUnrolled;
        add(b.index(0), whole, kUnrolled);
        add(whole, end - first, 2);
        for (auto [number, sum] : llvm::enumerate(sums)) {
          auto [row, vector] = std::div(static_cast<int64_t>(number), vectors);
          Value total = locateTotals(b.index(row), channel + vector * lanes),
                more = toDoubles(sum);
          b.store(total,
                  b.emit<arith::AddFOp>(b.load(total, more.getType()), more));
        }
      });
}

void QueryTile::emitTile(Index head, Index query, Index count) {
  auto locateRow = [&](Index row) {
    return readsCache ? std::pair(head + row, query)
                      : std::pair(head, query + row);
  };
  for (int64_t row : llvm::seq(rows))
    std::tie(heads.emplace_back(), queries.emplace_back()) =
        locateRow((count - 1).min(row));
  auto findHead = [&](Role role) {
    return head / (op.countHeads(Role::Queries) / op.countHeads(role));
  };
  reader = KeyReader::create(*this, readsCache, sample, findHead(Role::Keys),
                             findHead(Role::Values));
  ends = forEachRow(sharesLengths, [&](int64_t row) {
    return countKeys(sample, heads[row], queries[row]).value;
  });
  leastEnd = mostEnd = b.index(ends.front());
  for (Value end : ends) {
    leastEnd = leastEnd.min(end);
    mostEnd = mostEnd.max(end);
  }

  roundQueries();
  findLargestScores();
  Floats most = {b, findLargestSteps()};
  Value quotients = b.emit<arith::DivFOp>(most.get(32767.F), most.value);
  Values factors =
      forEachRow(false, [&](int64_t row) { return getLane(quotients, row); });

  Value zero = b.constant(b.getF64Type(), 0), zeros = b.splat(zero, lanes);
  b.loop(0, rows * valueWidth, lanes,
         [&](Index i) { b.store(locateTotals(b.index(0), i), zeros); });
  Value masses = b.reduce(0, mostEnd, kStretch, b.splatLike(zero, most.value),
                          [&](Index begin, ValueRange before) -> Values {
                            Index end = (begin + kStretch).min(mostEnd);
                            Value more = weighStretch(begin, end, factors);
                            addValues(begin, end);
                            return {b.emit<arith::AddFOp>(before[0], more)};
                          })[0];

  // The queries' codes are no longer needed.
  Floats mass = Floats{b, b.convertFloats(masses, ElementKind::F32)} * 0x1p-20F;
  Floats dividend = most * (1 / 32767.F);
  b.store(memory, (dividend / mass.choose(OLT, 1.F, 1.F, mass)).value);
  b.loop(0, count, 1, [&](Index row) {
    Value factor = b.load(b.offset(memory, row * 4), b.getF32Type());
    auto [ownHead, ownQuery] = locateRow(row);
    b.forEachVector(
        getShape(op).back(), 4 * lanes, [&](Index channel, int64_t width) {
          Value total =
              b.load(locateTotals(row, channel),
                     CodeBuilder::getVectorType(width, b.getF64Type()));
          epilogue.emit(
              Lanes::alongLastAxis({sample, ownQuery, ownHead, channel}, width),
              b.emit<arith::MulFOp>(b.convertFloats(total, ElementKind::F32),
                                    b.splat(factor, width)));
        });
  });
}

Sizes QueryTile::getGrid() const {
  Sizes shape = context.getLoopShape(op);
  if (!readsCache)
    return {shape[0], shape[2], shape[1].ceilDiv(rows)};
  return {shape[0],
          shape[2].floorDiv(family) * llvm::divideCeilSigned(family, rows),
          shape[1]};
}

TaskCounter QueryTile::splitTiles() const {
  // Even with no key, there are results to write.
  Size tiles = multiply(getGrid()), keys = getHeadsSizes(Role::Keys)[1].max(1);
  return [tiles, countAll = context.splitWork(
                     {tiles, keys}, /*cost=*/rows * 16)](const Frame &frame) {
    Index all = frame.batch.builder->index(tiles);
    return countAll(frame).min(all);
  };
}

void QueryTile::emit(const TaskCounter &countTasks) {
  Size tokens = context.getLoopShape(op)[1];
  context.forEachInShare(
      countTasks, b.indices(getGrid()), [&](const Indices &point) {
        sample = point[0];
        Index end = context.countUsedRows(sample, b.index(tokens));
        Index query = readsCache ? point[2] : point[2] * rows;
        b.branch(query.isLess(end), [&] {
          if (!readsCache)
            return emitTile(point[1], query, (end - query).min(rows));
          int64_t tiles = llvm::divideCeilSigned(family, rows);
          Index first = point[1] % tiles * rows;
          emitTile(point[1] / tiles * family + first, query,
                   (b.index(family) - first).min(rows));
        });
      });
}

TaskCounter codegen::emitQueries(KernelContext &context, AttentionOp op) {
  QueryTile many(context, op, /*readsCache=*/false);
  TaskCounter countMany = many.splitTiles();
  int64_t limit = AttentionPhase(context, op).fewQueries;
  if (limit == 0) {
    many.emit(countMany);
    return countMany;
  }

  QueryTile few(context, op, /*readsCache=*/true);
  TaskCounter countFew = few.splitTiles();
  Size queries = context.getLoopShape(op)[1];
  context.b.branch(
      context.b.index(queries).isLess(limit), [&] { few.emit(countFew); },
      [&] { many.emit(countMany); });
  return [=](const Frame &frame) {
    CodeBuilder &entry = *frame.batch.builder;
    Index ofFew = countFew(frame);
    return entry.select(entry.index(queries).isLess(limit), ofFew,
                        countMany(frame));
  };
}
