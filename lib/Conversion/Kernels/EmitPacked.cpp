//===- EmitPacked.cpp - The loops of a layer with packed weights ----------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Emitters.h"
#include "PackedProduct.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

static constexpr int64_t kPanel = PackedLayout::kPanel;

/// Up to so many rows take less time than their weights take to arrive.
static constexpr int64_t kFewRows = 4;

static int64_t knob(const char *name, int64_t usual) {
  const char *s = getenv(name);
  return s ? atoi(s) : usual;
}

namespace {
/// The rows of all samples count as one list. A task takes a *band* of them
/// through a few panels:
///
///     find the inputs of each row
///     for each tile's panels
///       expand them, if there are more than a few rows
///       for each tile of rows, leave its sums in the thread's memory
///     take each row's sums through the epilogue
///
/// Which tile it takes is decided at run time. So one program serves a prompt,
/// which is bound by arithmetic, and each later token, which is bound by
/// memory.
class PackedEmitter {
public:
  PackedEmitter(KernelContext &context, std::unique_ptr<PackedProduct> product);

  TaskCounter emit();

private:
  struct Tile {
    int64_t rows, panels;
  };
  using Parts = function_ref<Value(Index step, int64_t vector, int64_t part)>;

  Tile chooseNarrowTile(int64_t rows) const;
  SmallVector<PanelLanes> getVectors(Index first, Tile tile) const;
  void forEachRow(function_ref<void(Index, const Indices &)> body);
  void prefetch(Index first, Tile tile, Index step);
  void emitTile(Index first, Tile tile, Index row, bool isExpanded,
                Parts getPart);
  void emitDirectly(Tile tile);
  void emitExpanded();
  void finishRow(Index row, Indices at);
  void emitTask();

  KernelContext &context;
  CodeBuilder &b;
  std::unique_ptr<PackedProduct> product;
  const PackedLayout &layout;
  Sizes rowShape;
  int64_t lanes, steps;
  Tile wide;
  int64_t bandRows, mostPanels;
  Type sumType;

  /// These are in the thread's memory.
  Value pointers, notes, sums, expanded;

  /// The task's own.
  Index firstRow, rows, firstPanel, endPanel;
};
} // namespace

PackedEmitter::PackedEmitter(KernelContext &context,
                             std::unique_ptr<PackedProduct> given)
    : context(context), b(context.b), product(std::move(given)),
      layout(product->weights.layout),
      rowShape(ArrayRef(context.getLoopShape(context.kernel)).drop_back()),
      lanes(context.target.lanes),
      steps(layout.countGroups() / product->stepGroups), wide{1, 1},
      bandRows(1), mostPanels(1) {
  const Target &target = context.target;
  if (!target.isGpu()) {
    int64_t vectors = std::max(kPanel / lanes, target.registers / 8);
    wide = {(target.registers - vectors - product->spareRegisters) / vectors,
            vectors * lanes / kPanel};
    mostPanels = knob("PANELS", 4);

    // A band's inputs stay in the second cache.
    constexpr int64_t kLeastTiles = 12, kMostRows = 256;
    int64_t fitting = target.secondCache / 2 / (steps * product->stepBytes);
    bandRows = wide.rows * std::max(std::min(fitting, knob("BAND", kMostRows)) / wide.rows,
                                    kLeastTiles);
  }

  // A last tile repeats a row, and has room for its sums.
  int64_t bytes = kBufferAlignment, room = bandRows + wide.rows + kFewRows;
  auto reserve = [&](int64_t size) {
    return std::exchange(
        bytes, bytes + static_cast<int64_t>(llvm::alignTo(size, kBufferAlignment)));
  };
  int64_t panelBytes = steps * product->expandedParts * 4 * kPanel;
  std::array starts = {reserve(bandRows * kPointerBytes),
                       reserve(bandRows * product->noteBytes),
                       reserve(room * mostPanels * kPanel * 4),
                       reserve(target.isGpu() ? 0 : wide.panels * panelBytes)};
  Value memory = context.getThreadMemory(bytes);
  for (auto [pointer, start] :
       llvm::zip_equal(std::array{&pointers, &notes, &sums, &expanded}, starts))
    *pointer = b.offset(memory, start);
}

/// It leaves room for the sums of a group, and for decoding.
PackedEmitter::Tile PackedEmitter::chooseNarrowTile(int64_t count) const {
  int64_t panels = context.target.registers / 4 / count * lanes / kPanel;
  return {count, std::clamp<int64_t>(panels, 1, std::min(mostPanels, knob("NARROW", 4)))};
}

/// Panels past the last repeat that.
SmallVector<PanelLanes> PackedEmitter::getVectors(Index first,
                                                  Tile tile) const {
  SmallVector<PanelLanes> vectors;
  for (int64_t number : llvm::seq(tile.panels)) {
    Index panel = first + number;
    if (layout.countPanels() % tile.panels != 0)
      panel = panel.min(layout.countPanels() - 1);
    for (int64_t lane = 0; lane < kPanel; lane += lanes)
      vectors.push_back({panel, b.index(lane), lanes});
  }
  return vectors;
}

