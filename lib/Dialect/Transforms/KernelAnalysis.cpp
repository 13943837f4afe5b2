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
  if (isa<ConcatOp, RecurrenceOp, RoundRowsOp, ScatterOp, SuppressOp, TopKOp>(
          anchor) ||
      sumsByChannel(anchor))
    return false;
  // The vectors of these anchors may start in the middle of a byte of bits.
  if (isa<PackBitsOp>(op))
    return !isa<WeightedOp, AxisOp, AttentionOp, BatchMatMulOp, HadamardOp,
                PackedOp>(anchor);
  // A lookup is fast only in vectors that are wider than a tile's.
  if (isa<LutOp>(op))
    return !isa<ContractionOp>(anchor);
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

Sizes qkit::getWorkspaceShape(Value tensor, KernelSizes &sizes,
                              ArrayRef<int64_t> halo) {
  Sizes shape = sizes.getSizes(tensor);
  if (!halo.empty()) {
    shape[1] = shape[1] + halo[0] + halo[2];
    shape[2] = shape[2] + halo[1] + halo[3];
  }
  if (isBits(tensor) && !shape.empty())
    shape.back() = shape.back().ceilDiv(8);
  return shape;
}

Sizes qkit::getBufferShape(Value tensor, KernelSizes &sizes,
                           BufferAttr buffer) {
  if (buffer.getSpace() == Space::Result)
    return sizes.getSizes(tensor);
  Sizes shape = getWorkspaceShape(tensor, sizes, buffer.getHalo());
  if (!buffer.getChannels().empty())
    shape.back() = buffer.getChannels().back();
  return shape;
}

Size qkit::getBufferBytes(Value tensor, KernelSizes &sizes, BufferAttr buffer) {
  return multiply(getBufferShape(tensor, sizes, buffer)) *
         getElementSize(getElementKind(tensor));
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
  return conv && conv.getGroups() == 1 && kernel.getSchedule() &&
         getStepTraits(kernel.getScheduleAttr().getAlgorithm()).usesTensorCores;
}

int64_t qkit::countSectorChannels(KernelOp kernel) {
  constexpr int64_t kSectorBytes = 32;
  auto conv = dyn_cast_if_present<ConvOp>(kernel.getAnchor());
  if (!conv || !kernel.getSchedule())
    return 0;
  using enum Algorithm;
  Algorithm algorithm = kernel.getScheduleAttr().getAlgorithm();
  bool isPointwise =
      conv.getGroups() == 1 && llvm::is_contained({Mma, Wgmma}, algorithm) &&
      countElements(getShape(conv.getWeights()).slice(1, 2)) == 1;
  if (!isPointwise && algorithm != ThreadTaps)
    return 0;
  Value input = conv.getInput();
  int64_t channels = getShape(input).back(),
          ofSector = kSectorBytes / getElementSize(getElementKind(input));
  return channels > 2 * ofSector && channels % ofSector != 0
             ? llvm::divideCeilSigned(channels, ofSector) * ofSector
             : 0;
}

bool qkit::isPictureTranspose(Operation *op) {
  constexpr int64_t kMostPlanes = 4;
  auto transpose = dyn_cast_if_present<TransposeOp>(op);
  return transpose &&
         llvm::equal(transpose.getPermutation(), Shape{0, 2, 3, 1}) &&
         ShapedType::isStaticShape(getShape(transpose).drop_front()) &&
         getShape(transpose).back() <= kMostPlanes;
}

