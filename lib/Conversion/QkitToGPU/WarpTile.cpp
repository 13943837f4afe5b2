//===- WarpTile.cpp - A warp's multiplies with mma ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "MatrixTile.h"

#include "qkit/Numerics/PackedWeights.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;
using enum Algorithm;
using enum NVVM::MMATypes;

/// The registers of a thread's sums for one `mma`, and of one `ldmatrix`.
static constexpr int64_t kFragment = 4;

/// The chunks of one step.
static constexpr int64_t kStepChunks =
    MmaLayout::kMmaBytes / MmaLayout::kChunkBytes;

namespace {

/// Multiplies with `mma`. The operands of one step are on their way from shared
/// memory during the multiplies of the step before, also from one stage to the
/// next. So it carries the sums, and then a step's inputs and weights.
///
/// Bits have only `a and w` counted, so one more vector of weights, all ones,
/// counts `a` itself. The bits that differ are `a + w - 2 * (a and w)`.
///
/// Inputs of 16 bits have sums for their lower bytes, and then for their upper.
class WarpTile : public MatrixTile {
public:
  WarpTile(const Schedule &schedule, const MmaLayout &layout, Index thread);

  Values start(Value firstSums) const override;
  Values enter(Value slot, ValueRange carried) const override {
    Values all(carried);
    all.append(load(slot, 0));
    return all;
  }
  Values multiply(Value slot, Value mask, ValueRange carried) const override;
  Values advance(Value next, Value mask, ValueRange carried) const override {
    return addStep(carried, mask, layout.countSteps() - 1,
                   next ? load(next, 0) : Values());
  }
  Values finish(ValueRange sums, Value firstSums) const override;

private:
  Value word(int64_t value) const { return b.index(value).narrow().value; }
  Values loadMatrices(Value rows, Index offset, int64_t step) const;
  Values loadLaneWords(Value weights, int64_t step) const;
  Values load(Value slot, int64_t step) const;
  Values decodeNibbles(ValueRange loaded) const;
  Values spread(ValueRange bits, int64_t bit) const;
  void addRow(ValueRange inputs, NVVM::MMATypes inputType, ValueRange weights,
              MutableArrayRef<Value> sums) const;
  Values addStep(ValueRange carried, Value mask, int64_t step,
                 ValueRange following) const;

  CodeBuilder &b;
  const MmaLayout &layout;
  bool isBinary;

  /// The instructions each way. `columns` includes the one that counts inputs.
  int64_t rows, vectors, columns;

  /// The sums for 16 pixels.
  int64_t rowSums;
  Index lane, pixelOffset, weightOffset;
};

} // namespace

WarpTile::WarpTile(const Schedule &schedule, const MmaLayout &layout,
                   Index thread)
    : b(*thread.builder), layout(layout),
      isBinary(getStepTraits(schedule.algorithm).isBinary),
      rows(schedule.pixels / MmaLayout::kMmaPixels), vectors(schedule.vectors),
      columns(vectors + isBinary),
      rowSums(columns * kFragment * (layout.algorithm == WordMma ? 2 : 1)),
      lane(thread % kWarpThreads) {
  Index warp = thread / kWarpThreads, zero = b.index(0).narrow();
  Index firstPixel = schedule.taskTiles == 1
                         ? zero
                         : warp / schedule.taskBlocks * schedule.pixels;
  firstChannel = warp % schedule.taskBlocks * layout.tileChannels;
  for (int64_t pixel = 0; pixel < schedule.pixels; pixel += 8)
    pixels.push_back(firstPixel + lane / kQuadThreads + pixel);

  // The swizzle repeats after eight rows.
  Index inEight = lane % 8, second = lane / 8 % 2, upper = lane / 16;
  pixelOffset = layout.locateChunk(inEight, upper) +
                (firstPixel + second * 8) * layout.rowBytes;
  weightOffset = layout.locateChunk(inEight, second) +
                 (firstChannel + upper * 8) * layout.rowBytes;
}

Values WarpTile::start(Value firstSums) const {
  if (isBinary || layout.algorithm == WordMma)
    return Values(rows * rowSums, word(0));
  Values sums;
  for (int64_t row = 0; row < rows; ++row)
    sums.append(spreadFirstSums(b, firstSums));
  return sums;
}