/// Gives `body` each row's place in the band, and its coordinates. It divides
/// only once for each line.
void PackedEmitter::forEachRow(
    function_ref<void(Index, const Indices &)> body) {
  Indices extents = b.indices(rowShape);
  Index width = extents.pop_back_val(), end = firstRow + rows;
  b.loop(firstRow / width, (end - 1) / width + 1, 1, [&](Index line) {
    Indices outer = delinearize(line, extents);
    Index start = line * width;
    b.loop(firstRow.max(start), end.min(start + width), 1, [&](Index row) {
      Indices at = outer;
      at.push_back(row - start);
      body(row - firstRow, at);
    });
  });
}

/// The hardware would stop at each page of a mapped file. This runs on into the
/// next task's panels.
void PackedEmitter::prefetch(Index first, Tile tile, Index step) {
  if (context.target.isGpu())
    return;
  const PackedOperands &weights = product->weights;
  int64_t kAhead = knob("AHEAD", 4096);
  int64_t bytes = product->stepGroups * weights.bits * PackedLayout::kLineBytes;
  Index group = step * product->stepGroups;
  int64_t panelBytes = steps * bytes;
  for (int64_t number : llvm::seq(tile.panels)) {
    Index panel = first + number;
    Value start = b.offset(weights.locateGroup(panel, group), kAhead);

    // At its end, each panel goes on with its place in the next tile.
    if (tile.panels > 1)
      start = b.offset(start, (step * bytes + kAhead) / panelBytes *
                                  ((tile.panels - 1) * panelBytes));
    for (int64_t byte = 0; kAhead && byte < bytes; byte += PackedLayout::kLineBytes)
      b.prefetch(b.offset(start, byte), knob("LEVEL", 1));
    for (size_t i : llvm::seq(weights.parameters.size()))
      b.prefetch(weights.locateParameters(
          i, panel + tile.panels,
          group * PackedLayout::kGroup / weights.block));
  }
}

void PackedEmitter::emitTile(Index first, Tile tile, Index row, bool isExpanded,
                             Parts getPart) {
  Values firstSums, inputs, ownNotes, all;
  for (const PanelLanes &vector : getVectors(first, tile))
    firstSums.push_back(product->loadFirstSums(vector));
  sumType = getElementTypeOrSelf(firstSums.front());
  for (int64_t i : llvm::seq(tile.rows)) {
    Index own = (row + i).min(rows - 1);
    inputs.push_back(
        b.offset(product->input.pointer, b.loadIndex(pointers, own)));
    ownNotes.push_back(b.offset(notes, own * product->noteBytes));
    all.append(firstSums);
  }

  auto addStep = [&](Index step, int64_t count, ValueRange sofar) {
    if (!isExpanded)
      prefetch(first, tile, step);
    Index offset = product->offsets ? b.loadIndex(product->offsets, step)
                                    : step * product->stepBytes;
    Values own = llvm::map_to_vector(
        inputs, [&](Value input) { return b.offset(input, offset); });
    return product->addStep({step, count, isExpanded, own, ownNotes,
                             [&](int64_t vector, int64_t part) {
                               return getPart(step, vector, part);
                             }},
                            sofar);
  };
  int64_t whole = product->lastInputs ? steps - 1 : steps;
  all = b.reduce(0, whole, 1, all, [&](Index step, ValueRange sofar) {
    return addStep(step, product->stepGroups * PackedLayout::kGroup, sofar);
  });
  if (whole < steps)
    all = addStep(b.index(whole), product->lastInputs, all);

  Value start =
      b.offset(sums, (row * mostPanels + (first - firstPanel)) * (4 * kPanel));
  for (auto [number, sum] : llvm::enumerate(all)) {
    auto [i, vector] =
        std::div(static_cast<int64_t>(number), std::ssize(firstSums));
    b.store(b.offset(start, 4 * (i * mostPanels * kPanel + vector * lanes)),
            sum);
  }
}

void PackedEmitter::emitDirectly(Tile tile) {
  b.loop(firstPanel, endPanel, tile.panels, [&](Index first) {
    SmallVector<PanelLanes> vectors = getVectors(first, tile);
    b.loop(0, rows, tile.rows, [&](Index row) {
      emitTile(first, tile, row, /*isExpanded=*/false,
               [&](Index step, int64_t vector, int64_t part) {
                 return product->decode(vectors[vector], step, part, false);
               });
    });
  });
}

