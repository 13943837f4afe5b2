//===- AttentionKeys.cpp - Reading keys and values ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Attention.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;
using enum AttentionLayout::Part;
using Role = AttentionOp::Role;

static constexpr int64_t kBlock = AttentionLayout::kBlock;

Values KeyReader::addProducts(ValueRange sums, ValueRange vectors, Value words,
                              int64_t stride) const {
  Type element = getElementTypeOrSelf(vectors.front());
  Values next;
  for (int64_t row = 0; next.size() < sums.size(); ++row) {
    Value word = b.load(b.offset(words, row * stride), b.getI32Type());
    Value codes = b.reinterpret(b.splatLike(word, sums.front()), element);
    for (Value vector : vectors)
      next.push_back(b.emit<DotOp>(
          sums[0].getType(), sums[next.size()], vector, codes,
          /*pairSafe=*/false,
          /*signedLhs=*/element.isInteger(8) && !phase.keyOffset));
  }
  return next;
}

namespace {
/// Reads what the first phase has packed, with keys in the lanes.
class PackedReader : public KeyReader {
public:
  using KeyReader::KeyReader;

  Values multiplyKeys(Index first, bool isWhole, Value queries,
                      ValueRange firstSums) const override;

  Value loadSteps(Role role, Index first) const override {
    return b.load(role == Role::Keys
                      ? phase.locate(KeySteps, sample, keyHead, first)
                      : phase.locate(ValueSteps, sample, valueHead, first),
                  CodeBuilder::getVectorType(kBlock, b.getF32Type()));
  }

  Values loadValues(Index first, bool, Index channel,
                    int64_t vectors) const override {
    return loadVectors(
        b.offset(phase.locate(ValueCodes, sample, valueHead, first),
                 channel * 4),
        vectors, /*depth=*/2);
  }

private:
  Values loadVectors(Value start, int64_t count, int64_t depth) const;
};

/// Reads the rows of a cache. Channels are in the lanes, so the sums of a key
/// have to be folded.
class CacheReader : public KeyReader {
public:
  using KeyReader::KeyReader;

  Values multiplyKeys(Index first, bool isWhole, Value queries,
                      ValueRange firstSums) const override;

  Value loadSteps(Role role, Index first) const override {
    return phase.gatherSteps(role, sample, first, end,
                             role == Role::Keys ? keyHead : valueHead, kBlock);
  }

  Values loadValues(Index first, bool isWhole, Index channel,
                    int64_t vectors) const override;

private:
  Values multiplyKey(Index key, Value queries, size_t rows) const;
  Values foldKeys(function_ref<Values(int64_t)> multiply, int64_t first,
                  int64_t count) const;
  void prefetch(Index key) const;

  View keys = phase.getHeads(Role::Keys), values = phase.getHeads(Role::Values);
  Index end = b.index(phase.getHeadsSizes(Role::Keys)[1]);
  int64_t lanes = phase.context.target.lanes;
};
} // namespace

std::unique_ptr<KeyReader> KeyReader::create(const AttentionPhase &phase,
                                             bool readsCache, Index sample,
                                             Index keyHead, Index valueHead) {
  if (readsCache)
    return std::make_unique<CacheReader>(phase, sample, keyHead, valueHead);
  return std::make_unique<PackedReader>(phase, sample, keyHead, valueHead);
}

Values PackedReader::loadVectors(Value start, int64_t count,
                                 int64_t depth) const {
  int64_t lanes = phase.context.target.lanes;
  Type type =
      CodeBuilder::getVectorType(lanes * depth, b.getIntegerType(32 / depth));
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t i) {
    return b.load(b.offset(start, 4 * lanes * i), type);
  });
}

Values PackedReader::multiplyKeys(Index first, bool, Value queries,
                                  ValueRange firstSums) const {
  int64_t vectors = kBlock / phase.context.target.lanes;
  Values sums;
  for (Value sum : firstSums)
    sums.append(vectors, sum);
  Value panel = phase.locate(KeyCodes, sample, keyHead, first);
  constexpr int64_t kUnrolled = 4;
  sums = b.reduceVectors(
      phase.keyWords, kUnrolled, sums,
      [&](Index word, int64_t count, ValueRange sofar) {
        Values next(sofar);
        for (int64_t i = 0; i < count; ++i)
          next = addProducts(
              next,
              loadVectors(b.offset(panel, (word + i) * (4 * kBlock)), vectors,
                          phase.layout.depth),
              b.offset(queries, (word + i) * 4), 4 * phase.keyWords);
        return next;
      });
  return llvm::map_to_vector(llvm::seq(firstSums.size()), [&](size_t row) {
    return b.takeLanes(ArrayRef(sums).slice(row * vectors, vectors), 0, kBlock);
  });
}

