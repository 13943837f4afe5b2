//===- AttentionTile.cpp - A few queries through all their keys -----------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Attention.h"
#include "Codes.h"
#include "Floats.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

using enum AttentionLayout::Part;
using enum arith::CmpFPredicate;

/// The keys whose products with the values are summed in integers.
static constexpr int64_t kStretch = 512;

namespace {
/// Emits, for each tile of queries of one head:
///
///     round the queries
///     for each block of keys
///       compute the scores, keep them, and note the largest
///     for each stretch of keys
///       for each block, make 16-bit weights of the scores, and sum their
///       powers multiply the weights by the values
///     divide, and take the results through the epilogue
///
/// Keys are in the lanes of the first product, and channels in those of the
/// second. Scores past those that the thread's memory holds are computed twice.
class QueryTile : AttentionPhase {
public:
  QueryTile(KernelContext &context, AttentionOp op);

  TaskCounter emit();

private:
  /// Emits `body` for each query, or only once if they `share` the outcome.
  Values forEachRow(bool share, function_ref<Value(int64_t)> body) const;
  Value getLane(Value vector, int64_t lane, int64_t lanes = kBlock) {
    return b.splat(b.emit<vector::ExtractOp>(vector, lane), lanes);
  }
  Value loadBlock(Value pointer) {
    return b.load(pointer, CodeBuilder::getVectorType(kBlock, b.getF32Type()));
  }
  Value locateScores(Index key, int64_t row) {
    return b.offset(memory, key.min(keptKeys) * (4 * rows) +
                                (scoresOffset + 4 * kBlock * row));
  }

  void roundQueries();
  Values addProducts(ValueRange sums, Value panel, Value words, int64_t stride,
                     int64_t depth);
  Value loadBias(const View &bias, int64_t row, Index key, Value mask);
  Values computeScores(Index key, bool masks);
  Value findLargestScores();
  Value findLargestSteps();
  Values weighBlock(Index key, ValueRange largest, ValueRange factors,
                    ValueRange sums);
  void addValues(Index first, Index end);
  void emitTile(Index first, Index count);

  Epilogue epilogue;
  Value scale;
  SmallVector<View, 2> biases;
  int64_t lanes, rows, keptKeys;
  bool sharesLengths;

  /// The thread's memory has the queries' codes, and then these.
  Value memory;
  int64_t totalsOffset, weightsOffset, weightsStride, scoresOffset;

  /// What is known of the tile. Queries past the last repeat that.
  Index sample, head, keyHead, valueHead, leastEnd, mostEnd;
  Indices queries;
  Values ends, queryFactors, firstSums;
};
} // namespace

static int64_t alignToLine(int64_t bytes) {
  return static_cast<int64_t>(llvm::alignTo(bytes, kBufferAlignment));
}

QueryTile::QueryTile(KernelContext &context, AttentionOp op)
    : AttentionPhase(context, op), epilogue(context),
      scale(context.addParameter(op.getScale().convertToFloat())),
      lanes(context.target.lanes),
      sharesLengths(!lengths || lengths->strides[2] == 0) {
  for (Value bias : op.getBiases())
    biases.push_back(context.getView(bias).broadcast(getShape(bias), 4));

  // A tile's sums take half of the registers.
  bool isGpu = context.target.isGpu();
  rows = isGpu ? 1
               : context.target.registers * lanes / 2 /
                     std::max(kBlock, 2 * lanes);
  if (int64_t height = getShape(op)[1]; height != kDynamic)
    rows = std::min<int64_t>(rows,
                             llvm::PowerOf2Ceil(std::max<int64_t>(height, 1)));
  constexpr int64_t kMostKept = 4096;
  keptKeys = isGpu ? 0 : kMostKept;

  totalsOffset = alignToLine(4 * rows * keyWords);
  weightsOffset = totalsOffset + 4 * rows * valueWidth;
  // An odd number of lines spreads the rows over the cache's sets.
  weightsStride = 2 * kStretch + (isGpu ? 0 : alignToLine(1));
  scoresOffset = weightsOffset + rows * weightsStride;
  memory =
      context.getThreadMemory(scoresOffset + 4 * rows * (keptKeys + kBlock));
}

Values QueryTile::forEachRow(bool share,
                             function_ref<Value(int64_t)> body) const {
  return share ? Values(rows, body(0))
               : llvm::map_to_vector(llvm::seq(rows), body);
}

