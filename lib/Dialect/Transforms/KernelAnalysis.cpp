//===- KernelAnalysis.cpp - Facts about kernels ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/KernelAnalysis.h"

#include "qkit/Dialect/IR/Extents.h"
#include "qkit/Runtime/Abi.h"
#include "qkit/Schedule/Bits.h"

using namespace mlir;
using namespace qkit;

bool qkit::canFollow(Operation *anchor, Operation *op) {
  if (isa<ConcatOp>(anchor) || sumsByChannel(anchor))
    return false;
  // The vectors of these anchors may start in the middle of a byte of bits.
  if (isa<PackBitsOp>(op))
    return !isa<WeightedOp, AxisOp, BatchMatMulOp>(anchor);
  // A lookup is fast only in vectors that are wider than a tile's.
  if (isa<LutOp>(op))
    return !isa<LayerOp, BatchMatMulOp>(anchor);
  return op->hasTrait<Pointwise>();
}

bool qkit::isParameter(OpOperand &operand) {
  auto layer = dyn_cast<LayerOp>(operand.getOwner());
  auto weighted = dyn_cast<WeightedOp>(operand.getOwner());
  return (layer && &operand == &layer.getWeightsMutable()) ||
         (weighted && &operand == &weighted.getBiasMutable());
}

static bool spansBatch(Operation *op) {
  auto alongAxis = dyn_cast<AxisOp>(op);
  bool spansFirstAxis =
      sumsByChannel(op) || (alongAxis && alongAxis.getAxis() == 0);
  if (spansFirstAxis)
    return isBatch(getShape(op->getOperand(0))) ||
           isBatch(getShape(op->getResult(0)));
  return isa<BatchMatMulOp>(op) && getShape(op->getResult(0)).size() == 2 &&
         llvm::any_of(op->getOperands(),
                      [](Value x) { return isBatch(getShape(x)); });
}

static LogicalResult verifyCompilableOp(Operation *op) {
  auto refuse = [&] { return op->emitOpError("cannot be compiled: "); };
  if (isa<BatchNormOp>(op))
    return refuse() << "its parameters are not constants";
  if (isa<ReshapeOp>(op))
    return refuse() << "a reshape belongs outside kernels";
  if (auto window = dyn_cast<WindowOp>(op);
      window && window.getLayout() != Layout::NHWC)
    return refuse() << "its layout is not NHWC; run qkit-layout first";

  if (isa<IotaOp>(op))
    return refuse() << "it is a constant; run qkit-fold-constants first";
  if (spansBatch(op))
    return refuse() << "it spans the batch; run qkit-specialize-shapes first";

  SmallVector<Value> activations;
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isParameter(operand))
      activations.push_back(operand.get());
    else if (!operand.get().getDefiningOp<ConstantOp>())
      return refuse() << "its weights and bias are not constants";
  }
  if (auto layer = dyn_cast<LayerOp>(op);
      layer && getElementKind(layer.getInput()) == ElementKind::I8)
    return refuse() << "its input is signed; run qkit-unsign-activations first";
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
    if (isSegments && lookThroughReshapes(input).getDefiningOp<KernelOp>())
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
    if (chain.size() > 1 &&
        !llvm::all_of(llvm::drop_begin(chain), [&](Operation *op) {
          return canFollow(chain.front(), op);
        }))
      return kernel.emitOpError("cannot be compiled: a ")
             << chain.front()->getName().stripDialect()
             << " takes no such epilogue";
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
    return isa_and_present<LayerOp>(kernel.getAnchor()) &&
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

Shape qkit::getWorkspaceShape(Value tensor, int64_t chunk,
                              ArrayRef<int64_t> halo) {
  Shape shape = getStoredShape(tensor, chunk, halo);
  if (isBits(tensor) && !shape.empty())
    shape.back() = llvm::divideCeilSigned(shape.back(), 8);
  return shape;
}

Shape qkit::getBufferShape(Value tensor, int64_t chunk, BufferAttr buffer) {
  if (buffer.getSpace() == Space::Result)
    return getStoredShape(tensor, chunk);
  Shape shape = getWorkspaceShape(tensor, chunk, buffer.getHalo());
  if (!buffer.getChannels().empty())
    shape.back() = buffer.getChannels().back();
  return shape;
}

bool qkit::isPictureTranspose(Operation *op) {
  constexpr int64_t kMostPlanes = 4;
  auto transpose = dyn_cast_if_present<TransposeOp>(op);
  return transpose &&
         llvm::equal(transpose.getPermutation(), Shape{0, 2, 3, 1}) &&
         getShape(transpose).back() <= kMostPlanes;
}

