//===- EmitMap.cpp - Pointwise ops, copies, transposes --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Emitters.h"
#include "Epilogue.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

static bool hasPackedBits(ArrayRef<View *> views) {
  return llvm::any_of(
      views, [](View *view) { return view->bits == View::Bits::Packed; });
}

/// Merges the axes that are contiguous in every view, so that rows are as long
/// as they can be. Leaves at least two axes, the last of them static.
static void mergeAxes(Shape &shape, ArrayRef<View *> views) {
  // Each row of bits starts a byte of its own.
  size_t kept = hasPackedBits(views) ? 1 : 0;
  auto insertUnitAxis = [&](size_t axis) {
    shape.insert(shape.begin() + axis, 1);
    for (View *view : views)
      view->strides.insert(view->strides.begin() + axis, 0);
  };
  auto continuesNext = [&](size_t axis) {
    return axis + 1 + kept < shape.size() && shape[axis] != kDynamic &&
           llvm::all_of(
               views,
               [&](View *view) {
                 return view->strides[axis] ==
                        view->strides[axis + 1] * shape[axis + 1];
               });
  };

  for (size_t axis = shape.size() - kept; axis-- > 0;) {
    if (continuesNext(axis))
      shape[axis + 1] *= shape[axis];
    else if (shape[axis] != 1)
      continue;
    shape.erase(shape.begin() + axis);
    for (View *view : views)
      view->strides.erase(view->strides.begin() + axis);
  }
  if (shape.empty() || shape.back() == kDynamic)
    insertUnitAxis(shape.size());
  if (shape.size() == 1)
    insertUnitAxis(0);
}

/// Takes this task's share of `shape` from `source`, if there is one, through
/// `epilogue`.
static void emitElements(KernelContext &context, const TaskCounter &countTasks,
                         Shape shape, Epilogue &epilogue,
                         std::optional<View> source) {
  CodeBuilder &b = context.b;
  auto views = llvm::to_vector(llvm::make_pointer_range(epilogue.getViews()));
  if (source)
    views.push_back(&*source);
  mergeAxes(shape, views);

  // Four vectors of floats fill one of codes. A gather gains nothing from
  // width.
  bool gathers = llvm::any_of(views, [](View *view) {
    return view->strides.back() > getElementSize(view->kind);
  });
  int64_t lanes = context.target.lanes * (gathers ? 1 : 4);
  if (hasPackedBits(views))
    lanes = std::max<int64_t>(lanes, 8);

  context.forEachVector(countTasks, shape, lanes, [&](const Lanes &at) {
    epilogue.emit(at, source ? source->load(b, at) : Value());
  });
}

TaskCounter codegen::emitMap(KernelContext &context) {
  Operation *anchor = context.kernel.getAnchor();
  std::optional<View> source;
  if (!anchor) {
    source = context.getView(context.kernel.getYielded());
  } else if (auto transpose = dyn_cast<TransposeOp>(anchor)) {
    source = context.getView(transpose.getInput());
    applyPermutationToVector(source->strides, transpose.getPermutation());
  }

  Shape shape = context.getLoopShape(context.kernel);
  TaskCounter countTasks = context.splitWork(shape, /*cost=*/2);
  Epilogue epilogue(context);
  emitElements(context, countTasks, shape, epilogue, source);
  return countTasks;
}

TaskCounter codegen::emitConcat(KernelContext &context, ConcatOp op) {
  TaskCounter countTasks =
      context.splitWork(context.getLoopShape(op), /*cost=*/1);
  int64_t offset = 0;
  for (Value input : op.getInputs()) {
    Epilogue epilogue(context);
    View &result = epilogue.getViews().front();
    result.pointer =
        context.b.offset(result.pointer, offset * result.strides[op.getAxis()]);
    emitElements(context, countTasks, context.getLoopShape(input), epilogue,
                 context.getView(input));
    offset += getShape(input)[op.getAxis()];
  }
  return countTasks;
}
