//===- ModelEmitter.cpp - The entry of a compiled model -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "ModelEmitter.h"

#include "qkit/Dialect/IR/Extents.h"
#include "qkit/Runtime/Abi.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

ModelEmitter::ModelEmitter(FuncOp model)
    : model(model), b(UnknownLoc::get(model.getContext()), model),
      kernels(model.getOps<KernelOp>()) {
  for (ConstantOp constant : model.getOps<ConstantOp>())
    constantSegments[constant] = blob.addConstant(constant.getTensor());
  entry = b.beginFunction(
      kEntrySymbol, SmallVector<Type>(5, b.getPointerType()), b.getI32Type());
  entry->setAttr(kWorkspaceAttr, model->getAttr(kWorkspaceAttr));
  runContext = entry.getArgument(0);
  weights = entry.getArgument(1);
  workspace = entry.getArgument(2);
  buffers = entry.getArgument(3);
  extents = entry.getArgument(4);
  batch = hasBatch(model) ? b.loadIndex(extents, 0) : b.index(1);
}

Value ModelEmitter::locateSegment(int64_t number) {
  return b.load(b.offset(weights, number * kPointerBytes), b.getPointerType());
}

/// Returns the address of `tensor` for the chunk that starts at `firstSample`.
Value ModelEmitter::locate(Value tensor, Index firstSample) {
  tensor = lookThroughReshapes(tensor);
  if (tensor.getDefiningOp<ConstantOp>())
    return locateSegment(constantSegments.at(tensor));

  int64_t position = 0;
  if (tensor.getDefiningOp<KernelOp>()) {
    BufferAttr buffer = KernelOp::getBufferOf(tensor);
    // A chain of kernels finds its own rings.
    if (buffer.getSpace() != Space::Result)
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
Index ModelEmitter::getLength(Value tensor) {
  if (int64_t size = getShape(tensor).front(); size != kDynamic)
    return b.index(size);
  return b.loadIndex(extents,
                     int64_t{1} + cast<BlockArgument>(tensor).getArgNumber());
}

ModelEmitter::List ModelEmitter::describeList(KernelOp kernel,
                                              SparseLengthsReduceOp op) {
  Value segments = kernel.getInputFor(op.getSegments());
  Index indices = getLength(kernel.getInputFor(op.getIndices()));
  return {op.getSplit(),
          getElementKind(segments),
          locate(segments, b.index(0)),
          KernelContext::getExtents(getShape(op), batch).front(),
          indices,
          op.getWeights() ? getLength(kernel.getInputFor(op.getWeights()))
                          : indices};
}

Frame ModelEmitter::makeFrame(KernelOp kernel, Index firstSample) {
  Frame frame = {.batch = (batch - firstSample).min(getChunk(model)),
                 .faults = faults.lookup(kernel)};
  for (Value tensor : getFrameTensors(kernel))
    frame.tensors.push_back(locate(tensor, firstSample));
  if (BufferAttr scratch = kernel.getScratchAttr())
    frame.scratch = b.offset(workspace, scratch.getPosition());
  if (frame.faults)
    frame.firstSample = firstSample.value;

  auto op = dyn_cast_if_present<BagOp>(kernel.getAnchor());
  if (op)
    frame.rows = getLength(kernel.getInputFor(op.getTable())).value;
  if (Value all = boundaries.lookup(kernel)) {
    frame.indices = getLength(kernel.getInputFor(op.getIndices())).value;
    frame.boundaries =
        isBatch(getShape(kernel)) ? b.offset(all, firstSample * 8) : all;
  }
  return frame;
}

static bool hasSecondPhase(KernelOp kernel) {
  return kernel.getScratch() || isa_and_present<ScatterOp>(kernel.getAnchor());
}

void ModelEmitter::emitChunk(Index firstSample) {
  for (int64_t step = 0; step < std::ssize(kernels); ++step) {
    KernelOp kernel = kernels[step];
    Frame frame = makeFrame(kernel, firstSample);
    for (bool isSecond : {false, true}) {
      if (isSecond && !hasSecondPhase(kernel))
        break;
      Phase phase = {kernel, step, isSecond, &blob.addSegment()};
      if (kernel.getSchedule() && !isSecond)
        phase.weights = &blob.addSegment();
      frame.parameters = locateSegment(phase.parameters->number);
      frame.weights =
          phase.weights ? locateSegment(phase.weights->number) : Value();
      launch(phase, frame);
    }
  }
}

FunctionOpInterface ModelEmitter::deduplicate(FunctionOpInterface function) {
  for (FunctionOpInterface earlier : functions) {
    if (earlier.getFunctionType() == function.getFunctionType() &&
        OperationEquivalence::isRegionEquivalentTo(
            &earlier.getFunctionBody(), &function.getFunctionBody(),
            OperationEquivalence::IgnoreLocations)) {
      function.erase();
      return earlier;
    }
  }
  return functions.emplace_back(function);
}

LogicalResult ModelEmitter::replaceModel() {
  // A chunk cannot know where its bags start without those before it, so the
  // bags of the whole batch are found first.
  for (int64_t step = 0; step < std::ssize(kernels); ++step)
    if (auto op = dyn_cast_if_present<SparseLengthsReduceOp>(
            kernels[step].getAnchor()))
      boundaries[kernels[step]] =
          locateBags(step, describeList(kernels[step], op));
  for (int64_t step = 0; step < std::ssize(kernels); ++step)
    if (isa_and_present<BagOp, GatherOp, RowwiseQuantizeOp, ScatterOp>(
            kernels[step].getAnchor()))
      faults[kernels[step]] = prepareFaults(step);

  Index end = batch;
  if (!boundaries.empty()) {
    Index status = b.index(b.emit<arith::ExtUIOp>(b.getI64Type(), getStatus()));
    end = b.select(status.equals(0), batch, 0);
  }
  b.loop(0, end, getChunk(model),
         [&](Index firstSample) { emitChunk(firstSample); });
  func::ReturnOp::create(b, getStatus());

  if (failed(blob.attachTo(model->getParentOp())))
    return failure();
  model.erase();
  return success();
}