/// Returns a vector of partial sums for each row.
Values CacheReader::multiplyKey(Index key, Value queries, size_t rows) const {
  int64_t depth = phase.layout.depth, whole = lanes * depth,
          width = phase.op.getHeadsShape(Role::Keys).back();
  auto load = [&](Value start, int64_t count, unsigned bits) {
    Type type = CodeBuilder::getVectorType(count, b.getIntegerType(bits));
    return b.padLanes(b.load(start, type), whole, b.constant(type, 0));
  };

  Type type = CodeBuilder::getVectorType(lanes, b.getI32Type());
  Values sums(rows, b.constant(type, 0));
  Value row = keys.locate(b, {sample, key, keyHead});
  for (int64_t channel = 0; channel < width; channel += whole) {
    int64_t count = std::min(whole, width - channel);
    Value codes = b.convertIntegers(load(b.offset(row, channel), count, 8),
                                    32 / depth, /*isSigned=*/true);
    if (phase.keyOffset)
      codes = b.emit<arith::XOrIOp>(codes, b.constant(codes.getType(), -128));
    for (auto [number, sum] : llvm::enumerate(sums)) {
      int64_t offset = 4 * phase.keyWords * static_cast<int64_t>(number) +
                       4 * channel / depth;
      sum = b.emit<DotOp>(
          type, sum, codes, load(b.offset(queries, offset), count, 32 / depth),
          /*pairSafe=*/false, /*signedLhs=*/depth == 4 && !phase.keyOffset);
    }
  }
  return sums;
}

/// Returns a vector for each row, whose lane `i` has partial sums of key `first
/// + i % count`. It goes depth first, so that few vectors are live, and only
/// its last steps move anything far.
Values CacheReader::foldKeys(function_ref<Values(int64_t)> multiply,
                             int64_t first, int64_t count) const {
  if (count == 1)
    return multiply(first);
  int64_t half = count / 2;
  Values lower = foldKeys(multiply, first, half),
         upper = foldKeys(multiply, first + half, half);
  Shape kept, moved;
  for (int64_t lane : llvm::seq(lanes)) {
    kept.push_back(lane + (lane & half ? lanes : 0));
    moved.push_back(kept.back() ^ half);
  }
  for (auto [sum, other] : llvm::zip_equal(lower, upper)) {
    Value own = b.shuffle({sum, other}, kept);
    sum = b.emit<arith::AddIOp>(own, b.shuffle({sum, other}, moved));
  }
  return lower;
}

/// A head's rows lie far apart, and have left the caches since the last token.
void CacheReader::prefetch(Index key) const {
  constexpr int64_t kAhead = 8;
  for (Role role : {Role::Keys, Role::Values}) {
    Value row = role == Role::Keys
                    ? keys.locate(b, {sample, key + kAhead, keyHead})
                    : values.locate(b, {sample, key, valueHead});
    int64_t width = phase.op.getHeadsShape(role).back();
    for (int64_t byte = 0; byte <= width; byte += kBufferAlignment)
      b.prefetch(b.offset(row, byte), /*level=*/role == Role::Keys ? 1 : 2);
  }
}

Values CacheReader::multiplyKeys(Index first, bool isWhole, Value queries,
                                 ValueRange firstSums) const {
  auto multiply = [&](int64_t number) {
    Index key = first + number;
    if (isWhole)
      prefetch(key);
    return multiplyKey(isWhole ? key : key.min(end - 1), queries,
                       firstSums.size());
  };
  SmallVector<Values> parts(firstSums.size());
  for (int64_t number = 0; number < kBlock; number += lanes)
    for (auto [own, sums, start] :
         llvm::zip_equal(parts, foldKeys(multiply, number, lanes), firstSums))
      own.push_back(b.emit<arith::AddIOp>(sums, start));
  return llvm::map_to_vector(
      parts, [&](const Values &own) { return b.takeLanes(own, 0, kBlock); });
}

/// The value after the last has no weight.
Values CacheReader::loadValues(Index first, bool isWhole, Index channel,
                               int64_t vectors) const {
  int64_t count = std::min(vectors * lanes, kBlock);
  Values result;
  for (int64_t start = 0; start < vectors * lanes; start += count) {
    Values pair;
    for (Index key : {first, isWhole ? first + 1 : (first + 1).min(end - 1)})
      pair.push_back(
          b.load(values.locate(b, {sample, key, valueHead, channel + start}),
                 CodeBuilder::getVectorType(count, b.getI8Type())));
    for (int64_t lane = 0; lane < count; lane += lanes) {
      Shape order;
      for (int64_t i : llvm::seq(lane, lane + lanes))
        order.append({i, count + i});
      result.push_back(
          b.convertIntegers(b.shuffle(pair, order), 16, /*isSigned=*/true));
    }
  }
  return result;
}
