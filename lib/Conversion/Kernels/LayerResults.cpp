//===- LayerResults.cpp - From a layer's sums to its stores ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "LayerResults.h"

#include "Codes.h"

#include "qkit/Schedule/Bits.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

namespace {
/// Turns counts of differing bits into sums, as `Schedule/Bits.h` explains.
class CountConverter {
public:
  CountConverter(KernelContext &context, BinaryOp op);
  Value operator()(const Lanes &lanes, Value counts) const;

private:
  CodeBuilder &b;
  /// By the class of the row, that of the column, and the channel.
  View bases;
  /// The class of each row and of each column, where padding matters.
  SmallVector<Value, 2> classes;
  bool isSigned, givesFloats;
};
} // namespace

/// AVX2 cannot convert a vector of `i64`. But below 2^51, adding one to the
/// bits of this double adds it to the value, and exactly so.
static Value convertLongSums(CodeBuilder &b, Value sums) {
  Value offset = b.constant(
      cast<VectorType>(sums.getType()).clone(b.getF64Type()), 0x1.8p52);
  Value raised =
      b.emit<arith::AddIOp>(sums, b.reinterpret(offset, b.getI64Type()));
  return b.convertFloats(
      b.emit<arith::SubFOp>(b.reinterpret(raised, b.getF64Type()), offset),
      ElementKind::F32);
}

void LayerResults::bindRequantization(KernelContext &context, WeightedOp op,
                                      SumBound boundSum) {
  Value result = op->getResult(0);
  float inputScale = getQuantParams(op.getInput()).scale;
  Tensor factors(ElementKind::F32, getShape(result).back());
  double bound = 0, largestSum = 0;
  for (auto [index, factor] : llvm::enumerate(factors.getValues<float>())) {
    auto channel = static_cast<int64_t>(index);
    factor = getRatio(
        inputScale * getQuantParams(op.getWeights(), channel).scale, result);
    // The 1 keeps an infinite factor from giving a bound of NaN.
    double sum = boundSum(channel) + 1;
    largestSum = std::max(largestSum, sum);
    bound = std::max(bound, sum * factor);
  }
  ratios =
      View{context.addParameters(factors.getBytes()), ElementKind::F32, {4}}
          .broadcast(factors.getShape(), getShape(result).size());

  std::optional<Rescaler> rescale;
  if (auto conv = dyn_cast<ConvOp>(*op); conv && conv.getResidual()) {
    residual = context.getView(conv.getResidual());
    bound += rescale.emplace(context, conv.getResidual(), result).bound;
  }
  bool takesDoubles = largestSum < 0x1p51 && context.target.hasAvx2() &&
                      context.target.lanes < 16;
  finish = [&b = b, takesDoubles, rescale,
            round = Rounder(context, result, bound)](const Lanes &, Value sums,
                                                     const Operands &operands) {
    Value values =
        takesDoubles && getElementTypeOrSelf(sums).isInteger(64)
            ? convertLongSums(b, sums)
            : b.emit<arith::SIToFPOp>(operands.ratios.getType(), sums);
    values = b.emit<arith::MulFOp>(values, operands.ratios);
    if (rescale)
      values = b.emit<arith::AddFOp>(values, (*rescale)(operands.residual));
    return round(values);
  };
}

CountConverter::CountConverter(KernelContext &context, BinaryOp op)
    : b(context.b), isSigned(op.getLevels() == Levels::PlusMinusOne),
      givesFloats(isFloat(op->getResult(0))) {
  Tensor weights = *matchConstant(op.getWeights());
  int64_t outputs = weights.getShape().front();
  std::array<WindowClasses, 2> axes;
  if (auto conv = dyn_cast<BinaryConvOp>(*op); conv && isSigned) {
    auto [rows, columns] = conv.getWindow();
    ArrayRef<int64_t> image = getShape(conv.getInput()),
                      result = getShape(conv);
    axes = {{{rows, image[1], result[1]}, {columns, image[2], result[2]}}};
    for (const WindowClasses &axis : axes)
      classes.push_back(context.addParameters(
          Tensor::borrow(ElementKind::I32, std::ssize(axis.classOfOutput),
                         axis.classOfOutput.data())
              .getBytes()));
  } else {
    weights = weights.reshape({outputs, 1, 1, op.getDepth()});
  }
  Tensor values = isSigned
                      ? computeSignedBases(weights, axes[0], axes[1])
                      : computeUnsignedBases(weights).reshape({1, 1, outputs});
  bases = {context.addParameters(values.getBytes()), ElementKind::I32,
           getStrides(toSizes(values.getShape()), 4)};
}

