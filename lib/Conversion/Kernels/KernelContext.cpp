//===- KernelContext.cpp - The inside of a kernel's function --------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "KernelContext.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

std::string Phase::getName() const {
  Operation *anchor = KernelOp(kernel).getAnchor();
  StringRef family = anchor ? anchor->getName().stripDialect() : "copy";
  return (family + "_" + Twine(step) + (isSecond ? "_finish" : "")).str();
}

Values codegen::getFrameTensors(KernelOp kernel) {
  Values tensors = {kernel.getResult()};
  llvm::append_range(tensors, kernel.getInputs());
  llvm::append_range(tensors, kernel.getSideResults());
  return tensors;
}

/// Returns null for an input or a constant.
static BufferAttr getBuffer(Value tensor) {
  Value source = lookThroughReshapes(tensor);
  return source.getDefiningOp<KernelOp>() ? KernelOp::getBufferOf(source)
                                          : nullptr;
}

KernelContext::KernelContext(const Phase &phase, const Frame &frame, Index task)
    : b(*task.builder), kernel(phase.kernel), isSecondPhase(phase.isSecond),
      target(getTarget(kernel->getParentOfType<FuncOp>())), sizes(*phase.sizes),
      chunk(getChunk(kernel->getParentOfType<FuncOp>())), frame(frame),
      batch(frame.batch), task(task), parameters(phase.parameters),
      weights(phase.weights) {
  for (auto [tensor, pointer] :
       llvm::zip_equal(getFrameTensors(kernel), frame.tensors))
    views.push_back(makeView(tensor, pointer));
}

View KernelContext::makeView(Value tensor, Value pointer) {
  BufferAttr buffer = getBuffer(tensor);
  bool inWorkspace = buffer && buffer.getSpace() != Space::Result;
  ArrayRef<int64_t> halo = buffer ? buffer.getHalo() : ArrayRef<int64_t>();
  ElementKind kind = getElementKind(tensor);
  Sizes strides = getStrides(buffer ? getBufferShape(tensor, sizes, buffer)
                                    : sizes.getSizes(tensor),
                             getElementSize(kind));
  // A ring's rows are of one sample, unless they are the samples.
  if (buffer && buffer.getSpace() == Space::Ring && strides.size() > 2)
    strides.front() = 0;
  if (buffer && !buffer.getChannels().empty())
    pointer = b.offset(pointer, buffer.getChannels().front() * strides.back());
  if (!halo.empty())
    pointer = b.offset(pointer, halo[0] * strides[1] + halo[1] * strides[2]);
  View view = {pointer, kind, strides};
  if (isBits(tensor))
    view.bits = inWorkspace && !strides.empty() ? View::Bits::Packed
                                                : View::Bits::InBytes;
  return view;
}

Sizes KernelContext::getLoopShape(Value tensor) const {
  Sizes shape = sizes.getSizes(tensor);
  if (chunk == 1 && !shape.empty())
    shape.front() = KernelSizes::withBatch(shape.front(), 1);
  return shape;
}

std::pair<Size, Size> KernelContext::getColumnPads(WindowOp op) const {
  WindowAxis columns = op.getWindow().columns;
  auto rule = op->getAttrOfType<AutoPadAttr>("auto_pad");
  if (!rule)
    return {columns.padBefore, columns.padAfter};
  Size size = sizes.getSizes(op->getOperand(0))[2];
  Size lastStart = (size - 1).floorDiv(columns.stride) * columns.stride;
  Size total = (lastStart + columns.getSpan() - size).max(0);
  Size before = (total + (rule.getValue() == AutoPad::SameLower)).floorDiv(2);
  return {before, total - before};
}

Index KernelContext::countEarlier(const Size &count) const {
  return count.dependsOn(KernelSizes::kBatch)
             ? b.index(frame.firstSample) * KernelSizes::withBatch(count, 1)
             : b.index(0);
}

Index KernelContext::countUsedRows(Index sample, Index rows) const {
  std::optional<uint64_t> number = KernelOp(kernel).getUsedRows();
  if (!number)
    return rows;
  return b.loadIndex(views[1 + *number].locate(b, sample), 0).max(1).min(rows);
}

Value KernelContext::addWeights(
    int64_t size, function_ref<void(MutableArrayRef<char>)> fill) {
  assert(weights && "only a layer has weights");
  int64_t offset = weights->reserve(size, kBufferAlignment);
  fill(weights->getBytes().drop_front(offset));
  return b.offset(frame.weights, offset);
}

Value KernelContext::addParameters(StringRef bytes, int64_t alignment) {
  int64_t offset = parameters->reserve(std::ssize(bytes), alignment);
  llvm::copy(bytes, parameters->getBytes().begin() + offset);
  return b.offset(frame.parameters, offset);
}

Value KernelContext::addScalar(const void *value, Type type) {
  unsigned size = type.getIntOrFloatBitWidth() / CHAR_BIT;
  return b.load(addParameters({static_cast<const char *>(value), size}, size),
                type);
}

Value KernelContext::addParameter(float value) {
  return addScalar(&value, b.getF32Type());
}

Value KernelContext::addParameter(int32_t value) {
  return addScalar(&value, b.getI32Type());
}

Value KernelContext::addParameter(int64_t value) {
  return addScalar(&value, b.getI64Type());
}

bool KernelContext::ownsHalo() {
  BufferAttr buffer = kernel.getBufferAttr();
  return !buffer.getHalo().empty() && !writesIntoConcat(kernel) &&
         buffer.getSpace() != Space::Ring && !isSecondPhase;
}

Value KernelContext::loadPadding() {
  // A float's zero has the bits of an integer's.
  return b.emit<arith::TruncIOp>(
      b.getIntegerType(countBits(getElementKind(kernel))),
      addParameter(isFloat(kernel) || isBits(kernel)
                       ? 0
                       : getQuantParams(kernel).zeroPoint));
}

void KernelContext::fillHalo(const TaskCounter &countTasks) {
  ArrayRef<int64_t> halo = kernel.getBufferAttr().getHalo();
  int64_t top = halo[0], left = halo[1], bottom = halo[2], right = halo[3];
  const View &result = getResultView();
  Sizes shape = getLoopShape(kernel);
  Size rowBytes = result.strides[1], pixelBytes = result.strides[2];
  int64_t size = getElementSize(result.kind);

  Value zero = loadPadding();
  auto fill = [&](const Size &start, const Size &rows, const Size &bytes) {
    if (rows == 0 || bytes == 0)
      return;
    View margins = {b.offset(result.pointer, start),
                    result.kind,
                    {result.strides[0], rowBytes, size}};
    forEachVector(countTasks, {shape[0], rows, bytes.floorDiv(size)},
                  target.lanes * 4 / size, [&](const Lanes &lanes) {
                    margins.store(b, lanes, b.splat(zero, lanes.count));
                  });
  };
  // In memory, one row's right margin runs on into the next row's left.
  Size before = top * rowBytes + left * pixelBytes;
  Size rowEnd = shape[2] * pixelBytes;
  fill(-before, 1, before);
  fill(rowEnd, shape[1] - 1, (right + left) * pixelBytes);
  fill((shape[1] - 1) * rowBytes + rowEnd, 1,
       right * pixelBytes + bottom * rowBytes);
}