/// Lanes `8m` to `8m + 7` name the eight chunks of matrix `m`. Each quad then
/// gets one chunk of each matrix. `offset` is the lane's in the first step, and
/// the swizzle only flips its bits for a later one.
Values WarpTile::loadMatrices(Value rows, Index offset, int64_t step) const {
  Value address = b.offset(rows, offset ^ step * MmaLayout::kMmaBytes);
  return unpackWords(
      b, NVVM::LdMatrixOp::create(b, getWordsType(b, kFragment), address,
                                  kFragment, NVVM::MMALayout::row,
                                  b.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8),
                                  NVVM::LdStMatrixEltType::B16));
}

/// Returns a word for each vector, and then any words of factors.
Values WarpTile::loadLaneWords(Value weights, int64_t step) const {
  Values words, factors;
  for (int64_t row = 0; row < layout.tileChannels; row += 32) {
    Index first = firstChannel + (step * layout.blockChannels + row);
    Value four = LLVM::LoadOp::create(
        b, CodeBuilder::getVectorType(4, b.getI32Type()),
        b.offset(weights, (first + lane) * 16), /*alignment=*/16);
    for (int64_t i = 0; i < 4; ++i)
      words.push_back(b.emit<vector::ExtractOp>(four, i));
    if (layout.algorithm == NibbleMma)
      factors.push_back(LLVM::LoadOp::create(
          b, b.getI32Type(),
          b.offset(weights, first + lane / kQuadThreads * 4 +
                                layout.blockChannels * layout.rowBytes / 2),
          /*alignment=*/4));
  }
  words.append(factors);
  return words;
}

/// Returns the inputs of a step, and then its weights.
Values WarpTile::load(Value slot, int64_t step) const {
  Values words;

  // The first chunk of all 16 pixels, and then their second.
  for (int64_t row = 0; row < layout.tilePixels; row += 16)
    words.append(
        loadMatrices(b.offset(slot, row * layout.rowBytes), pixelOffset, step));
  Value weights = b.offset(slot, layout.getPixelBytes());
  if (layout.algorithm == NibbleMma || layout.algorithm == WordMma) {
    words.append(loadLaneWords(weights, step));
    return words;
  }

  // Both chunks of one vector, and then those of the next.
  for (int64_t row = 0; row < layout.tileChannels; row += 16)
    words.append(loadMatrices(b.offset(weights, row * layout.rowBytes),
                              weightOffset, step));
  return words;
}

/// Each byte of `code * factor + 128 - 8 * factor` is from 0 to 255, so one
/// multiply serves four weights.
Values WarpTile::decodeNibbles(ValueRange loaded) const {
  constexpr int32_t kOnes = 0x01010101, kSigns = ~0x7F7F7F7F;
  Values weights;
  for (int64_t vector = 0; vector < vectors; ++vector) {
    // A selector's fourth bit repeats the sign of its byte.
    Value four = loaded[vectors + vector / 4];
    Value factor = pickBytes(b, four, four,
                             0x8880 + 0x1111 * static_cast<int>(vector % 4));
    Value offset = b.emit<arith::AddIOp>(
        b.emit<arith::MulIOp>(factor, word(-PackedLayout::kNibbleZero * kOnes)),
        word(kSigns));
    for (int64_t shift : {0, 4}) {
      Value codes = b.emit<arith::AndIOp>(
          b.emit<arith::ShRUIOp>(loaded[vector], word(shift)),
          word(15 * kOnes));
      weights.push_back(b.emit<arith::XOrIOp>(
          b.emit<arith::AddIOp>(b.emit<arith::MulIOp>(codes, factor), offset),
          word(kSigns)));
    }
  }
  return weights;
}

/// Returns one bit of each byte, as a byte.
Values WarpTile::spread(ValueRange bits, int64_t bit) const {
  return llvm::map_to_vector(bits, [&](Value all) {
    return b.emit<arith::AndIOp>(b.emit<arith::ShRUIOp>(all, word(bit)),
                                 word(0x01010101));
  });
}