/// Returns whether a kernel can compute any few rows, from a window of rows.
static bool slidesOverRows(KernelOp kernel) {
  if (isa_and_present<MaxPoolOp, AvgPoolOp>(kernel.getAnchor()))
    return true;
  if (!isa_and_present<ConvOp>(kernel.getAnchor()))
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

ProductLayout::ProductLayout(BatchMatMulOp op) {
  auto function = op->getParentOfType<FuncOp>();
  int64_t depth = getShape(op.getLhs()).back();
  bool hasCodes = !isFloat(op.getLhs());
  steps = hasCodes ? llvm::divideCeilSigned(depth, 2) : depth;
  blockColumns = 2 * getTarget(function).lanes;
  panels = getStoredShape(op.getRhs(), getChunk(function));
  int64_t blocks = llvm::divideCeilSigned(panels.back(), blockColumns);
  panels.pop_back_n(2);
  panels.append({blocks, steps, blockColumns});
  if (hasCodes &&
      depth * getElementSize(getElementKind(op.getLhs())) != 4 * steps) {
    rows = getStoredShape(op.getLhs(), getChunk(function));
    rows.back() = 2 * steps;
  }
}

int64_t ProductLayout::getRowsOffset() const {
  return llvm::alignTo(4 * countElements(panels), kBufferAlignment);
}

int64_t qkit::getScratchBytes(KernelOp kernel) {
  if (auto op = dyn_cast_if_present<BatchMatMulOp>(kernel.getAnchor()))
    return ProductLayout(op).getSize();
  // The i32 sums of each part of the depth.
  if (ScheduleAttr schedule = kernel.getScheduleAttr();
      schedule && schedule.getSplits() > 1)
    return 4 * schedule.getSplits() *
           countElements(getShape(kernel),
                         getChunk(kernel->getParentOfType<FuncOp>()));
  // An f64 for each channel.
  if (auto op = dyn_cast_if_present<BinarizeWeightsOp>(kernel.getAnchor()))
    return 8 * getShape(op)[op.getAxis()];
  if (auto op =
          dyn_cast_if_present<BinarizeActivationsGradOp>(kernel.getAnchor()))
    return 8 * countElements(getShape(op.getThresholds()));
  return 0;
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

/// Returns the weights in the order of summation, as a `Layer` holds them.
static Tensor prepareWeights(LayerOp op) {
  Tensor weights = *matchConstant(op.getWeights());
  auto weighted = dyn_cast<WeightedOp>(*op);
  if (!weighted)
    return packBits(weights);
  if (Shape order = weighted.getSummationOrder(); !llvm::is_sorted(order))
    weights = weights.transpose(order);
  return isFloat(op.getInput())
             ? weights
             : subtractZeroPoints(weights, getElementType(op.getWeights()));
}

int64_t qkit::countWeightBytes(KernelOp kernel) {
  auto op = dyn_cast_if_present<LayerOp>(kernel.getAnchor());
  return op ? countElements(getShape(op.getWeights())) *
                  getElementSize(getElementKind(op.getWeights()))
            : 0;
}

Shape qkit::getNeededHalo(LayerOp op) {
  auto windowed = dyn_cast<WindowOp>(*op);
  if (!windowed)
    return {};
  auto [rows, columns] = windowed.getWindow();
  Shape halo = {rows.padBefore, columns.padBefore, rows.padAfter,
                columns.padAfter};
  return *llvm::max_element(halo) > 0 ? halo : Shape();
}

Layer qkit::describeLayer(LayerOp op, int64_t chunk) {
  Tensor weights = prepareWeights(op);
  Value input = op.getInput();
  int64_t groups = 1, runs = 1;
  int64_t inputBytes =
      weights.getShape().back() * getElementSize(getElementKind(input));
  if (auto conv = dyn_cast<ConvOp>(*op))
    groups = static_cast<int64_t>(conv.getGroups());
  std::optional<Window> window;
  if (auto windowed = dyn_cast<WindowOp>(*op)) {
    auto [rows, columns] = window.emplace(windowed.getWindow());
    bool hasContiguousRows = groups == 1 && columns.dilation == 1;
    runs = hasContiguousRows ? rows.size : rows.size * columns.size;
    inputBytes *= groups * std::min(rows.stride, rows.size) *
                  std::min(columns.stride, columns.size);
  }

  Shape result = getStoredShape(op->getResult(0), chunk);
  int64_t channels = result.pop_back_val(), width = result.pop_back_val();
  auto weighted = dyn_cast<WeightedOp>(*op);
  return {.lines = countElements(result),
          .width = width,
          .groups = groups,
          .height = window ? result.back() : 1,
          .window = window,
          .inputBytesPerPixel = inputBytes,
          .weights = weights.reshape(
              {channels, runs, weights.size() / channels / runs}),
          .bias = weighted ? matchConstant(weighted.getBias()) : std::nullopt,
          .inputKind = getElementKind(input),
          .input = isFloat(input) || !weighted ? QuantParams()
                                               : getQuantParams(input)};
}
