//===- CopyByEngine.cpp - Gathering pixels with a tensor map --------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "PixelCopier.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;
using cuda::PixelMap;

namespace {
/// A task's location is the coordinates of its first window, from the innermost
/// axis out. In images, the engine goes on from there to the next lines and
/// samples by itself, and one copy takes one tap of all those windows.
class EngineCopier : public PixelCopier {
public:
  EngineCopier(GpuKernel &context, Value input, const PixelMap &map,
               const Size &outermost, const Layer &layer,
               const MmaLayout &layout, const ProductTasks &tasks)
      : b(context.b), map(map), window(layer.window), layout(layout),
        tasks(tasks),
        encoded(context.function.addPixelMap(input, map, outermost)) {
    usesCopyEngine = true;
  }

  Values locate(const ProductTasks::Task &task) const override;
  Values getPlaceholders() const override {
    return Values(map.rank - 1, b.index(0).narrow().value);
  }
  void copy(ValueRange location, Index stage, Value slot,
            Value barrier) const override;

private:
  CodeBuilder &b;
  PixelMap map;
  std::optional<Window> window;
  const MmaLayout &layout;
  const ProductTasks &tasks;
  Value encoded;
};
} // namespace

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

/// Returns nothing where the layer is past the limits of a tensor map.
static std::optional<PixelMap> describePixels(KernelContext &context,
                                              LayerOp op, const Layer &layer,
                                              const MmaLayout &layout) {
  constexpr int64_t kMostRows = 256, kMostStep = 8, kMostReach = 128;
  Shape strides = getStaticShape(context.getView(op.getInput()).strides);
  int64_t channels = strides.end()[-2];
  if (layer.isBinary() || layer.groups > 1 ||
      channels % MmaLayout::kChunkBytes != 0 ||
      layout.blockPixels > kMostRows ||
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
  // A stage must lie within one tap.
  if (!hasOneTap && channels % layout.rowBytes != 0)
    return std::nullopt;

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

std::unique_ptr<PixelCopier>
codegen::copyByEngine(GpuKernel &context, LayerOp op, const Layer &layer,
                      const MmaLayout &layout, const ProductTasks &tasks) {
  std::optional<PixelMap> map = describePixels(context, op, layer, layout);
  if (!map)
    return nullptr;
  unsigned operand = cast<BlockArgument>(op.getInput()).getArgNumber();
  Sizes shape = context.getLoopShape(op->getResult(0));
  Size outermost =
      map->rank == 2 ? multiply(ArrayRef(shape).drop_back()) : shape.front();
  // Its coordinates have 32 bits.
  if (outermost.isStatic() && !outermost.isAtMost(INT32_MAX))
    return nullptr;
  return std::make_unique<EngineCopier>(context,
                                        context.frame.tensors[1 + operand],
                                        *map, outermost, layer, layout, tasks);
}
