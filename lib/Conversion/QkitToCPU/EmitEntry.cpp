//===- EmitEntry.cpp - The function that runs a model ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "EmitEntry.h"

#include "qkit/Dialect/IR/Extents.h"
#include "qkit/Runtime/Abi.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::cpu;
using Extra = Frame::Extra;

namespace {
class EntryEmitter {
public:
  EntryEmitter(FuncOp model, WeightsBlob &blob);
  void emit(ArrayRef<Launch> launches);

private:
  Value locate(Value tensor, Index firstSample);
  Index getLength(Value tensor);
  Value locateBags(KernelOp kernel, SparseLengthsReduceOp op, int64_t step);
  void storeExtras(KernelOp kernel, const Frame &frame, Index firstSample);
  void emitLaunch(Launch launch, int64_t step, const Frame &frame,
                  Value arguments, Index firstSample);

  FuncOp model;
  CodeBuilder b;
  DenseMap<Value, int64_t> constantOffsets;
  DenseMap<Operation *, Value> boundaries;
  /// The arguments of the entry.
  Value runContext, weights, workspace, buffers, extents;
  Index batch;
};
} // namespace

EntryEmitter::EntryEmitter(FuncOp model, WeightsBlob &blob)
    : model(model), b(UnknownLoc::get(model.getContext()), model) {
  for (ConstantOp constant : model.getOps<ConstantOp>())
    constantOffsets[constant] = blob.appendLast(constant.getTensor());

  FuncOp entry = b.beginFunction(
      kEntrySymbol, SmallVector<Type>(5, b.getPointerType()), b.getI32Type());
  entry->setAttr(kWorkspaceAttr, model->getAttr(kWorkspaceAttr));
  runContext = entry.getArgument(0);
  weights = entry.getArgument(1);
  workspace = entry.getArgument(2);
  buffers = entry.getArgument(3);
  extents = entry.getArgument(4);
  batch =
      hasBatch(model) ? b.index(b.load(extents, b.getI64Type())) : b.index(1);
}

/// Returns the address of `tensor` for the chunk that starts at `firstSample`.
Value EntryEmitter::locate(Value tensor, Index firstSample) {
  tensor = lookThroughReshapes(tensor);
  if (tensor.getDefiningOp<ConstantOp>())
    return b.offset(weights, constantOffsets.at(tensor));

  int64_t position = 0;
  if (tensor.getDefiningOp<KernelOp>()) {
    BufferAttr buffer = KernelOp::getBufferOf(tensor);
    if (buffer.getSpace() == Space::Workspace)
      return b.offset(workspace, buffer.getPosition());
    position = model.getNumArguments() + buffer.getPosition();
  } else {
    position = cast<BlockArgument>(tensor).getArgNumber();
  }
  Value start =
      b.load(b.offset(buffers, position * kPointerBytes), b.getPointerType());
  if (!isBatch(getShape(tensor)) || getExtent(tensor) != Extent::Batch)
    return start;
  return b.offset(start,
                  firstSample * (countElements(getShape(tensor)) *
                                 getElementSize(getElementKind(tensor))));
}

/// Returns the first dimension of a table or a list.
Index EntryEmitter::getLength(Value tensor) {
  if (int64_t size = getShape(tensor).front(); size != kDynamic)
    return b.index(size);
  int64_t position = 1 + cast<BlockArgument>(tensor).getArgNumber();
  return b.index(b.load(b.offset(extents, position * 8), b.getI64Type()));
}

/// A chunk cannot know where its bags start without those before it, so the
/// runtime finds the bags of the whole batch first.
Value EntryEmitter::locateBags(KernelOp kernel, SparseLengthsReduceOp op,
                               int64_t step) {
  Value segments = kernel.getInputFor(op.getSegments());
  Index indices = getLength(kernel.getInputFor(op.getIndices()));
  // The fields of a `BagList`.
  Values fields = {locate(segments, b.index(0)),
                   b.index(getElementSize(getElementKind(segments))).value,
                   b.index(op.getSplit() != Split::Lengths).value,
                   b.index(op.getSplit() == Split::Boundaries).value,
                   KernelContext::getExtents(getShape(op), batch).front().value,
                   indices.value,
                   op.getWeights()
                       ? getLength(kernel.getInputFor(op.getWeights())).value
                       : indices.value};
  Value list = b.allocateWords(std::ssize(fields));
  for (int64_t i = 0; i < std::ssize(fields); ++i)
    b.store(b.offset(list, i * kPointerBytes), fields[i]);
  return b.callRuntime(kLocateBagsSymbol,
                       {runContext, b.index(step).value, list},
                       b.getPointerType());
}

