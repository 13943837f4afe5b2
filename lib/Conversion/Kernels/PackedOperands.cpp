//===- PackedOperands.cpp - Reading packed weights ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "PackedProduct.h"

#include "Floats.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

PackedOperands::PackedOperands(KernelContext &context, PackedOp op)
    : layout(op.getShape()), bits(getShape(op.getCodes())[2]),
      block(static_cast<int64_t>(op.getBlock())),
      codes(context.getView(op.getCodes())), b(context.b) {
  for (Value parameter : op.getParameters())
    parameters.push_back(context.getView(parameter));
}

Value PackedOperands::loadQuad(const PanelLanes &lanes, Index group,
                               int64_t quad) const {
  Value line =
      b.offset(locateGroup(lanes.panel, group),
               lanes.first * 4 + quad * bits / 8 * PackedLayout::kLineBytes);
  Value words =
      b.load(line, CodeBuilder::getVectorType(lanes.count, b.getI32Type()));
  if (bits == 4) {
    Type type = words.getType();
    if (quad % 2 == 1)
      words = b.emit<arith::ShRUIOp>(words, b.constant(type, 4));
    words = b.emit<arith::AndIOp>(words, b.constant(type, 0x0F0F0F0F));
  }
  return b.reinterpret(words, b.getI8Type());
}

Value PackedOperands::loadParameters(size_t number, const PanelLanes &lanes,
                                     Index block) const {
  return parameters[number].load(
      b, Lanes::alongLastAxis({lanes.panel, block, lanes.first}, lanes.count));
}

Value PackedOperands::loadFloats(size_t number, const PanelLanes &lanes,
                                 Index block, double otherwise) const {
  Type type = CodeBuilder::getVectorType(lanes.count, b.getF32Type());
  if (number >= parameters.size())
    return b.constant(type, otherwise);
  Value stored = loadParameters(number, lanes, block);
  if (stored.getType() == type)
    return stored;
  return b.emit<arith::SIToFPOp>(
      type, b.convertIntegers(stored, 32, /*isSigned=*/true));
}

Value PackedOperands::loadScales(const PanelLanes &lanes, Index block) const {
  return loadFloats(0, lanes, block, 1);
}

Value PackedOperands::loadZeros(const PanelLanes &lanes, Index block) const {
  return loadFloats(1, lanes, block, bits == 4 ? PackedLayout::kNibbleZero : 0);
}

Value PackedOperands::loadColumn(Index channel, Index first) const {
  constexpr int64_t kGroup = PackedLayout::kGroup, kLeastBlock = 16;
  PanelLanes lane = {channel / PackedLayout::kPanel,
                     channel % PackedLayout::kPanel, 1};
  Values quads, halves;
  for (int64_t quad : llvm::seq(kGroup / 4))
    quads.push_back(loadQuad(lane, first / kGroup, quad));
  Type type = CodeBuilder::getVectorType(kLeastBlock, b.getF32Type());
  for (int64_t start = 0; start < kGroup; start += kLeastBlock) {
    Value own = b.convertIntegers(b.takeLanes(quads, start, kLeastBlock), 32,
                                  /*isSigned=*/true);
    Index number = (first + start) / block;
    Shape repeats(kLeastBlock, 0);
    Floats steps = Floats{b, b.emit<arith::SIToFPOp>(type, own)} -
                   b.shuffle(loadZeros(lane, number), repeats);
    Value weights =
        (steps * b.shuffle(loadScales(lane, number), repeats)).value;

    // A product with a factor is an integer, which wraps.
    if (!parameters.empty() && parameters.front().kind == ElementKind::I8) {
      Value bytes = b.convertIntegers(
          b.emit<arith::FPToSIOp>(own.getType(), weights), 8, true);
      weights =
          b.emit<arith::SIToFPOp>(type, b.convertIntegers(bytes, 32, true));
    }
    halves.push_back(weights);
  }
  return b.takeLanes(halves, 0, kGroup);
}
