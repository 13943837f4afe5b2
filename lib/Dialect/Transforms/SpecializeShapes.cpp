//===- SpecializeShapes.cpp - Fix all but the batch -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/Extents.h"
#include "qkit/Dialect/Transforms/Passes.h"

namespace qkit {
#define GEN_PASS_DEF_SPECIALIZESHAPESPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

static FailureOr<Shape> readShape(StringRef text, BlockArgument argument) {
  std::optional<Shape> shape = parseShape(text);
  if (!shape || failed(verifyCompatibleShape(*shape, getShape(argument))))
    return emitError(argument.getLoc(), "input ")
           << argument.getArgNumber() << " expects shape "
           << formatShape(getShape(argument)) << ", but got '" << text
           << (shape ? "'" : "'; write sizes as in 1x3x224x224");
  return *shape;
}

namespace {
/// An axis of an input, whose name the model relies on.
struct NamedSize {
  StringRef name, input;
  int64_t size;
};
} // namespace

static SmallVector<NamedSize> getNamedSizes(FuncOp function,
                                            ArrayRef<Shape> shapes) {
  SmallVector<NamedSize> sizes;
  for (auto [input, shape] : llvm::zip_equal(function.getArguments(), shapes)) {
    auto axes = getAnnotation<DenseI64ArrayAttr>(input, kSameSizeAttr);
    auto names = getAnnotation<ArrayAttr>(input, kDimsAttr);
    auto port = getAnnotation<StringAttr>(input, kNameAttr);
    if (!axes || !names || names.size() != shape.size())
      continue;
    for (int64_t axis : axes.asArrayRef())
      if (auto name = dyn_cast<StringAttr>(names[axis]))
        sizes.push_back({name, port ? port.getValue() : "", shape[axis]});
  }
  return sizes;
}

/// Returns the first two that have one name and differ in size.
static std::optional<std::pair<NamedSize, NamedSize>>
findClash(ArrayRef<NamedSize> sizes) {
  llvm::StringMap<NamedSize> earliest;
  for (const NamedSize &next : sizes)
    if (NamedSize first = earliest.try_emplace(next.name, next).first->second;
        first.size != next.size)
      return std::pair(first, next);
  return std::nullopt;
}

static LogicalResult checkNamedSizes(FuncOp function, ArrayRef<Shape> shapes) {
  SmallVector<NamedSize> sizes = getNamedSizes(function, shapes);
  llvm::erase_if(sizes,
                 [](const NamedSize &named) { return named.size == kDynamic; });
  auto clash = findClash(sizes);
  if (!clash)
    return success();
  auto [first, second] = *clash;
  return emitError(function.getLoc(), "input '")
         << second.input << "' has " << second.name << " = " << second.size
         << ", but input '" << first.input << "' has " << first.size
         << ", and the model relies on their being equal";
}

static LogicalResult propagateShapes(FuncOp function, ArrayRef<Shape> shapes) {
  for (auto [argument, shape] :
       llvm::zip_equal(function.getArguments(), shapes))
    argument.setType(RankedTensorType::get(shape, getElementType(argument)));
  for (GraphOp op : function.getOps<GraphOp>())
    if (failed(updateResultShape(op)))
      return failure();
  updateFunctionType(function);
  return success();
}

static bool isStatic(Value tensor) {
  return ShapedType::isStaticShape(getShape(tensor));
}

/// Returns whether a chunk of samples can be given all of `tensor`.
static bool isWhole(Value tensor) {
  return !tensor || isStatic(tensor) || getExtent(tensor) == Extent::Own;
}

/// Its segments may be a batch that the caller supplies, but nothing else.
static bool keepsSamplesApart(SparseLengthsReduceOp op) {
  Value segments = op.getSegments();
  Extent expected =
      op.getSplit() == Split::Boundaries ? Extent::BatchAndOne : Extent::Batch;
  return isWhole(op.getIndices()) && isWhole(op.getWeights()) &&
         (isStatic(segments) || getExtent(segments) == expected);
}

/// Returns whether sample `i` of the result comes from sample `i` of the
/// operands that have a batch.
static bool keepsSamplesApart(GraphOp op) {
  if (llvm::all_of(op->getOperands(), isWhole))
    return true;
  if (isa<IotaOp>(op))
    return isStatic(op->getResult(0));
  if (sumsByChannel(op) || isa<ScatterOp>(op))
    return false;
  if (auto gather = dyn_cast<GatherOp>(*op);
      gather && gather.getAxis() == 0 && !isStatic(gather.getInput()))
    return false;
  if (auto bags = dyn_cast<BagOp>(*op); bags && !isWhole(bags.getTable()))
    return false;
  if (auto sparse = dyn_cast<SparseLengthsReduceOp>(*op))
    return keepsSamplesApart(sparse);
  // Unlike the operands of a pointwise op, weights do not broadcast.
  if (auto gather = dyn_cast<GatherReduceOp>(*op))
    return isBatch(getShape(gather)) &&
           (!gather.getWeights() || !isStatic(gather.getWeights()));
  ArrayRef<int64_t> result = getShape(op->getResult(0));
  if (!isBatch(result))
    return false;
  if (auto reshape = dyn_cast<ReshapeOp>(*op))
    return countElements(getShape(reshape.getInput())) == countElements(result);
  if (auto alongAxis = dyn_cast<AxisOp>(*op))
    return alongAxis.getAxis() != 0;
  if (isa<BatchMatMulOp>(op))
    return result.size() > 2;
  // An operand of lower rank would have its batch broadcast along another axis.
  return llvm::all_of(op->getOperands(), [&](Value operand) {
    return isStatic(operand) || getShape(operand).size() == result.size();
  });
}

static bool keepsSamplesApart(FuncOp function) {
  return llvm::none_of(getReturned(function), isStatic) &&
         llvm::all_of(function.getOps<GraphOp>(),
                      [](GraphOp op) { return keepsSamplesApart(op); });
}

namespace {
struct SpecializeShapes
    : qkit::impl::SpecializeShapesPassBase<SpecializeShapes> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(verifyModel(getOperation())) ||
        failed(specialize(getOperation())))
      signalPassFailure();
  }

  LogicalResult specialize(FuncOp function) {
    if (!shapes.empty() && shapes.size() != function.getNumArguments())
      return function.emitError("expects ")
             << function.getNumArguments() << " shapes, but got "
             << shapes.size();

    SmallVector<Shape> fixed, batched;
    Shape batchSizes;
    for (BlockArgument argument : function.getArguments()) {
      FailureOr<Shape> shape = Shape(getShape(argument));
      if (!shapes.empty())
        shape = readShape(shapes[argument.getArgNumber()], argument);
      if (failed(shape))
        return failure();
      fixed.push_back(*shape);
      batched.push_back(*shape);
      Extent extent = inferExtent(argument);
      setExtent(argument, extent);
      if (shape->empty() || getShape(argument).front() != kDynamic)
        continue;
      int64_t size = std::exchange(batched.back().front(), kDynamic);
      if (extent == Extent::Own)
        fixed.back().front() = kDynamic;
      else if (extent == Extent::BatchAndOne && size != kDynamic)
        batchSizes.push_back(size - 1);
      else
        batchSizes.push_back(size);
    }

    if (failed(checkNamedSizes(function, fixed)))
      return failure();

    auto isSettled = [](ArrayRef<int64_t> shape) {
      return isBatch(shape) || ShapedType::isStaticShape(shape);
    };
    // A batch that must equal a fixed size cannot stay free.
    if (!fixBatch && llvm::all_equal(batchSizes) &&
        !findClash(getNamedSizes(function, batched)) &&
        llvm::all_of(batched, isSettled)) {
      if (failed(propagateShapes(function, batched)))
        return failure();
      if (keepsSamplesApart(function))
        return success();
    }
    bool blamesBatch = llvm::all_of(fixed, isSettled);
    for (auto [index, shape] : llvm::enumerate(fixed))
      if (blamesBatch
              ? isBatch(shape) &&
                    getExtent(function.getArgument(index)) != Extent::Own
              : !isSettled(shape))
        return function.emitError("needs a shape for input ")
               << index << ", which is " << formatShape(shape)
               << (blamesBatch ? ", as its batch cannot stay free" : "")
               << "; give one with --shape, or the option 'shapes'";
    return propagateShapes(function, fixed);
  }
};
} // namespace
