//===- Attention.cpp - What the phases of attention share -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Attention.h"

#include "Codes.h"
#include "Emitters.h"
#include "Floats.h"
#include "Math.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

using enum AttentionLayout::Part;

AttentionPhase::AttentionPhase(KernelContext &context, AttentionOp op)
    : context(context), b(context.b), op(op), layout(op, context.sizes),
      keyWords(layout.shapes[KeyCodes].back().getStatic()),
      valueWidth(2 * layout.shapes[ValueCodes].back().getStatic()),
      keyOffset(layout.depth == 4 && !context.target.hasSignedDot ? 128 : 0) {
  for (AttentionLayout::Part part :
       {KeySteps, KeyCodes, ValueSteps, ValueCodes}) {
    const Sizes &shape = layout.shapes[part];
    View view = {b.offset(context.frame.scratch, layout.getOffset(part)),
                 ElementKind::I32, getStrides(shape, 4)};
    if (shape.front() == 1)
      view.strides.front() = 0;
    parts.push_back(view);
  }
  if (Value given = op.getLengths())
    lengths = context.getView(given).broadcast(getShape(given), 4);
}

Value AttentionPhase::loadHead(Role role, Index sample, Index token, Index head,
                               int64_t lanes) {
  Value tensor = op.getOperand(role);
  int64_t width = getShape(tensor).back();
  Value values =
      context.getView(tensor)
          .broadcast(getShape(tensor), 4)
          .load(b,
                Lanes::alongLastAxis(
                    {sample, token, head + op.getFirstHead(role), b.index(0)},
                    width));
  return b.padLanes(values, llvm::divideCeilSigned(width, lanes) * lanes,
                    b.constant(values.getType(), 0));
}

Value AttentionPhase::narrow(Value vector, int64_t lanes, Combine combine) {
  Value result = b.takeLanes(vector, 0, lanes);
  for (int64_t first = lanes; first < CodeBuilder::countLanes(vector);
       first += lanes)
    result = combine(result, b.takeLanes(vector, first, lanes));
  return result;
}

Value AttentionPhase::foldEach(Values vectors, Combine combine) {
  assert(llvm::has_single_bit(vectors.size()) &&
         std::ssize(vectors) <= CodeBuilder::countLanes(vectors.front()));
  for (int64_t half = CodeBuilder::countLanes(vectors.front()) / 2; half > 0;
       half /= 2) {
    size_t joined = std::min<size_t>(vectors.size(), 2);
    Shape lower, upper;
    for (int64_t lane :
         llvm::seq<int64_t>(CodeBuilder::countLanes(vectors.front()) * joined))
      (lane & half ? upper : lower).push_back(lane);
    Values next;
    for (ValueRange rest = vectors; !rest.empty();
         rest = rest.drop_front(joined)) {
      Value first = b.shuffle(rest.take_front(joined), lower);
      next.push_back(combine(first, b.shuffle(rest.take_front(joined), upper)));
    }
    vectors = next;
  }
  return vectors.front();
}

AttentionPhase::Scales AttentionPhase::findScales(ValueRange heads) {
  auto larger = bind<arith::MaxSIOp>();
  Values magnitudes;
  for (Value head : heads)
    magnitudes.push_back(
        narrow(emitMagnitudeBits(b, head), context.target.lanes, larger));
  Value bits = foldEach(magnitudes, larger);
  bits = larger(bits,
                b.constant(bits.getType(), std::bit_cast<int32_t>(0x1p-60F)));
  Floats tops = {b, b.reinterpret(bits, b.getF32Type())};
  // Infinity times 0 is NaN.
  Value steps = tops.fma(0.F, tops * (1 / 127.F)).value;
  return {steps, b.emit<arith::DivFOp>(tops.get(127.F), tops.value)};
}

Value AttentionPhase::round(Value head, Value factor, int offset) {
  Floats biased = Floats{b, head}.fma(
      b.splatLike(factor, head), kRoundingBias + static_cast<float>(offset));
  return b.reinterpret(biased.value, b.getI32Type());
}