void QueryTile::roundQueries() {
  Values heads = forEachRow(false, [&](int64_t row) {
    return loadHead(Role::Queries, sample, queries[row], head, kBlock);
  });
  Scales scales = findScales(heads);
  Value factors = (Floats{b, scales.steps} * b.splat(scale, rows)).value;
  queryFactors =
      forEachRow(false, [&](int64_t row) { return getLane(factors, row); });

  auto add = bind<arith::AddIOp>();
  Values sums = forEachRow(false, [&](int64_t row) {
    Value codes =
        round(heads[row], b.emit<vector::ExtractOp>(scales.factors, row));
    b.store(b.offset(memory, 4 * keyWords * row),
            b.convertIntegers(b.takeLanes(codes, 0, keyWords * layout.depth),
                              32 / layout.depth, /*isSigned=*/true));
    return narrow(codes, lanes, add);
  });
  // These cancel the keys' offset. The high bits of a rounded float are a
  // multiple of 2^22, so they wrap away in a sum of whole blocks, times 128.
  Value all = foldEach(sums, add);
  all = b.emit<arith::MulIOp>(all, b.constant(all.getType(), -keyOffset));
  firstSums =
      forEachRow(false, [&](int64_t row) { return getLane(all, row, lanes); });
}

/// Multiplies the vectors at `panel` by one word for each row, and adds that to
/// the `[row][vector]` sums.
Values QueryTile::addProducts(ValueRange sums, Value panel, Value words,
                              int64_t stride, int64_t depth) {
  Type element = b.getIntegerType(32 / depth);
  Values vectors, next;
  for (int64_t i : llvm::seq(std::ssize(sums) / rows))
    vectors.push_back(
        b.load(b.offset(panel, 4 * lanes * i),
               CodeBuilder::getVectorType(lanes * depth, element)));
  for (int64_t row : llvm::seq(rows)) {
    Value word = b.load(b.offset(words, row * stride), b.getI32Type());
    Value codes = b.reinterpret(b.splat(word, lanes), element);
    for (Value vector : vectors)
      next.push_back(b.emit<DotOp>(sums[0].getType(), sums[next.size()], vector,
                                   codes, /*pairSafe=*/false,
                                   /*signedLhs=*/depth == 4 && !keyOffset));
  }
  return next;
}

/// A bias may be a caller's buffer, so nothing is read past its end.
Value QueryTile::loadBias(const View &bias, int64_t row, Index key,
                          Value mask) {
  Lanes at = Lanes::alongLastAxis({sample, head, queries[row], key}, kBlock);
  if (!mask || bias.strides.back() == 0)
    return bias.load(b, at);
  Type type = CodeBuilder::getVectorType(kBlock, b.getF32Type());
  if (context.target.isGpu()) {
    Values terms;
    for (int64_t lane : llvm::seq(kBlock)) {
      at.start.back() = (key + lane).min(mostEnd - 1);
      terms.push_back(b.load(bias.locate(b, at.start), b.getF32Type()));
    }
    return vector::FromElementsOp::create(b, type, terms);
  }
  return LLVM::MaskedLoadOp::create(b, type, bias.locate(b, at.start), mask,
                                    b.constant(type, 0), /*alignment=*/4);
}

