//===- EngineCopier.cpp - Gathering pixels with a tensor map --------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "EngineCopier.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;
using cuda::PixelMap;

/// Returns the size of a map's last axis: its pixels, or its images.
static Size countOutermost(KernelContext &context, LayerOp op, bool isMatrix) {
  Sizes shape = context.getLoopShape(op->getResult(0));
  return isMatrix ? multiply(ArrayRef(shape).drop_back()) : shape.front();
}

EngineCopier::EngineCopier(const StageLoader::Product &product,
                           const PixelMap &map)
    : b(product.context.b), map(map), window(product.layer.window),
      layout(product.layout), tasks(product.tasks) {
  GpuKernel &context = product.context;
  LayerOp op = product.op;
  unsigned operand = cast<BlockArgument>(op.getInput()).getArgNumber();
  encoded =
      context.function.addPixelMap(context.frame.tensors[1 + operand], map,
                                   countOutermost(context, op, map.rank == 2));
}

void EngineCopier::prefetchMap() const {
  NVVM::PrefetchOp::create(b, /*cacheLevel=*/nullptr, /*evictPriority=*/nullptr,
                           encoded, /*predicate=*/Value(), /*tensormap=*/true);
}

Values EngineCopier::locate(const ProductTasks::Task &task) const {
  if (map.rank == 2)
    return {task.firstPixel.narrow().value};
  Indices at = tasks.locate(task.firstPixel);
  return {(at[2] * window->columns.stride).narrow().value,
          (at[1] * window->rows.stride).narrow().value, at[0].narrow().value};
}

void EngineCopier::copy(ValueRange location, Index stage, Value slot,
                        Value barrier) const {
  // A last split may have stages past the depth.
  stage = stage.min((layout.chunks - 1) / layout.stageChunks);
  auto tapStages =
      static_cast<int64_t>(llvm::divideCeil(map.sizes[0], map.rowBytes));
  Values coordinates = {(stage % tapStages * layout.rowBytes).narrow().value},
         taps;
  llvm::append_range(coordinates, location);
  if (map.rank == 4) {
    auto [rows, columns] = *window;
    Index tap = stage / tapStages;
    for (Index offset : {tap % columns.size * columns.dilation,
                         tap / columns.size * rows.dilation})
      taps.push_back(b.emit<arith::TruncIOp>(b.getI16Type(), offset.value));
  }
  NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
      b, castTo(b, NVVM::NVVMMemorySpace::SharedCluster, slot), encoded,
      coordinates, barrier, taps, /*multicastMask=*/Value(),
      /*l2CacheHint=*/Value(),
      map.rank == 2 ? NVVM::TMALoadMode::TILE : NVVM::TMALoadMode::IM2COL,
      /*isCTAOnly=*/false, /*group=*/nullptr, /*predicate=*/Value());
}

std::optional<PixelMap> codegen::describePixels(KernelContext &context,
                                                LayerOp op, const Layer &layer,
                                                const MmaLayout &layout) {
  constexpr int64_t kMostStep = 8, kMostReach = 128;
  Shape strides = getStaticShape(context.getView(op.getInput()).strides);
  int64_t channels = strides.end()[-2];
  // The coordinates have 32 bits.
  Size pixels = countOutermost(context, op, /*isMatrix=*/true);
  if (!layout.hasProducer || channels % MmaLayout::kChunkBytes != 0 ||
      (pixels.isStatic() && !pixels.isAtMost(INT32_MAX)) ||
      (layer.window && ShapedType::isDynamicShape(strides)))
    return std::nullopt;

  auto word = [](int64_t number) { return static_cast<uint64_t>(number); };
  PixelMap map = {.address = word(locateFirstWindow(context, op).getStatic()),
                  .rank = 2,
                  .sizes = {word(channels)},
                  .strides = {word(channels)},
                  .steps = {1, 1},
                  .rows = word(layout.blockPixels),
                  .rowBytes = word(layout.rowBytes)};
  if (!layer.window)
    return map;
  auto [rows, columns] = *layer.window;
  bool hasOneTap = rows.size * columns.size == 1;
  if (hasOneTap && rows.stride * columns.stride == 1 &&
      strides[0] == layer.height * layer.width * channels)
    return map;

  map.rank = 4;
  map.strides = {word(strides[2]), word(strides[1]), word(strides[0])};
  for (auto [index, axis, outputs] : llvm::enumerate(
           std::array{columns, rows}, std::array{layer.width, layer.height})) {
    int64_t reach = (axis.size - 1) * axis.dilation;
    if (axis.stride > kMostStep || reach > kMostReach)
      return std::nullopt;
    map.sizes[1 + index] = word((outputs - 1) * axis.stride + reach + 1);
    map.reach[index] = word(reach);
    map.steps[index] = word(axis.stride);
  }
  return map;
}
