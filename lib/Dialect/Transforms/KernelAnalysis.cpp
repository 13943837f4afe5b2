//===- KernelAnalysis.cpp - Facts about kernels ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/KernelAnalysis.h"

#include "qkit/Dialect/IR/Extents.h"

using namespace mlir;
using namespace qkit;

static LogicalResult verifyCompilableOp(Operation *op) {
  auto refuse = [&] { return op->emitOpError("cannot be compiled: "); };
  if (isa<BatchNormOp>(op))
    return refuse() << "its parameters are not constants";
  if (isa<ReshapeOp>(op))
    return refuse() << "a reshape belongs outside kernels";
  if (auto window = dyn_cast<WindowOp>(op);
      window && window.getLayout() != Layout::NHWC)
    return refuse() << "its layout is not NHWC; run qkit-layout first";

  SmallVector<Value> activations(op->getOperands());
  if (auto layer = dyn_cast<WeightedOp>(op)) {
    if (!layer.getWeights().getDefiningOp<ConstantOp>() ||
        !layer.getBias().getDefiningOp<ConstantOp>())
      return refuse() << "its weights and bias are not constants";
    if (getElementKind(layer.getInput()) == ElementKind::I8)
      return refuse()
             << "its input is signed; run qkit-unsign-activations first";
    activations.erase(activations.begin() + 1, activations.begin() + 3);
  }
  activations.push_back(op->getResult(0));
  for (Value tensor : activations) {
    if (getQuantizedAxis(getElementType(tensor)))
      return refuse() << "only constants may be quantized per axis";
    if (tensor.getDefiningOp<ConstantOp>())
      return refuse() << "only weights and biases may be constants of a kernel";
  }
  return success();
}

/// The entry must know a reduce's tables and lists before any kernel has run.
static LogicalResult verifyLists(KernelOp kernel, BagOp op) {
  auto sparse = dyn_cast<SparseLengthsReduceOp>(*op);
  for (Value list : op->getOperands().take_front(sparse ? 4 : 1)) {
    Value input = kernel.getInputFor(list);
    bool isSegments = sparse && list == sparse.getSegments();
    if (!isSegments && isBatch(getShape(input)) &&
        getExtent(input) != Extent::Own)
      return op.emitOpError(
          "cannot be compiled: a table or list is part of the "
          "batch; run qkit-specialize-shapes first");
    while (auto reshape = input.getDefiningOp<ReshapeOp>())
      input = reshape.getInput();
    if (isSegments && input.getDefiningOp<KernelOp>())
      return op.emitOpError("cannot be compiled: its segments are neither an "
                            "input nor a constant");
  }
  return success();
}

LogicalResult qkit::verifyCompilable(FuncOp function) {
  if (failed(verifyModel(function)))
    return failure();
  for (Value tensor : getTensors(function))
    if (ArrayRef<int64_t> shape = getShape(tensor);
        ShapedType::isDynamicShape(shape) && !isBatch(shape))
      return emitError(tensor.getLoc(), "cannot compile shape ")
             << formatShape(shape) << "; run qkit-specialize-shapes first";
  for (GraphOp op : function.getOps<GraphOp>())
    if (!isa<ReshapeOp>(op))
      return op.emitOpError("is outside a kernel; run qkit-fuse first");
  for (KernelOp kernel : function.getOps<KernelOp>()) {
    SmallVector<Operation *> chain = kernel.getChain();
    if (chain.size() > 1 && isa<ConcatOp>(chain.front()))
      return kernel.emitOpError(
          "cannot be compiled: a concat takes no epilogue");
    for (Operation *op : chain)
      if (failed(verifyCompilableOp(op)))
        return failure();
    if (auto bags = dyn_cast_if_present<BagOp>(kernel.getAnchor());
        bags && failed(verifyLists(kernel, bags)))
      return failure();
  }
  return success();
}

LogicalResult qkit::verifyScheduled(FuncOp function) {
  if (failed(verifyCompilable(function)))
    return failure();
  auto lacksSchedule = [](KernelOp kernel) {
    return isa_and_present<WeightedOp>(kernel.getAnchor()) &&
           !kernel.getSchedule();
  };
  if (!function->hasAttr(kTargetAttr) || !function->hasAttr(kChunkAttr) ||
      llvm::any_of(function.getOps<KernelOp>(), lacksSchedule))
    return function.emitOpError("is not scheduled; run qkit-schedule first");
  return success();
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

/// Returns whether each row of the window of `op` is contiguous in memory.
static bool hasContiguousRows(ConvOp op) {
  return op.getGroups() == 1 && op.getWindow().columns.dilation == 1;
}

/// Returns `codes`, whose first axis counts channels, less their zero points.
static Tensor subtractZeroPoints(const Tensor &codes, Type type) {
  Tensor result(ElementKind::I16, codes.getShape());
  for (int64_t channel = 0; channel < codes.getShape().front(); ++channel) {
    int32_t zeroPoint = getQuantParams(type, channel).zeroPoint;
    visitKind(codes.getKind(), [&]<typename T>(T) {
      llvm::transform(
          codes.slice(channel, 1).getValues<T>(),
          result.slice(channel, 1).getValues<int16_t>().begin(),
          [&](T code) { return static_cast<int16_t>(code - zeroPoint); });
    });
  }
  return result;
}

Layer qkit::describeLayer(WeightedOp op, int64_t chunk) {
  Tensor weights = op.getWeights().getDefiningOp<ConstantOp>().getTensor();
  if (Shape order = op.getSummationOrder(); !llvm::is_sorted(order))
    weights = weights.transpose(order);
  Value input = op.getInput();
  if (!isFloat(input))
    weights = subtractZeroPoints(weights, getElementType(op.getWeights()));

  int64_t groups = 1, runs = 1;
  int64_t inputBytes =
      weights.getShape().back() * getElementSize(getElementKind(input));
  if (auto conv = dyn_cast<ConvOp>(*op)) {
    auto [rows, columns] = conv.getWindow();
    groups = static_cast<int64_t>(conv.getGroups());
    runs = hasContiguousRows(conv) ? rows.size : rows.size * columns.size;
    inputBytes *= groups * std::min(rows.stride, rows.size) *
                  std::min(columns.stride, columns.size);
  }

  Shape result = getStoredShape(op->getResult(0), chunk);
  int64_t channels = result.pop_back_val(), width = result.pop_back_val();
  return {.lines = countElements(result),
          .width = width,
          .groups = groups,
          .inputBytesPerPixel = inputBytes,
          .weights = weights.reshape(
              {channels, runs, weights.size() / channels / runs}),
          .bias = op.getBias().getDefiningOp<ConstantOp>().getTensor(),
          .inputKind = getElementKind(input),
          .input = isFloat(input) ? QuantParams() : getQuantParams(input)};
}
