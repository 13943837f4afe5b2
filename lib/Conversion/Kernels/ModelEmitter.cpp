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

ModelEmitter::ModelEmitter(FuncOp model, KernelSizes &sizes)
    : model(model), sizes(sizes), b(UnknownLoc::get(model.getContext()), model),
      kernels(model.getOps<KernelOp>()) {
  llvm::DenseMap<Attribute, int64_t> shared;
  if (auto resources =
          model->getParentOp()->getAttrOfType<ArrayAttr>(kSharedAttr))
    for (Attribute resource : resources)
      shared[resource] = blob.addShared();
  for (ConstantOp constant : model.getOps<ConstantOp>())
    constantSegments[constant] = shared.contains(constant.getValue())
                                     ? shared[constant.getValue()]
                                     : blob.addConstant(constant.getTensor());

  entry = b.beginFunction(
      kEntrySymbol, SmallVector<Type>(5, b.getPointerType()), b.getI32Type());
  entry->setAttr(kWorkspaceAttr, model->getAttr(kWorkspaceAttr));
  runContext = entry.getArgument(0);
  weights = entry.getArgument(1);
  workspace = entry.getArgument(2);
  buffers = entry.getArgument(3);
  registers = entry.getArgument(4);
  batch = sizes.hasBatch() ? b.loadIndex(registers, KernelSizes::kBatch)
                           : b.index(1);
  b.bindSymbol(KernelSizes::kBatch, batch.value);
  for (Value input : model.getArguments()) {
    for (int64_t size : getShape(input)) {
      if (size == kDynamic)
        b.bindSymbol(firstSlot, b.loadIndex(registers, firstSlot).value);
      ++firstSlot;
    }
  }
}

Value ModelEmitter::locateSegment(int64_t number) {
  return b.load(b.offset(weights, number * kPointerBytes), b.getPointerType());
}

Value ModelEmitter::locate(BufferAttr buffer) {
  if (buffer.getSpace() != Space::Slot)
    return b.offset(workspace, buffer.getPosition());
  return b.offset(workspace,
                  b.loadIndex(registers, firstSlot + buffer.getPosition()) *
                      int64_t{kBufferAlignment});
}

/// Returns the part of `bytes` that belongs to the samples of earlier chunks.
Index ModelEmitter::skipSamples(const Size &bytes, Index firstSample) {
  return bytes.dependsOn(KernelSizes::kBatch)
             ? firstSample * KernelSizes::withBatch(bytes, 1)
             : b.index(0);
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
      return locate(buffer);
    position = model.getNumArguments() + buffer.getPosition();
  } else {
    position = cast<BlockArgument>(tensor).getArgNumber();
  }
  Value start =
      b.load(b.offset(buffers, position * kPointerBytes), b.getPointerType());
  if (getExtent(tensor) != Extent::Batch)
    return start;
  Size bytes =
      multiply(sizes.getSizes(tensor)) * getElementSize(getElementKind(tensor));
  return b.offset(start, skipSamples(bytes, firstSample));
}

ModelEmitter::List ModelEmitter::describeList(KernelOp kernel,
                                              SparseLengthsReduceOp op) {
  Value segments = kernel.getInputFor(op.getSegments());
  Index indices = getLength(kernel.getInputFor(op.getIndices()));
  return {op.getSplit(),
          getElementKind(segments),
          locate(segments, b.index(0)),
          getLength(op),
          indices,
          op.getWeights() ? getLength(kernel.getInputFor(op.getWeights()))
                          : indices};
}

Frame ModelEmitter::makeFrame(KernelOp kernel, Index firstSample) {
  Frame frame = {.batch = chunk, .faults = faults.lookup(kernel)};
  for (Value tensor : getFrameTensors(kernel))
    frame.tensors.push_back(locate(tensor, firstSample));
  if (BufferAttr scratch = kernel.getScratchAttr())
    frame.scratch = locate(scratch);
  if (frame.faults)
    frame.firstSample = firstSample.value;

  if (Value all = boundaries.lookup(kernel))
    frame.boundaries = b.offset(
        all, skipSamples(8 * sizes.getSizes(kernel).front(), firstSample));

  Sizes all = llvm::map_to_vector<4>(
      kernel.getSizes(), [&](Value size) { return sizes.getSize(size); });
  for (Value tensor : getFrameTensors(kernel))
    all.append(sizes.getSizes(tensor));
  llvm::SmallSetVector<unsigned, 4> symbols;
  for (const Size &size : all)
    symbols.insert_range(size.getSymbols());
  symbols.remove(KernelSizes::kBatch);
  for (unsigned symbol : symbols)
    frame.symbols.emplace_back(symbol, b.index(Size::getSymbol(symbol)).value);
  return frame;
}

static bool hasSecondPhase(KernelOp kernel) {
  return kernel.getScratch() || isa_and_present<ScatterOp>(kernel.getAnchor());
}

void ModelEmitter::emitChunk(Index firstSample) {
  chunk = (batch - firstSample).min(getChunk(model));
  b.bindSymbol(KernelSizes::kBatch, chunk.value);
  for (int64_t step = 0; step < std::ssize(kernels); ++step) {
    KernelOp kernel = kernels[step];
    if (llvm::is_contained(getShape(kernel), 0))
      continue;
    Frame frame = makeFrame(kernel, firstSample);
    for (bool isSecond : {false, true}) {
      if (isSecond && !hasSecondPhase(kernel))
        break;
      Phase phase = {kernel,  step,  isSecond, &blob.addSegment(),
                     nullptr, &sizes};
      if (kernel.getSchedule() && !isSecond)
        phase.weights = &blob.addSegment();
      frame.parameters = locateSegment(phase.parameters->number);
      frame.weights =
          phase.weights ? locateSegment(phase.weights->number) : Value();
      launch(phase, frame);
      if (const Segment *twin =
              phase.weights ? blob.findTwin(*phase.weights) : nullptr) {
        OpBuilder::InsertionGuard guard(b);
        b.setInsertionPointAfterValue(frame.weights);
        frame.weights.replaceAllUsesWith(locateSegment(twin->number));
      }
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
    if (isa_and_present<BagOp, GatherOp, RowwiseQuantizeOp, ScatterOp,
                        UnpackColumnsOp>(kernels[step].getAnchor()))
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