Index AttentionPhase::countKeys(Index sample, Index head, Index query) {
  Index all = b.index(context.getLoopShape(op.getKey())[1]);
  if (!lengths)
    return all;
  return b.loadIndex(lengths->locate(b, {sample, head, query}), 0)
      .max(0)
      .min(all);
}

namespace {
/// Rounds a few tokens at a time, whose scales fill a vector.
class Packer : AttentionPhase {
public:
  Packer(KernelContext &context, AttentionOp op)
      : AttentionPhase(context, op) {}

  TaskCounter emit();

private:
  void packTokens(Role role, Index sample, Index first, Index end, Index head);
  void storeKeys(ValueRange pair, Index sample, Index head, Index key);
  void storeValues(ValueRange pair, Index sample, Index head, Index key);

  int64_t group = context.target.isGpu() ? 2 : context.target.lanes;
};
} // namespace

void Packer::storeKeys(ValueRange pair, Index sample, Index head, Index key) {
  Index place = key % kBlock;
  View block = {locate(KeyCodes, sample, head, key - place),
                ElementKind::I32,
                {4, 4 * kBlock}};
  for (int64_t i : {0, 1}) {
    Value codes =
        b.convertIntegers(b.takeLanes(pair[i], 0, keyWords * layout.depth),
                          32 / layout.depth, /*isSigned=*/true);
    block.store(b, Lanes::alongLastAxis({place + i, b.index(0)}, keyWords),
                b.reinterpret(codes, b.getI32Type()));
  }
}

void Packer::storeValues(ValueRange pair, Index sample, Index head, Index key) {
  Type type = pair[0].getType();
  Value low = b.emit<arith::AndIOp>(pair[0], b.constant(type, UINT16_MAX));
  Value high = b.emit<arith::ShLIOp>(pair[1], b.constant(type, 16));
  b.store(locate(ValueCodes, sample, head, key),
          b.emit<arith::OrIOp>(low, high));
}

/// Tokens past the `end` repeat the last.
void Packer::packTokens(Role role, Index sample, Index first, Index end,
                        Index head) {
  bool isKey = role == Role::Keys;
  auto load = [&](Index number) {
    return loadHead(role, sample, (first + number).min(end - 1), head, kBlock);
  };
  Scales scales = findScales(llvm::map_to_vector(
      llvm::seq(group), [&](int64_t i) { return load(b.index(i)); }));
  b.store(locate(isKey ? KeySteps : ValueSteps, sample, head, first),
          scales.steps);
  Value factors = context.getThreadMemory(4 * group);
  b.store(factors, scales.factors);

  b.loop(0, (end - first).min(group), 2, [&](Index number) {
    Values pair;
    for (Index own : {number, number + 1}) {
      Value factor = b.load(b.offset(factors, own * 4), b.getF32Type());
      pair.push_back(round(load(own), factor, isKey ? keyOffset : 0));
    }
    isKey ? storeKeys(pair, sample, head, first + number)
          : storeValues(pair, sample, head, first + number);
  });
}

TaskCounter Packer::emit() {
  TaskCounter countTasks =
      context.splitWork(layout.shapes[ValueCodes], /*cost=*/8);
  for (Role role : {Role::Keys, Role::Values}) {
    Value tensor = op.getOperand(role);
    Sizes shape = context.getLoopShape(tensor);
    bool skipsPadding = lengths && countsTokens(op.getLengths(), tensor);
    context.forEachInShare(
        countTasks,
        b.indices({shape[0], shape[1].ceilDiv(group), op.countHeads(role)}),
        [&](const Indices &point) {
          Index first = point[1] * group,
                end = skipsPadding ? countKeys(point[0], b.index(0), b.index(0))
                                   : b.index(shape[1]);
          b.branch(first.isLess(end),
                   [&] { packTokens(role, point[0], first, end, point[2]); });
        });
  }
  return countTasks;
}

TaskCounter codegen::emitAttention(KernelContext &context, AttentionOp op) {
  return context.isSecondPhase ? emitQueries(context, op)
                               : Packer(context, op).emit();
}