/// With `masks`, the keys past a query's end get `-inf`.
Values QueryTile::computeScores(Index key, bool masks) {
  int64_t vectors = kBlock / lanes;
  Values sums;
  for (Value first : firstSums)
    sums.append(vectors, first);
  Value panel = locate(KeyCodes, sample, keyHead, key);
  constexpr int64_t kUnrolled = 4;
  sums = b.reduceVectors(
      keyWords, kUnrolled, sums,
      [&](Index first, int64_t count, ValueRange sofar) {
        Values next(sofar);
        for (int64_t i = 0; i < count; ++i)
          next = addProducts(next, b.offset(panel, (first + i) * (4 * kBlock)),
                             b.offset(memory, (first + i) * 4), 4 * keyWords,
                             layout.depth);
        return next;
      });

  Value steps = loadBlock(locate(KeySteps, sample, keyHead, key));
  Values scores = forEachRow(false, [&](int64_t row) {
    Value own =
        b.takeLanes(ArrayRef(sums).slice(row * vectors, vectors), 0, kBlock);
    Floats floats = {b, b.emit<arith::SIToFPOp>(steps.getType(), own)};
    return (floats * steps * queryFactors[row]).value;
  });
  Values visible = forEachRow(sharesLengths, [&](int64_t row) {
    return masks ? b.maskLanes(kBlock, (b.index(ends[row]) - key).value)
                 : Value();
  });
  for (const View &bias : biases) {
    Values terms =
        forEachRow(sharesLengths && bias.strides[2] == 0, [&](int64_t row) {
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

Value QueryTile::findLargestScores() {
  // A NaN need not win, since it reaches the results through the sum.
  auto larger = [&](Value lhs, Value rhs) {
    return b.selectIf(OGT, rhs, lhs, rhs, lhs);
  };
  Values largest(rows,
                 b.constant(CodeBuilder::getVectorType(lanes, b.getF32Type()),
                            std::numeric_limits<float>::lowest()));
  auto visit = [&](Index begin, Index end, bool masks) {
    largest =
        b.reduce(begin, end, kBlock, largest, [&](Index key, ValueRange sofar) {
          Values scores = computeScores(key, masks);
          return forEachRow(false, [&](int64_t row) {
            if (keptKeys)
              b.store(locateScores(key, row), scores[row]);
            return larger(sofar[row], narrow(scores[row], lanes, larger));
          });
        });
  };
  // A GPU has too few registers for a second copy of the loop.
  Index whole =
      context.target.isGpu() ? b.index(0) : leastEnd / kBlock * kBlock;
  visit(b.index(0), whole, /*masks=*/false);
  visit(whole, mostEnd, /*masks=*/true);
  return foldEach(largest, larger);
}

Value QueryTile::findLargestSteps() {
  // As unsigned bits, steps are in order, with NaN above them all.
  auto larger = bind<arith::MaxUIOp>();
  Value least = b.constant(CodeBuilder::getVectorType(kBlock, b.getI32Type()),
                           std::bit_cast<int32_t>(0x1p-70F));
  Values largest = b.reduce(
      0, mostEnd, kBlock, Values(sharesLengths ? 1 : rows, least),
      [&](Index key, ValueRange sofar) {
        Value steps =
            b.load(locate(ValueSteps, sample, valueHead, key), least.getType());
        Values next;
        for (auto [own, end] : llvm::zip_first(sofar, ends))
          next.push_back(larger(
              own, b.keepLanes(steps, (b.index(end) - key).value, least)));
        return next;
      });
  Value most = b.reinterpret(foldEach(largest, larger), b.getF32Type());
  return sharesLengths ? getLane(most, 0, rows) : most;
}

/// Emits the `e` of `qkit.attention`.
static Floats raiseRoughly(Floats d) {
  CodeBuilder &b = d.b;
  // With this, the low bits are the exponent of 2^n.
  constexpr float kLog2E = 1.44269502F, kBias = kRoundingBias + 127;
  Floats biased = d.fma(kLog2E, kBias),
         minusN = Floats{b, d.get(kBias)} - biased;
  Floats series = d.fma(kLog2E, minusN)
                      .poly({0.0550089292F, 0.242210969F, 0.693282962F, 1});
  Value bits = b.reinterpret(biased.value, b.getI32Type());
  bits = b.emit<arith::ShLIOp>(bits, b.constant(bits.getType(), 23));
  return d.choose(OLT, -20.F, 0.F,
                  series * b.reinterpret(bits, b.getF32Type()));
}

/// Stores the weights of a block of keys, and returns the new `sums`.
Values QueryTile::weighBlock(Index key, ValueRange largest, ValueRange factors,
                             ValueRange sums) {
  auto compute = [&] { return computeScores(key, /*masks=*/true); };
  auto reload = [&] {
    return forEachRow(
        false, [&](int64_t row) { return loadBlock(locateScores(key, row)); });
  };
  Values scores;
  if (keptKeys == 0)
    scores = compute();
  else if (context.getLoopShape(op.getKey())[1].isAtMost(keptKeys))
    scores = reload();
  else
    scores = b.choose(key.isLess(keptKeys), sums.getTypes(), reload, compute);

  Floats steps = {b, loadBlock(locate(ValueSteps, sample, valueHead, key))};
  // The step of a key that takes no part may be anything, and meets a 0.
  Values limits = forEachRow(sharesLengths, [&](int64_t row) {
    constexpr float kFinite = 0x1p16F;
    Floats limit = (steps * factors[row]).abs();
    return limit.choose(OLT, kFinite, limit, kFinite).value;
  });
  Value weights = b.offset(memory, key % kStretch * 2 + weightsOffset);
  return forEachRow(false, [&](int64_t row) {
    Floats powers = raiseRoughly(Floats{b, scores[row]} - largest[row]);
    Value bits = b.reinterpret(powers.fma(limits[row], kRoundingBias).value,
                               b.getI32Type());
    b.store(b.offset(weights, row * weightsStride),
            b.convertIntegers(bits, 16, /*isSigned=*/true));
    return (powers + sums[row]).value;
  });
}

/// Adds the weighed values of a stretch of keys to the totals.
void QueryTile::addValues(Index first, Index end) {
  Value values = locate(ValueCodes, sample, valueHead, first);
  Type type = CodeBuilder::getVectorType(lanes, b.getI32Type());
  b.forEachVector(
      valueWidth, std::max(kBlock, 2 * lanes),
      [&](Index channel, int64_t count) {
        int64_t vectors = count / lanes;
        Values sums = b.reduce(
            0, end - first, 2, Values(rows * vectors, b.constant(type, 0)),
            [&](Index key, ValueRange sofar) {
              return addProducts(
                  sofar, b.offset(values, key * (2 * valueWidth) + channel * 4),
                  b.offset(memory, key * 2 + weightsOffset), weightsStride,
                  /*depth=*/2);
            });
        for (auto [number, sum] : llvm::enumerate(sums)) {
          auto [row, vector] = std::div(static_cast<int64_t>(number), vectors);
          Value total = b.offset(
              memory, (channel + (row * valueWidth + vector * lanes)) * 4 +
                          totalsOffset);
          Type floats = CodeBuilder::getVectorType(lanes, b.getF32Type());
          Floats earlier = {b, b.load(total, floats)};
          b.store(total,
                  (earlier + b.emit<arith::SIToFPOp>(floats, sum)).value);
        }
      });
}

void QueryTile::emitTile(Index first, Index count) {
  for (int64_t row : llvm::seq(rows))
    queries.push_back(first + (count - 1).min(row));
  ends = forEachRow(sharesLengths, [&](int64_t row) {
    return countKeys(sample, head, queries[row]).value;
  });
  leastEnd = mostEnd = b.index(ends.front());
  for (Value end : ends) {
    leastEnd = leastEnd.min(end);
    mostEnd = mostEnd.max(end);
  }
  roundQueries();

  Value tops = findLargestScores();
  Floats most = {b, findLargestSteps()};
  Value quotients = b.emit<arith::DivFOp>(most.get(32767.F), most.value);
  Values largest =
      forEachRow(false, [&](int64_t row) { return getLane(tops, row); });
  Values factors = forEachRow(
      sharesLengths, [&](int64_t row) { return getLane(quotients, row); });

  Value zeros = b.constant(largest.front().getType(), 0);
  Value totals = b.offset(memory, totalsOffset);
  b.loop(0, rows * valueWidth, kBlock,
         [&](Index i) { b.store(b.offset(totals, i * 4), zeros); });
  Values sums =
      b.reduce(0, mostEnd, kStretch, Values(rows, zeros),
               [&](Index begin, ValueRange before) {
                 Index end = (begin + kStretch).min(mostEnd);
                 Values after =
                     b.reduce(begin, end, kBlock, before,
                              [&](Index key, ValueRange sofar) {
                                return weighBlock(key, largest, factors, sofar);
                              });
                 addValues(begin, end);
                 return after;
               });

  // The queries' codes are no longer needed.
  Floats sum = {b, foldEach(sums, bind<arith::AddFOp>())};
  Floats dividend = most * (1 / 32767.F);
  b.store(memory, (dividend / sum.choose(OLT, 1.F, 1.F, sum)).value);
  b.loop(0, count, 1, [&](Index row) {
    Value factor = b.load(b.offset(memory, row * 4), b.getF32Type());
    b.forEachVector(
        getShape(op).back(), 4 * lanes, [&](Index channel, int64_t width) {
          Floats total = {
              b, b.load(b.offset(totals, (row * valueWidth + channel) * 4),
                        CodeBuilder::getVectorType(width, b.getF32Type()))};
          epilogue.emit(
              Lanes::alongLastAxis({sample, first + row, head, channel}, width),
              (total * b.splat(factor, width)).value);
        });
  });
}

TaskCounter QueryTile::emit() {
  Sizes shape = context.getLoopShape(op);
  Sizes grid = {shape[0], shape[2], shape[1].ceilDiv(rows)};
  // Even with no key, there are results to write.
  Size keys = context.getLoopShape(op.getKey())[1].max(1);
  TaskCounter countTasks =
      [tiles = multiply(grid),
       countAll = context.splitWork({multiply(grid), keys}, /*cost=*/rows * 16),
       isGpu = context.target.isGpu()](const Frame &frame) {
        Index all = frame.batch.builder->index(tiles);
        return isGpu ? all.min(1 << 22) : countAll(frame).min(all);
      };
  context.forEachInShare(
      countTasks, b.indices(grid), [&](const Indices &point) {
        sample = point[0];
        head = point[1];
        int64_t heads = op.countHeads(Role::Queries);
        keyHead = head / (heads / op.countHeads(Role::Keys));
        valueHead = head / (heads / op.countHeads(Role::Values));
        Index first = point[2] * rows,
              end = context.countUsedRows(sample, b.index(shape[1]));
        b.branch(first.isLess(end),
                 [&] { emitTile(first, (end - first).min(rows)); });
      });
  return countTasks;
}

TaskCounter codegen::emitQueries(KernelContext &context, AttentionOp op) {
  return QueryTile(context, op).emit();
}