/// Multiplies 16 pixels by all columns.
void WarpTile::addRow(ValueRange inputs, NVVM::MMATypes inputType,
                      ValueRange weights, MutableArrayRef<Value> sums) const {
  size_t words = inputs.size() / 2;
  for (int64_t column = 0; column < columns; ++column) {
    MutableArrayRef<Value> own = sums.slice(column * kFragment, kFragment);
    llvm::copy(multiplyAdd(b, inputs, inputType,
                           weights.slice(column * words, words),
                           inputType == b1 ? b1 : s8, Values(own)),
               own.begin());
  }
}

/// Multiplies the carried operands, and puts the `following` in their place.
Values WarpTile::addStep(ValueRange carried, Value mask, int64_t step,
                         ValueRange following) const {
  Values sums = carried.take_front(rows * rowSums);
  ValueRange inputs = carried.slice(sums.size(), rows * kFragment);
  Values weights = carried.drop_front(sums.size() + inputs.size());
  if (layout.algorithm == NibbleMma)
    weights = decodeNibbles(weights);
  for (int64_t i = 0; isBinary && i < kStepChunks; ++i)
    weights.push_back(
        b.load(b.offset(mask, lane % 4 * 4 + (step * kStepChunks + i) *
                                                 MmaLayout::kChunkBytes),
               b.getI32Type()));

  for (int64_t bit = 0; bit < (layout.algorithm == SpreadMma ? 8 : 1); ++bit) {
    for (int64_t row = 0; row < rows; ++row) {
      ValueRange own = inputs.slice(row * kFragment, kFragment);
      auto ofRow = MutableArrayRef(sums).slice(row * rowSums, rowSums);
      auto getBytes = [&](int32_t selector) -> Values {
        return {pickBytes(b, own[0], own[2], selector),
                pickBytes(b, own[1], own[3], selector)};
      };
      if (layout.algorithm == WordMma) {
        addRow(getBytes(0x6420), u8, weights, ofRow);
        addRow(getBytes(0x7531), s8, weights, ofRow.drop_front(rowSums / 2));
      } else if (layout.algorithm == SpreadMma) {
        addRow(spread(own, bit), u8, spread(weights, bit), ofRow);
      } else {
        addRow(own, isBinary ? b1 : u8, weights, ofRow);
      }
    }
  }
  llvm::append_range(sums, following);
  return sums;
}

Values WarpTile::multiply(Value slot, Value mask, ValueRange carried) const {
  Values next(carried);
  for (int64_t step = 0; step + 1 < layout.countSteps(); ++step)
    next = addStep(next, mask, step, load(slot, step + 1));
  return next;
}

Values WarpTile::finish(ValueRange sums, Value firstSums) const {
  unsigned bits = getElementTypeOrSelf(firstSums).getIntOrFloatBitWidth();
  auto add = [&](Value lhs, Value rhs) {
    return b.emit<arith::AddIOp>(lhs, rhs);
  };
  Values results;
  for (int64_t pixel = 0; pixel < 2 * rows; ++pixel) {
    ValueRange row = sums.slice(pixel / 2 * rowSums, rowSums);
    auto gather = [&](ValueRange part) {
      return b.convertIntegers(gatherPixel(b, part, pixel % 2), bits,
                               /*isSigned=*/true);
    };
    Value own = gather(row.take_front(vectors * kFragment));
    if (isBinary) {
      Value inputs = b.splatLike(row[vectors * kFragment + pixel % 2 * 2], own);
      Value both = add(inputs, firstSums);
      own = b.emit<arith::SubIOp>(both, add(own, own));
    } else if (layout.algorithm == WordMma) {
      Value upper = gather(row.drop_front(rowSums / 2));
      upper = b.emit<arith::MulIOp>(upper, b.constant(upper.getType(), 256));
      own = add(add(upper, own), firstSums);
    }
    results.push_back(own);
  }
  return results;
}

std::unique_ptr<MatrixTile> codegen::makeWarpTile(const Schedule &schedule,
                                                  const MmaLayout &layout,
                                                  Index thread) {
  return std::make_unique<WarpTile>(schedule, layout, thread);
}