void EntryEmitter::storeExtras(KernelOp kernel, const Frame &frame,
                               Index firstSample) {
  if (BufferAttr scratch = kernel.getScratchAttr())
    frame.store(Extra::Scratch, b.offset(workspace, scratch.getPosition()));
  if (!isa_and_present<BagOp, RowwiseQuantizeOp>(kernel.getAnchor()))
    return;
  frame.store(Extra::Context, runContext);
  frame.store(Extra::FirstSample, firstSample.value);
  auto op = dyn_cast<BagOp>(kernel.getAnchor());
  if (!op)
    return;
  frame.store(Extra::Rows, getLength(kernel.getInputFor(op.getTable())).value);
  if (Value all = boundaries.lookup(kernel)) {
    frame.store(Extra::Indices,
                getLength(kernel.getInputFor(op.getIndices())).value);
    frame.store(Extra::Boundaries, isBatch(getShape(kernel))
                                       ? b.offset(all, firstSample * 8)
                                       : all);
  }
}

void EntryEmitter::emitLaunch(Launch launch, int64_t step, const Frame &frame,
                              Value arguments, Index firstSample) {
  auto &[kernel, function, parametersOffset, phases] = launch;
  frame.store(Frame::kParameters, b.offset(weights, parametersOffset));
  frame.store(Frame::kResult, locate(kernel, firstSample));
  int64_t slot = Frame::kFirstOperand;
  for (ValueRange tensors :
       {ValueRange(kernel.getInputs()), ValueRange(kernel.getSideResults())})
    for (Value tensor : tensors)
      frame.store(slot++, locate(tensor, firstSample));
  storeExtras(kernel, frame, firstSample);

  for (int64_t phase = 0; phase < std::ssize(phases); ++phase) {
    if (phases.size() > 1)
      frame.store(Extra::Phase, b.index(phase).value);
    b.callRuntime(kLaunchSymbol,
                  {runContext, b.index(step).value,
                   func::ConstantOp::create(b, function.getFunctionType(),
                                            function.getName()),
                   arguments, frame.batch.value, phases[phase](frame).value});
  }
}

void EntryEmitter::emit(ArrayRef<Launch> launches) {
  int64_t slots = 0;
  for (int64_t step = 0; step < std::ssize(launches); ++step) {
    KernelOp kernel = launches[step].kernel;
    slots = std::max(slots, Frame(kernel, nullptr, batch).getSlot(Extra::End));
    if (auto op =
            dyn_cast_if_present<SparseLengthsReduceOp>(kernel.getAnchor()))
      boundaries[kernel] = locateBags(kernel, op, step);
  }
  Value arguments = b.allocateWords(slots);
  auto loadStatus = [&] { return b.load(runContext, b.getI32Type()); };
  Index end = batch;
  if (!boundaries.empty()) {
    Index status =
        b.index(b.emit<arith::ExtUIOp>(b.getI64Type(), loadStatus()));
    end = b.select(status.equals(0), batch, 0);
  }

  b.loop(0, end, getChunk(model), [&](Index firstSample) {
    Index samples = (batch - firstSample).min(getChunk(model));
    for (int64_t step = 0; step < std::ssize(launches); ++step)
      emitLaunch(launches[step], step,
                 Frame(launches[step].kernel, arguments, samples), arguments,
                 firstSample);
  });
  func::ReturnOp::create(b, loadStatus());
}

void cpu::emitEntry(FuncOp model, ArrayRef<Launch> launches,
                    WeightsBlob &blob) {
  EntryEmitter(model, blob).emit(launches);
}
