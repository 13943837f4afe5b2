//===- KernelAnalysis.cpp - Facts about kernels ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/KernelAnalysis.h"

#include "qkit/Dialect/IR/Extents.h"
#include "qkit/Dialect/Transforms/KernelGroups.h"
#include "qkit/Runtime/Abi.h"

using namespace mlir;
using namespace qkit;

bool qkit::canFollow(Operation *anchor, Operation *op) {
  if (isa<ConcatOp, ScatterOp>(anchor) || sumsByChannel(anchor))
    return false;
  // The vectors of these anchors may start in the middle of a byte of bits.
  if (isa<PackBitsOp>(op))
    return !isa<WeightedOp, AxisOp, BatchMatMulOp>(anchor);
  // A lookup is fast only in vectors that are wider than a tile's.
  if (isa<LutOp>(op))
    return !isa<LayerOp, BatchMatMulOp>(anchor);
  return op->hasTrait<Pointwise>();
}

bool qkit::isParameter(OpOperand &operand) {
  auto layer = dyn_cast<LayerOp>(operand.getOwner());
  auto weighted = dyn_cast<WeightedOp>(operand.getOwner());
  return (layer && &operand == &layer.getWeightsMutable()) ||
         (weighted && &operand == &weighted.getBiasMutable());
}

const Target &qkit::getTarget(FuncOp function) {
  return llvm::cantFail(
      lookUpTarget(function->getAttrOfType<StringAttr>(kTargetAttr)));
}

int64_t qkit::getChunk(FuncOp function) {
  return function->getAttrOfType<IntegerAttr>(kChunkAttr).getInt();
}

Shape qkit::getStoredShape(Value tensor, int64_t chunk,
                           ArrayRef<int64_t> halo) {
  Shape shape = withBatch(getShape(tensor), chunk);
  if (!halo.empty()) {
    shape[1] += halo[0] + halo[2];
    shape[2] += halo[1] + halo[3];
  }
  return shape;
}

Shape qkit::getWorkspaceShape(Value tensor, int64_t chunk,
                              ArrayRef<int64_t> halo) {
  Shape shape = getStoredShape(tensor, chunk, halo);
  if (isBits(tensor) && !shape.empty())
    shape.back() = llvm::divideCeilSigned(shape.back(), 8);
  return shape;
}

Shape qkit::getBufferShape(Value tensor, int64_t chunk, BufferAttr buffer) {
  if (buffer.getSpace() == Space::Result)
    return getStoredShape(tensor, chunk);
  Shape shape = getWorkspaceShape(tensor, chunk, buffer.getHalo());
  if (!buffer.getChannels().empty())
    shape.back() = buffer.getChannels().back();
  return shape;
}

bool qkit::writesIntoConcat(KernelOp kernel) {
  return !kernel.getBufferAttr().getChannels().empty() &&
         llvm::any_of(kernel.getResult().getUsers(), [](Operation *user) {
           auto reader = dyn_cast<KernelOp>(user);
           return reader && isa_and_present<ConcatOp>(reader.getAnchor());
         });
}

bool qkit::copiesPixelsInWords(KernelOp kernel) {
  auto conv = dyn_cast_if_present<ConvOp>(kernel.getAnchor());
  return conv && conv.getGroups() == 1 &&
         getStepTraits(kernel.getScheduleAttr().getAlgorithm()).usesTensorCores;
}

bool qkit::isPictureTranspose(Operation *op) {
  constexpr int64_t kMostPlanes = 4;
  auto transpose = dyn_cast_if_present<TransposeOp>(op);
  return transpose &&
         llvm::equal(transpose.getPermutation(), Shape{0, 2, 3, 1}) &&
         getShape(transpose).back() <= kMostPlanes;
}

/// Returns whether a kernel can compute any few rows, from a window of rows.
static bool slidesOverRows(KernelOp kernel) {
  if (isa_and_present<MaxPoolOp, AvgPoolOp>(kernel.getAnchor()))
    return true;
  if (!isa_and_present<ConvOp>(kernel.getAnchor()))
    return false;
  Algorithm algorithm = kernel.getScheduleAttr().getAlgorithm();
  return algorithm != Algorithm::Tiles && !getStepTraits(algorithm).patchSide;
}

bool qkit::canStream(KernelOp kernel) {
  if (getTarget(kernel->getParentOfType<FuncOp>()).isGpu() ||
      !kernel->hasOneUse() || isBits(kernel) ||
      !(slidesOverRows(kernel) || isPictureTranspose(kernel.getAnchor())))
    return false;
  Operation *next = kernel->getNextNode();
  while (isa<ConstantOp>(next))
    next = next->getNextNode();
  OpOperand &use = *kernel->use_begin();
  auto reader = dyn_cast<KernelOp>(next);
  if (!reader || use.getOwner() != reader || !slidesOverRows(reader))
    return false;
  Value input = reader.getBody()->getArgument(use.getOperandNumber());
  return input.hasOneUse() && reader.getAnchor()->getOperand(0) == input;
}

ProductLayout::ProductLayout(BatchMatMulOp op) {
  auto function = op->getParentOfType<FuncOp>();
  int64_t depth = getShape(op.getLhs()).back();
  bool hasCodes = !isFloat(op.getLhs());
  steps = hasCodes ? llvm::divideCeilSigned(depth, 2) : depth;
  blockColumns = 2 * getTarget(function).lanes;
  panels = getStoredShape(op.getRhs(), getChunk(function));
  int64_t blocks = llvm::divideCeilSigned(panels.back(), blockColumns);
  panels.pop_back_n(2);
  panels.append({blocks, steps, blockColumns});
  if (hasCodes &&
      depth * getElementSize(getElementKind(op.getLhs())) != 4 * steps) {
    rows = getStoredShape(op.getLhs(), getChunk(function));
    rows.back() = 2 * steps;
  }
}

int64_t ProductLayout::getRowsOffset() const {
  return llvm::alignTo(4 * countElements(panels), kBufferAlignment);
}

int64_t qkit::getScratchBytes(KernelOp kernel) {
  if (auto op = dyn_cast_if_present<BatchMatMulOp>(kernel.getAnchor()))
    return isTensorCoreProduct(kernel) ? 0 : ProductLayout(op).getSize();
  // The i32 sums of each part of the depth.
  if (ScheduleAttr schedule = kernel.getScheduleAttr();
      schedule && schedule.getSplits() > 1)
    return 4 * schedule.getSplits() *
           countElements(getShape(kernel),
                         getChunk(kernel->getParentOfType<FuncOp>()));
  // An f64 for each channel.
  if (auto op = dyn_cast_if_present<BinarizeWeightsOp>(kernel.getAnchor()))
    return 8 * getShape(op)[op.getAxis()];
  if (auto op =
          dyn_cast_if_present<BinarizeActivationsGradOp>(kernel.getAnchor()))
    return 8 * countElements(getShape(op.getThresholds()));
  return 0;
}
