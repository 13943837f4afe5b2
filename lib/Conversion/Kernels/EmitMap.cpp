//===- EmitMap.cpp - Pointwise ops, copies, transposes --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Elements.h"
#include "Emitters.h"

#include "qkit/Dialect/IR/ModelFunction.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

/// Takes this task's share of `shape` from `source`, if there is one, through
/// `epilogue`.
static void emitElements(KernelContext &context, const TaskCounter &countTasks,
                         const Sizes &shape, Epilogue &epilogue,
                         std::optional<View> source) {
  SmallVector<View *> sources;
  if (source)
    sources.push_back(&*source);
  forEachElement(context, countTasks, shape, epilogue, sources,
                 [&](const Lanes &at) {
                   return source ? source->load(context.b, at) : Value();
                 });
}

/// Takes each plane through the epilogue by itself, and interleaves the
/// results, which are often narrower.
static TaskCounter emitPicture(KernelContext &context, const View &planes) {
  CodeBuilder &b = context.b;
  Sizes shape = context.getLoopShape(context.kernel);
  TaskCounter countTasks = context.splitWork(shape, /*cost=*/2);
  int64_t channels = shape.pop_back_val().getStatic();
  Epilogue epilogue(context);
  const View &result = context.getResultView();
  // A pixel's unused channels may hold anything.
  int64_t stored = result.strides[2].floorDiv(result.strides[3]).getStatic();
  bool isDense = !writesIntoConcat(context.kernel);

  auto emitPixels = [&](const Lanes &pixels) {
    Values vectors;
    for (int64_t channel = 0; channel < channels; ++channel) {
      Lanes lanes = pixels;
      lanes.start.push_back(b.index(channel));
      if (isDense)
        vectors.push_back(epilogue.compute(lanes, planes.load(b, lanes)));
      else
        epilogue.emit(lanes, planes.load(b, lanes));
    }
    if (!isDense)
      return;
    Shape order;
    for (int64_t i = 0; i < stored * pixels.count; ++i)
      order.push_back(i % stored % channels * pixels.count + i / stored);
    b.store(result.locate(b, pixels.start), b.shuffle(vectors, order));
  };
  context.forEachVector(countTasks, shape, 4 * context.target.lanes,
                        emitPixels);
  return countTasks;
}

TaskCounter codegen::emitMap(KernelContext &context) {
  Operation *anchor = context.kernel.getAnchor();
  std::optional<View> source;
  if (!anchor) {
    source = context.getView(context.kernel.getYielded());
  } else if (auto broadcast = dyn_cast<BroadcastOp>(anchor)) {
    source = context.getView(broadcast.getInput())
                 .broadcast(getShape(broadcast.getInput()),
                            getShape(broadcast.getResult()).size());
  } else if (auto transpose = dyn_cast<TransposeOp>(anchor)) {
    source = context.getView(transpose.getInput());
    applyPermutationToVector(source->strides, transpose.getPermutation());
    if (isPictureTranspose(anchor) && !isBits(context.kernel))
      return emitPicture(context, *source);
  }

  Sizes shape = context.getLoopShape(context.kernel);
  TaskCounter countTasks = context.splitWork(shape, /*cost=*/2);
  Epilogue epilogue(context);
  emitElements(context, countTasks, shape, epilogue, source);
  return countTasks;
}

TaskCounter codegen::emitConcat(KernelContext &context, ConcatOp op) {
  auto isInPlace = [&](Value argument) {
    auto writer =
        context.kernel.getInputFor(argument).getDefiningOp<KernelOp>();
    return writer && writesIntoConcat(writer);
  };
  // A state that grows at its end is usually in its place already.
  Value first = op.getInputs().front();
  auto state = dyn_cast<BlockArgument>(context.kernel.getInputFor(first));
  bool mayGrowInPlace = state && op.getAxis() == 0 && !context.target.isGpu() &&
                        getFeeder(state) == context.kernel.getResult();
  Sizes work = context.getLoopShape(op);
  if (mayGrowInPlace)
    work.front() = (work.front() - context.getLoopShape(first).front()).max(1);
  TaskCounter countTasks = context.splitWork(work, /*cost=*/1);
  // Only the halo is left to fill, for which a GPU still wants its threads.
  if (llvm::all_of(op.getInputs(), isInPlace) && !context.target.isGpu())
    return KernelContext::countOneTask;

  Size end = 0;
  for (Value input : op.getInputs()) {
    Size begin =
        std::exchange(end, end + context.getLoopShape(input)[op.getAxis()]);
    if (isInPlace(input))
      continue;
    Epilogue epilogue(context);
    View &result = epilogue.getViews().front();
    result.pointer =
        context.b.offset(result.pointer, begin * result.strides[op.getAxis()]);
    View source = context.getView(input);
    auto copy = [&] {
      emitElements(context, countTasks, context.getLoopShape(input), epilogue,
                   source);
    };
    if (mayGrowInPlace && begin == 0)
      context.b.branch(LLVM::ICmpOp::create(context.b, LLVM::ICmpPredicate::ne,
                                            source.pointer, result.pointer),
                       copy);
    else
      copy();
  }
  return countTasks;
}
