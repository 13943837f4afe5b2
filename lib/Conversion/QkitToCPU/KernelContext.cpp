//===- KernelContext.cpp - One kernel, being emitted ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "KernelContext.h"

#include "qkit/Runtime/Abi.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::cpu;

/// Returns null for an input or a constant.
static BufferAttr getBuffer(Value tensor) {
  Value source = lookThroughReshapes(tensor);
  return source.getDefiningOp<KernelOp>() ? KernelOp::getBufferOf(source)
                                          : nullptr;
}

KernelContext::KernelContext(CodeBuilder &builder, KernelOp kernel,
                             FuncOp function, WeightsBlob &blob)
    : b(builder), kernel(kernel),
      target(getTarget(kernel->getParentOfType<FuncOp>())),
      chunk(getChunk(kernel->getParentOfType<FuncOp>())),
      batch(b.index(function.getArgument(1))),
      task(b.index(function.getArgument(2))),
      frame(kernel, function.getArgument(0), batch), blob(blob),
      parametersOffset(blob.reserve(0, kBufferAlignment)),
      parameters(frame.loadPointer(Frame::kParameters)),
      result(loadView(kernel.getResult(), Frame::kResult)) {
  for (ValueRange tensors :
       {ValueRange(kernel.getInputs()), ValueRange(kernel.getSideResults())})
    for (Value tensor : tensors)
      views.push_back(
          loadView(tensor, Frame::kFirstOperand + std::ssize(views)));
}

View KernelContext::loadView(Value tensor, int64_t slot) {
  BufferAttr buffer = getBuffer(tensor);
  bool inWorkspace = buffer && buffer.getSpace() == Space::Workspace;
  ArrayRef<int64_t> halo = buffer ? buffer.getHalo() : ArrayRef<int64_t>();
  ElementKind kind = getElementKind(tensor);
  Shape strides = getDenseStrides(
      (inWorkspace ? getWorkspaceShape : getStoredShape)(tensor, chunk, halo),
      getElementSize(kind));
  Value pointer = frame.loadPointer(slot);
  if (!halo.empty())
    pointer = b.offset(pointer, halo[0] * strides[1] + halo[1] * strides[2]);
  View view = {pointer, kind, strides};
  if (isBits(tensor))
    view.bits = inWorkspace && !strides.empty() ? View::Bits::Packed
                                                : View::Bits::InBytes;
  return view;
}

View KernelContext::getView(Value argument) const {
  return views[cast<BlockArgument>(argument).getArgNumber()];
}

Shape KernelContext::getLoopShape(Value tensor) const {
  return chunk == 1 ? getStoredShape(tensor, chunk) : Shape(getShape(tensor));
}

Indices KernelContext::getExtents(ArrayRef<int64_t> shape, Index samples) {
  Indices extents;
  for (int64_t size : shape)
    extents.push_back(size == kDynamic ? samples
                                       : samples.builder->index(size));
  return extents;
}

TaskCounter KernelContext::splitWork(ArrayRef<int64_t> shape, int64_t cost) {
  // A few microseconds, which repays handing it to another thread.
  constexpr int64_t kTaskCost = 1 << 16;
  return [shape = Shape(shape), cost](const Frame &frame) {
    constexpr int64_t kMostTasks = 1 << 12;
    Index elements =
        frame.batch.builder->multiply(getExtents(shape, frame.batch));
    return elements.divideUp(llvm::divideCeilSigned(kTaskCost, cost))
        .min(kMostTasks);
  };
}

std::pair<Index, Index> KernelContext::getShare(const TaskCounter &countTasks,
                                                Index count) {
  Index tasks = countTasks(frame), begin = count * task / tasks;
  return {begin, count * (task + 1) / tasks};
}

void KernelContext::forEachInShare(const TaskCounter &countTasks,
                                   ArrayRef<Index> grid,
                                   function_ref<void(Indices)> body) {
  auto [begin, end] = getShare(countTasks, b.multiply(grid));
  b.loop(begin, end, 1, [&](Index point) { body(delinearize(point, grid)); });
}

Value KernelContext::addParameters(StringRef bytes) {
  return b.offset(parameters,
                  blob.append(bytes, kBufferAlignment) - parametersOffset);
}

Value KernelContext::addParameters(
    int64_t size, function_ref<void(MutableArrayRef<char>)> fill) {
  int64_t offset = blob.reserve(size, kBufferAlignment);
  fill(blob.getBytes().drop_front(offset));
  return b.offset(parameters, offset - parametersOffset);
}

Value KernelContext::addScalar(const void *value, Type type) {
  unsigned size = type.getIntOrFloatBitWidth() / CHAR_BIT;
  int64_t offset = blob.append({static_cast<const char *>(value), size}, size);
  return b.load(b.offset(parameters, offset - parametersOffset), type);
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

TaskCounter KernelContext::emitPhases(function_ref<TaskCounter()> first,
                                      function_ref<TaskCounter()> second) {
  TaskCounter secondPhase;
  b.branch(
      frame.loadIndex(Frame::Extra::Phase).equals(0),
      [&] { firstPhase = first(); }, [&] { secondPhase = second(); });
  return secondPhase;
}

void KernelContext::report(Fault::Kind kind, Index position, Index value,
                           Index limit) {
  b.callRuntime(kReportSymbol,
                {frame.loadPointer(Frame::Extra::Context),
                 b.constant(b.getI32Type(), static_cast<int32_t>(kind)),
                 position.value, value.value, limit.value});
}

void KernelContext::fillHalo() {
  ArrayRef<int64_t> halo = kernel.getBufferAttr().getHalo();
  if (halo.empty())
    return;
  int64_t top = halo[0], left = halo[1], bottom = halo[2], right = halo[3];
  Shape shape = getLoopShape(kernel);
  int64_t rowBytes = result.strides[1], pixelBytes = result.strides[2];

  b.branch(task.equals(0), [&] {
    // A float's zero has the bits of an integer's.
    int64_t size = getElementSize(result.kind);
    Value zero = b.emit<arith::TruncIOp>(
        b.getIntegerType(countBits(result.kind)),
        addParameter(isFloat(kernel) || isBits(kernel)
                         ? 0
                         : getQuantParams(kernel).zeroPoint));
    auto fill = [&](Value start, int64_t bytes) {
      b.forEachVector(
          bytes / size, target.lanes * 4 / size, [&](Index i, int64_t lanes) {
            b.store(b.offset(start, i * size), b.splat(zero, lanes));
          });
    };
    b.loop(0, getExtents(shape, batch).front(), 1, [&](Index sample) {
      // In memory, one row's right margin runs on into the next row's left.
      int64_t before = top * rowBytes + left * pixelBytes;
      fill(b.offset(result.locate(b, {sample}), -before), before);
      auto rowEnd = [&](Index row) {
        return result.locate(b, {sample, row, b.index(shape[2])});
      };
      b.loop(0, shape[1] - 1, 1, [&](Index row) {
        fill(rowEnd(row), (right + left) * pixelBytes);
      });
      fill(rowEnd(b.index(shape[1] - 1)),
           right * pixelBytes + bottom * rowBytes);
    });
  });
}