void PackedEmitter::emitExpanded() {
  int64_t parts = product->expandedParts, count = wide.panels * kPanel / lanes;
  auto locate = [&](Index step, int64_t vector, int64_t part) {
    return b.offset(b.offset(expanded, step * (parts * count * 4 * lanes)),
                    (part * count + vector) * 4 * lanes);
  };
  b.loop(firstPanel, endPanel, wide.panels, [&](Index first) {
    SmallVector<Type> types(parts);
    SmallVector<PanelLanes> vectors = getVectors(first, wide);
    b.loop(0, steps, 1, [&](Index step) {
      prefetch(first, wide, step);
      for (int64_t vector : llvm::seq(count)) {
        Values decoded;
        for (int64_t part : llvm::seq(parts))
          decoded.push_back(product->decode(vectors[vector], step, part, true));
        for (int64_t part : llvm::seq(parts)) {
          types[part] = decoded[part].getType();
          b.store(locate(step, vector, part), decoded[part]);
        }
      }
    });
    b.loop(0, rows, wide.rows, [&](Index row) {
      emitTile(first, wide, row, /*isExpanded=*/true,
               [&](Index step, int64_t vector, int64_t part) {
                 return b.load(locate(step, vector, part), types[part]);
               });
    });
  });
}

void PackedEmitter::finishRow(Index row, Indices at) {
  int64_t width = std::min(chooseNarrowTile(1).panels, int64_t{2}) * kPanel,
          whole = layout.channels / width * width;
  Index first = firstPanel * kPanel, end = endPanel * kPanel;
  at.push_back(first);
  auto finish = [&](Index channel, int64_t count) {
    at.back() = channel;
    Value own =
        b.offset(sums, (row * (mostPanels * kPanel) + (channel - first)) * 4);
    product->finish(Lanes::alongLastAxis(at, count),
                    b.load(own, CodeBuilder::getVectorType(count, sumType)));
  };
  if (whole > 0)
    b.loop(first, end.min(whole), width,
           [&](Index channel) { finish(channel, width); });
  if (whole < layout.channels)
    b.branch(b.index(whole).isLess(end),
             [&] { finish(b.index(whole), layout.channels - whole); });
}

void PackedEmitter::emitTask() {
  forEachRow([&](Index row, const Indices &at) {
    b.store(b.offset(pointers, row * kPointerBytes),
            product->input.getOffset(b, at).widen().value);
    product->takeNotes(product->input.locate(b, at),
                       b.offset(notes, row * product->noteBytes));
  });

  // A last band may have few rows too, but its tasks are those of the others.
  std::function<void(int64_t)> chooseTile = [&](int64_t count) {
    if (count > kFewRows)
      return product->expandedParts ? emitExpanded() : emitDirectly(wide);
    auto emitNarrow = [&] { emitDirectly(chooseNarrowTile(count)); };
    if (context.target.isGpu())
      return emitNarrow();
    b.branch(rows.isLess(count + 1), emitNarrow,
             [&] { chooseTile(2 * count); });
  };
  chooseTile(1);
  forEachRow([&](Index row, const Indices &at) { finishRow(row, at); });
}

TaskCounter PackedEmitter::emit() {
  // A few rows are soon done, so their tasks are small enough to share evenly.
  auto divide = [all = multiply(rowShape), bandRows = bandRows,
                 few = chooseNarrowTile(1).panels, many = mostPanels,
                 panels = layout.countPanels()](CodeBuilder &b) {
    Index count = b.index(all), own = b.select(count.isLess(kFewRows + 1), few, many);
    return std::tuple(count.divideUp(bandRows), (own + (panels - 1)) / own, own);
  };
  TaskCounter countTasks = [divide](const Frame &frame) {
    auto [bands, parts, own] = divide(*frame.batch.builder);
    return bands * parts;
  };

  auto [bands, parts, own] = divide(b);
  auto emitPart = [&](const Indices &point) {
    // The bands are as even as whole tiles allow.
    Index all = b.index(multiply(rowShape)),
          height = ((all + (bands - 1)) / bands).divideUp(wide.rows) * wide.rows;
    firstRow = point[0] * height;
    rows = (all - firstRow).min(height);
    firstPanel = point[1] * own;
    endPanel = (firstPanel + own).min(layout.countPanels());
    emitTask();
  };
  if (context.target.isGpu())
    context.forEachInShare(countTasks, {bands, parts}, emitPart);
  else
    emitPart(delinearize(context.task, {bands, parts}));
  return countTasks;
}

TaskCounter codegen::emitPackedLayer(KernelContext &context, Operation *op) {
  std::unique_ptr<PackedProduct> product;
  if (auto blocks = dyn_cast<BlockMatMulOp>(op))
    product = bindPackedBlocks(context, blocks);
  else if (isFloat(op->getOperand(0)))
    product = bindPackedFloats(context, cast<MatMulOp>(op));
  else
    product = bindPackedCodes(context, cast<WeightedOp>(op));
  return PackedEmitter(context, std::move(product)).emit();
}
