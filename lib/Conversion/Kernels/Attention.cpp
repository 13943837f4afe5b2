//===- Attention.cpp - What the phases of attention share -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Attention.h"

#include "Codes.h"
#include "Emitters.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

using enum AttentionLayout::Part;

Floats codegen::raiseRoughly(Floats d) {
  CodeBuilder &b = d.b;

  // With this, the low bits are the exponent of 2^n.
  constexpr float kLog2E = 1.44269502F, kBias = kRoundingBias + 127;
  Floats biased = d.fma(kLog2E, kBias),
         minusN = Floats{b, d.get(kBias)} - biased;
  Floats series = d.fma(kLog2E, minusN)
                      .poly({0.0550089292F, 0.242210969F, 0.693282962F, 1});
  Value bits = b.reinterpret(biased.value, b.getI32Type());
  bits = b.emit<arith::ShLIOp>(bits, b.constant(bits.getType(), 23));
  return series * b.reinterpret(bits, b.getF32Type());
}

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

  // The last value of a cache has nothing after it that could be read.
  if (op.readsCache() && valueWidth == getShape(op).back())
    fewQueries = 5;
}

Sizes AttentionPhase::getHeadsSizes(Role role) const {
  return op.toHeadsSizes(role, context.getLoopShape(op.getOperand(role)));
}

View AttentionPhase::getHeads(Role role) const {
  Value tensor = op.getOperand(role);
  View view = context.getView(tensor).broadcast(getShape(tensor), 4);
  if (!isFloat(tensor))
    std::swap(view.strides[0], view.strides[1]);
  view.pointer =
      b.offset(view.pointer, view.strides[2] * op.getFirstHead(role));
  return view;
}

Value AttentionPhase::loadHead(Role role, Index sample, Index token,
                               Index head) const {
  return loadPaddedRow(b, getHeads(role), {sample, token, head},
                       op.getHeadsShape(role).back(), kBlock);
}

Value AttentionPhase::gatherSteps(Role role, Index sample, Index first,
                                  Index end, Index head, int64_t count) const {
  View heads = getHeads(role);
  Value start = b.offset(heads.locate(b, {sample, first, head}),
                         op.getHeadsShape(role).back());
  auto gather = [&](bool isWhole) -> Values {
    Values steps;
    for (int64_t i : llvm::seq(count)) {
      Index distance = isWhole ? b.index(i) : (end - first - 1).min(i);
      steps.push_back(
          b.load(b.offset(start, distance * heads.strides[1]), b.getF32Type()));
    }
    return {vector::FromElementsOp::create(
        b, CodeBuilder::getVectorType(count, b.getF32Type()), steps)};
  };
  return b.choose((first + (count - 1)).isLess(end),
                  CodeBuilder::getVectorType(count, b.getF32Type()),
                  [&] { return gather(true); },
                  [&] { return gather(false); })[0];
}

Index AttentionPhase::countKeys(Index sample, Index head, Index query) const {
  Index all = b.index(getHeadsSizes(Role::Keys)[1]);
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
  Value loadCodes(Role role, Index sample, Index token, Index head, int offset);
  void packTokens(Role role, Index sample, Index first, Index end, Index head);
  void storeKeys(ValueRange pair, Index sample, Index head, Index key);
  void storeValues(ValueRange pair, Index sample, Index head, Index key);

  int64_t group = context.target.lanes;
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

/// Returns those of a cache as `roundRow` would.
Value Packer::loadCodes(Role role, Index sample, Index token, Index head,
                        int offset) {
  Value codes = b.convertIntegers(loadHead(role, sample, token, head), 32,
                                  /*isSigned=*/true);
  return b.emit<arith::AddIOp>(codes, b.constant(codes.getType(), offset));
}

/// Tokens past the `end` repeat the last.
void Packer::packTokens(Role role, Index sample, Index first, Index end,
                        Index head) {
  bool isKey = role == Role::Keys;
  auto getToken = [&](Index number) { return (first + number).min(end - 1); };
  Value steps, factors;
  if (op.readsCache()) {
    steps = gatherSteps(role, sample, first, end, head, group);
  } else {
    RowScales scales = RowScales::find(
        context, llvm::map_to_vector(llvm::seq(group), [&](int64_t i) {
          return loadHead(role, sample, getToken(b.index(i)), head);
        }));
    steps = scales.steps;
    factors = context.getThreadMemory(4 * group);
    b.store(factors, scales.factors);
  }
  b.store(locate(isKey ? KeySteps : ValueSteps, sample, head, first), steps);

  auto getCodes = [&](Index number) {
    int offset = isKey ? keyOffset : 0;
    if (!factors)
      return loadCodes(role, sample, getToken(number), head, offset);
    Value factor = b.load(b.offset(factors, number * 4), b.getF32Type());
    return roundRow(b, loadHead(role, sample, getToken(number), head), factor,
                    offset);
  };
  b.loop(0, (end - first).min(group), 2, [&](Index number) {
    Values pair = {getCodes(number), getCodes(number + 1)};
    isKey ? storeKeys(pair, sample, head, first + number)
          : storeValues(pair, sample, head, first + number);
  });
}

TaskCounter Packer::emit() {
  TaskCounter countTasks =
      context.splitWork(layout.shapes[ValueCodes], /*cost=*/8);
  for (Role role : {Role::Keys, Role::Values}) {
    Sizes shape = getHeadsSizes(role);
    bool skipsPadding = lengths && !op.readsCache() &&
                        countsTokens(op.getLengths(), op.getOperand(role));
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
  if (fewQueries == 0)
    return countTasks;
  return [countTasks, few = fewQueries,
          queries = context.getLoopShape(op)[1]](const Frame &frame) {
    CodeBuilder &entry = *frame.batch.builder;
    return entry.select(entry.index(queries).isLess(few), 0, countTasks(frame));
  };
}

TaskCounter codegen::emitAttention(KernelContext &context, AttentionOp op) {
  return context.isSecondPhase ? emitQueries(context, op)
                               : Packer(context, op).emit();
}