/// Returns whether a kernel can compute any few rows, from a window of rows.
static bool slidesOverRows(KernelOp kernel) {
  if (!isa_and_present<WindowOp>(kernel.getAnchor()) ||
      ShapedType::isDynamicShape(
          getShape(kernel.getAnchor()->getOperand(0)).drop_front()))
    return false;
  if (isa_and_present<MaxPoolOp, AvgPoolOp>(kernel.getAnchor()))
    return true;
  if (!isa_and_present<ConvOp>(kernel.getAnchor()) || !kernel.getSchedule())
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

/// Returns whether a kernel may read a little past the end of an operand.
static bool liesInWorkspace(Value argument) {
  Value input = cast<KernelOp>(argument.getParentBlock()->getParentOp())
                    .getInputFor(argument);
  auto writer = input.getDefiningOp<KernelOp>();
  // A CPU's product reads through a transpose, whose input may lie anywhere.
  return writer && input.hasOneUse() &&
         (getTarget(writer->getParentOfType<FuncOp>()).isGpu() ||
          !isa_and_present<TransposeOp>(writer.getAnchor()));
}

ProductLayout::ProductLayout(BatchMatMulOp op, KernelSizes &sizes)
    : blockColumns(2 * getTarget(op->getParentOfType<FuncOp>()).lanes),
      panels(sizes.getSizes(op.getRhs())) {
  Size depth = sizes.getSizes(op.getLhs()).back();
  bool hasCodes = !isFloat(op.getLhs());
  steps = hasCodes ? depth.ceilDiv(2) : depth;
  Size blocks = panels.back().ceilDiv(blockColumns);
  panels.pop_back_n(2);
  panels.append({blocks, steps, blockColumns});
  // The word after an odd row meets a zero.
  if (hasCodes && (getElementKind(op.getLhs()) != ElementKind::I16 ||
                   (depth != 2 * steps && !liesInWorkspace(op.getLhs())))) {
    rows = sizes.getSizes(op.getLhs());
    rows.back() = 2 * steps;
  }
}

Size ProductLayout::getRowsOffset() const {
  return (4 * multiply(panels)).alignTo(kBufferAlignment);
}

AttentionLayout::AttentionLayout(AttentionOp op, KernelSizes &sizes)
    : depth(getTarget(op->getParentOfType<FuncOp>()).byteDotIntrinsic.empty()
                ? 2
                : 4) {
  bool isGpu = getTarget(op->getParentOfType<FuncOp>()).isGpu();
  auto describe = [&](AttentionOp::Role role, Part steps, Part codes) {
    Sizes own = op.toHeadsSizes(role, sizes.getSizes(op.getOperand(role)));
    shapes[steps] = {own[0], op.countHeads(role),
                     own[1].alignTo(isGpu ? kGpuBlock : kBlock), 1};
    shapes[codes] = shapes[steps];
    if (isGpu)
      shapes[codes].back() = own[3].alignTo(kGpuBlock).floorDiv(4);
    else if (role == AttentionOp::Keys)
      shapes[codes].back() = own[3].ceilDiv(depth);
    else
      shapes[codes].back() = own[3].alignTo(kBlock).floorDiv(2);
  };
  describe(AttentionOp::Keys, KeySteps, KeyCodes);
  describe(AttentionOp::Values, ValueSteps, ValueCodes);
}

Size AttentionLayout::getOffset(Part part) const {
  Size words = 0;
  for (const Sizes &shape : ArrayRef(shapes).take_front(part))
    words = words + multiply(shape);
  return 4 * words;
}

int64_t qkit::countFreeTaps(ResizeOp op) {
  if (getShape(op.getInput())[op.getAxis()] != kDynamic &&
      getShape(op)[op.getAxis()] != kDynamic)
    return 0;
  if (!op.interpolates())
    return 1;
  return op.getFilter() == Filter::Linear ? 2 : 4;
}

Size qkit::getScratchBytes(KernelOp kernel, KernelSizes &sizes) {
  // An i64 and an f32 for each tap.
  if (auto op = dyn_cast_if_present<ResizeOp>(kernel.getAnchor()))
    return 12 * countFreeTaps(op) * sizes.getSizes(op)[op.getAxis()];
  if (auto op = dyn_cast_if_present<BatchMatMulOp>(kernel.getAnchor()))
    return isTensorCoreProduct(kernel) ? 0 : ProductLayout(op, sizes).getSize();
  // Even with no key, it has two phases.
  if (auto op = dyn_cast_if_present<AttentionOp>(kernel.getAnchor()))
    return AttentionLayout(op, sizes).getOffset(AttentionLayout::End) + 1;
  // The i32 sums of each part of the depth.
  if (ScheduleAttr schedule = kernel.getScheduleAttr();
      schedule && schedule.getSplits() > 1)
    return 4 * schedule.getSplits() * multiply(sizes.getSizes(kernel));
  // An f64 for each channel.
  if (auto op = dyn_cast_if_present<BinarizeWeightsOp>(kernel.getAnchor()))
    return 8 * getShape(op)[op.getAxis()];
  if (auto op =
          dyn_cast_if_present<BinarizeActivationsGradOp>(kernel.getAnchor()))
    return 8 * countElements(getShape(op.getThresholds()));
  return 0;
}

Size qkit::getPlannedBytes(const Size &bytes, FuncOp function) {
  // A GPU's chunk is far more than most batches need.
  Size whole = KernelSizes::withBatch(bytes, getChunk(function));
  return whole.isStatic() && !getTarget(function).isGpu() ? whole : bytes;
}

/// Returns how far the last strip of a matrix register may run past its input.
static int64_t getStripOverhang(KernelOp kernel) {
  ScheduleAttr schedule = kernel.getScheduleAttr();
  if (!schedule || schedule.getAlgorithm() != Algorithm::Tiles)
    return 0;
  Value input = kernel.getAnchor()->getOperand(0);
  auto conv = dyn_cast<ConvOp>(kernel.getAnchor());
  return schedule.getPixels() * (conv ? conv.getStrides().back() : 1) *
         getShape(input).back() * getElementSize(getElementKind(input));
}

SmallVector<Sizes, 0> qkit::getSlots(FuncOp function, KernelSizes &sizes) {
  SmallVector<Sizes, 0> slots;
  auto add = [&](BufferAttr buffer, const Size &bytes) {
    auto number = static_cast<size_t>(buffer.getPosition());
    slots.resize(std::max(slots.size(), number + 1));
    if (!llvm::is_contained(slots[number], bytes))
      slots[number].push_back(bytes);
  };
  auto isSlot = [](BufferAttr buffer) {
    return buffer && buffer.getSpace() == Space::Slot;
  };
  int64_t overhang = 0;
  for (KernelOp kernel : function.getOps<KernelOp>()) {
    for (Value result : kernel->getResults())
      if (BufferAttr buffer = KernelOp::getBufferOf(result); isSlot(buffer))
        add(buffer, getBufferBytes(result, sizes, buffer));
    if (isSlot(kernel.getScratchAttr()))
      add(kernel.getScratchAttr(), getScratchBytes(kernel, sizes));
    overhang = std::max(overhang, getStripOverhang(kernel));
  }
  if (!slots.empty())
    slots.push_back({overhang + kOverreadBytes});
  return slots;
}