Value CountConverter::operator()(const Lanes &lanes, Value counts) const {
  Indices at = {b.index(0), b.index(0), lanes.start.back()};
  for (auto [axis, table] : llvm::enumerate(classes))
    at[axis] = b.loadIndex(table, lanes.start[axis + 1], ElementKind::I32);
  Value sums = bases.load(b, Lanes::alongLastAxis(at, lanes.count));
  if (counts.getType() != sums.getType())
    counts = b.emit<arith::ExtUIOp>(sums.getType(), counts);
  if (isSigned)
    counts = b.emit<arith::AddIOp>(counts, counts);
  sums = b.emit<arith::SubIOp>(sums, counts);
  if (!givesFloats)
    return sums;
  return b.emit<arith::SIToFPOp>(
      CodeBuilder::getVectorType(lanes.count, b.getF32Type()), sums);
}

LayerResults::LayerResults(KernelContext &context, LayerOp op,
                           SumBound boundSum)
    : b(context.b), epilogue(context) {
  if (auto binary = dyn_cast<BinaryOp>(*op))
    finish = [convert = CountConverter(context, binary)](
                 const Lanes &lanes, Value counts, const Operands &) {
      return convert(lanes, counts);
    };
  else if (getElementType(op->getResult(0)).isInteger())
    finish = [&b = b](const Lanes &, Value sums, const Operands &) {
      return b.convertIntegers(sums, 32, /*isSigned=*/true);
    };
  else if (!isFloat(op.getInput()))
    bindRequantization(context, cast<WeightedOp>(*op), boundSum);
  else
    finish = [](const Lanes &, Value sums, const Operands &) { return sums; };
}

void LayerResults::emit(const Lanes &lanes, Value sums,
                        Operands operands) const {
  if (!operands.ratios)
    operands.ratios = loadRatios(lanes);
  if (!operands.residual)
    operands.residual = loadResidual(lanes);
  epilogue.emit(lanes, finish(lanes, sums, operands),
                operands.others.value_or(Epilogue::Vectors()));
}

void LayerResults::emitPixel(Indices at, ArrayRef<Value> vectors,
                             int64_t count) const {
  // LLVM makes poor code of a vector that takes three registers.
  int64_t lanes = CodeBuilder::countLanes(vectors.front());
  int64_t first = llvm::divideCeilSigned(count, lanes) == 3 ? 2 * lanes : count;
  emit(Lanes::alongLastAxis(at, first), b.takeLanes(vectors, 0, first));
  if (first == count)
    return;
  at.back() = at.back() + first;
  emit(Lanes::alongLastAxis(at, count - first),
       b.takeLanes(vectors[2], 0, count - first));
}

void LayerResults::forBlock(const PanelLayout &panels, Index block,
                            function_ref<void(Index, int64_t)> body) const {
  bool hasGroups = panels.blocks > panels.groupBlocks;
  Index inGroup = hasGroups ? block % panels.groupBlocks : block;
  Index channel = inGroup * panels.blockChannels;
  if (hasGroups)
    channel = channel + block / panels.groupBlocks * panels.groupChannels;

  int64_t rest = panels.groupChannels % panels.blockChannels;
  if (rest == 0 || panels.groupBlocks == 1)
    return body(channel, std::min(panels.groupChannels, panels.blockChannels));
  b.branch(
      inGroup.equals(panels.groupBlocks - 1), [&] { body(channel, rest); },
      [&] { body(channel, panels.blockChannels); });
}
