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
static constexpr int64_t kFewRows = 8;
/// So many of those share a weight that has been decoded.
static constexpr int64_t kRowsAtOnce = 4;

namespace {
/// The rows of all samples count as one list. A task takes a *band* of them
/// through a few panels, leaves their sums in the thread's memory, and then
/// takes those through the epilogue. How it multiplies is decided at run time,
/// so one program serves both a prompt and each later token.
///
/// Many rows are bound by arithmetic:
///
///     for each tile's panels
///       expand them
///       for each tile of rows, take all steps with its sums in registers
///
/// A few rows are bound by memory. A core reads two distant streams faster
/// than one, so a task then has two panels that lie half the layer apart, and
/// the next task goes on where they end:
///
///     for each step
///       for each panel, add the step to the sums of all rows
class PackedEmitter {
public:
  PackedEmitter(KernelContext &context, std::unique_ptr<PackedProduct> product);

  TaskCounter emit();

private:
  using Parts = function_ref<Value(int64_t vector, int64_t part)>;

  /// Some rows of the band. Those past its last repeat that.
  struct Rows {
    Values inputs, notes;
  };

  SmallVector<PanelLanes> getVectors(Index slot, int64_t panels) const;
  Value locateSums(Index row, Index slot) const {
    return b.offset(sums, (row * slots + slot) * (4 * kPanel));
  }
  void forEachRow(function_ref<void(Index, const Indices &)> body);
  Rows findRows(Index first, int64_t count);
  Values loadFirstSums(ArrayRef<PanelLanes> vectors, int64_t count);
  Values loadSums(Value start, int64_t count, size_t vectors);
  void storeSums(Value start, ValueRange all, size_t vectors);
  Values addStep(const Rows &own, Index step, bool isLast, bool isExpanded,
                 Parts getPart, ValueRange sofar);
  void prefetch(Index panel, Index step);
  void emitFewRows(Index first, int64_t count);
  SmallVector<Type> expand(ArrayRef<PanelLanes> vectors);
  Value locateExpanded(Index step, int64_t vector, int64_t part) const;
  void emitManyRows();
  void finishRow(Index row, Indices at);
  void emitTask();

  KernelContext &context;
  CodeBuilder &b;
  std::unique_ptr<PackedProduct> product;
  const PackedLayout &layout;
  Sizes rowShape;
  int64_t lanes, steps;

  /// A task has a slot for each of its panels.
  int64_t tileRows, tilePanels, bandRows, slots = 8, streams = 2;
  Type sumType;

  /// These are in the thread's memory.
  Value offsets, notes, sums, expanded;

  /// The task's own.
  Index firstRow, rows, firstPanel, panelStride, usedSlots;
};
} // namespace

PackedEmitter::PackedEmitter(KernelContext &context,
                             std::unique_ptr<PackedProduct> given)
    : context(context), b(context.b), product(std::move(given)),
      layout(product->weights.layout),
      rowShape(ArrayRef(context.getLoopShape(context.kernel)).drop_back()),
      lanes(context.target.lanes),
      steps(layout.countGroups() / product->stepGroups) {
  const Target &target = context.target;
  int64_t vectors = std::max(kPanel / lanes, target.registers / 8);
  tileRows = (target.registers - vectors - product->spareRegisters) / vectors;
  tilePanels = vectors * lanes / kPanel;
  int64_t expandedBytes =
      tilePanels * steps * product->expandedParts * 4 * kPanel;

  // A band's inputs stay in the second cache.
  constexpr int64_t kLeastTiles = 12, kMostRows = 288;
  int64_t fitting = target.secondCache / 2 / (steps * product->stepBytes);
  bandRows =
      tileRows * std::max(std::min(fitting, kMostRows) / tileRows, kLeastTiles);

  int64_t bytes = kBufferAlignment;
  auto reserve = [&](int64_t size) {
    return std::exchange(bytes, bytes + static_cast<int64_t>(llvm::alignTo(
                                            size, kBufferAlignment)));
  };
  std::array starts = {
      reserve(bandRows * 8), reserve(bandRows * product->noteBytes),
      reserve(bandRows * slots * kPanel * 4), reserve(expandedBytes)};
  Value memory = context.getThreadMemory(bytes);
  for (auto [pointer, start] :
       llvm::zip_equal(std::array{&offsets, &notes, &sums, &expanded}, starts))
    *pointer = b.offset(memory, start);
}

/// Panels past the last repeat that.
SmallVector<PanelLanes> PackedEmitter::getVectors(Index slot,
                                                  int64_t panels) const {
  SmallVector<PanelLanes> vectors;
  for (int64_t number : llvm::seq(panels)) {
    Index panel = firstPanel + (slot + number) * panelStride;
    if (number > 0)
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

PackedEmitter::Rows PackedEmitter::findRows(Index first, int64_t count) {
  Rows own;
  for (int64_t i : llvm::seq(count)) {
    Index row = (first + i).min(rows - 1);
    own.inputs.push_back(
        b.offset(product->input.pointer, b.loadIndex(offsets, row)));
    own.notes.push_back(b.offset(notes, row * product->noteBytes));
  }
  return own;
}

Values PackedEmitter::loadFirstSums(ArrayRef<PanelLanes> vectors,
                                    int64_t count) {
  Values first, all;
  for (const PanelLanes &vector : vectors)
    first.push_back(product->loadFirstSums(vector));
  sumType = getElementTypeOrSelf(first.front());
  for (int64_t row = 0; row < count; ++row)
    all.append(first);
  return all;
}

Values PackedEmitter::loadSums(Value start, int64_t count, size_t vectors) {
  Values all;
  for (int64_t row : llvm::seq(count))
    for (int64_t vector : llvm::seq(static_cast<int64_t>(vectors)))
      all.push_back(
          b.load(b.offset(start, 4 * (row * slots * kPanel + vector * lanes)),
                 CodeBuilder::getVectorType(lanes, sumType)));
  return all;
}

void PackedEmitter::storeSums(Value start, ValueRange all, size_t vectors) {
  for (auto [number, sum] : llvm::enumerate(all))
    b.store(b.offset(start, static_cast<int64_t>(
                                4 * (number / vectors * slots * kPanel +
                                     number % vectors * lanes))),
            sum);
}

Values PackedEmitter::addStep(const Rows &own, Index step, bool isLast,
                              bool isExpanded, Parts getPart,
                              ValueRange sofar) {
  Index offset = product->offsets ? b.loadIndex(product->offsets, step)
                                  : step * product->stepBytes;
  Values inputs = llvm::map_to_vector(
      own.inputs, [&](Value input) { return b.offset(input, offset); });
  int64_t count =
      isLast ? product->lastInputs : product->stepGroups * PackedLayout::kGroup;
  return product->addStep({step, count, isExpanded, inputs, own.notes, getPart},
                          sofar);
}

/// The hardware would stop at each page of a mapped file.
void PackedEmitter::prefetch(Index panel, Index step) {
  const PackedOperands &weights = product->weights;
  constexpr int64_t kAhead = 512;
  int64_t bytes = product->stepGroups * weights.bits * PackedLayout::kLineBytes;
  Index group = step * product->stepGroups;
  for (int64_t byte = 0; byte < bytes; byte += PackedLayout::kLineBytes)
    b.prefetch(b.offset(weights.locateGroup(panel, group), kAhead + byte),
               /*level=*/1);
  for (size_t i : llvm::seq(weights.parameters.size()))
    b.prefetch(weights.locateParameters(
        i, panel + 1, group * PackedLayout::kGroup / weights.block));
}

void PackedEmitter::emitFewRows(Index first, int64_t count) {
  auto vectors = static_cast<size_t>(kPanel / lanes);
  b.loop(0, usedSlots, 1, [&](Index slot) {
    storeSums(locateSums(first, slot),
              loadFirstSums(getVectors(slot, 1), count), vectors);
  });

  Rows own = findRows(first, count);
  auto emitStep = [&](Index step, bool isLast) {
    b.loop(0, usedSlots, 1, [&](Index slot) {
      SmallVector<PanelLanes> all = getVectors(slot, 1);
      prefetch(all.front().panel, step);
      Value start = locateSums(first, slot);
      Values sofar = loadSums(start, count, vectors);
      auto decode = [&](int64_t vector, int64_t part) {
        return product->decode(all[vector], step, part, /*isExpanded=*/false);
      };
      storeSums(start, addStep(own, step, isLast, false, decode, sofar),
                vectors);
    });
  };
  int64_t whole = product->lastInputs ? steps - 1 : steps;
  b.loop(0, whole, 1, [&](Index step) { emitStep(step, false); });
  if (whole < steps)
    emitStep(b.index(whole), true);
}

Value PackedEmitter::locateExpanded(Index step, int64_t vector,
                                    int64_t part) const {
  int64_t partBytes = 4 * tilePanels * kPanel;
  return b.offset(
      b.offset(expanded, step * (product->expandedParts * partBytes)),
      part * partBytes + 4 * vector * lanes);
}

/// Returns the types of the parts. With none, it only fetches the weights.
SmallVector<Type> PackedEmitter::expand(ArrayRef<PanelLanes> vectors) {
  SmallVector<Type> types;
  b.loop(0, steps, 1, [&](Index step) {
    for (int64_t number : llvm::seq(std::ssize(vectors))) {
      if (number * lanes % kPanel == 0)
        prefetch(vectors[number].panel, step);
      Values parts;
      for (int64_t part : llvm::seq(product->expandedParts))
        parts.push_back(product->decode(vectors[number], step, part, true));
      for (int64_t part : llvm::seq(product->expandedParts))
        b.store(locateExpanded(step, number, part), parts[part]);
      types = llvm::to_vector(ValueRange(parts).getTypes());
    }
  });
  return types;
}

void PackedEmitter::emitManyRows() {
  b.loop(0, usedSlots, tilePanels, [&](Index slot) {
    SmallVector<PanelLanes> vectors = getVectors(slot, tilePanels);
    SmallVector<Type> types = expand(vectors);
    b.loop(0, rows, tileRows, [&](Index row) {
      Rows own = findRows(row, tileRows);
      auto emitStep = [&](Index step, bool isLast, ValueRange sofar) {
        auto getPart = [&](int64_t vector, int64_t part) {
          return types.empty()
                     ? product->decode(vectors[vector], step, part, true)
                     : b.load(locateExpanded(step, vector, part), types[part]);
        };
        return addStep(own, step, isLast, /*isExpanded=*/true, getPart, sofar);
      };
      int64_t whole = product->lastInputs ? steps - 1 : steps;
      Value start = locateSums(row, slot);
      Values all = loadFirstSums(vectors, tileRows);
      if (product->keepsSumsInMemory) {
        storeSums(start, all, vectors.size());
        return b.loop(0, steps, 1, [&](Index step) {
          Values sofar = loadSums(start, tileRows, vectors.size());
          storeSums(start, emitStep(step, false, sofar), vectors.size());
        });
      }
      all = b.reduce(0, whole, 1, all, [&](Index step, ValueRange sofar) {
        return emitStep(step, false, sofar);
      });
      if (whole < steps)
        all = emitStep(b.index(whole), true, all);
      storeSums(start, all, vectors.size());
    });
  });
}

void PackedEmitter::finishRow(Index row, Indices at) {
  int64_t rest = layout.channels % kPanel;
  at.push_back(row);
  b.loop(0, usedSlots, 1, [&](Index slot) {
    Index panel = firstPanel + slot * panelStride;
    at.back() = panel * kPanel;
    auto finish = [&](int64_t count) {
      product->finish(Lanes::alongLastAxis(at, count),
                      b.load(locateSums(row, slot),
                             CodeBuilder::getVectorType(count, sumType)));
    };
    if (rest == 0 || layout.channels < kPanel)
      return finish(std::min(layout.channels, kPanel));
    b.branch(
        panel.equals(layout.channels / kPanel), [&] { finish(rest); },
        [&] { finish(kPanel); });
  });
}

void PackedEmitter::emitTask() {
  forEachRow([&](Index row, const Indices &at) {
    b.store(b.offset(offsets, row * 8),
            product->input.getOffset(b, at).widen().value);
    product->takeNotes(product->input.locate(b, at),
                       b.offset(notes, row * product->noteBytes));
  });

  std::function<void(int64_t)> multiply = [&](int64_t count) {
    auto emitOnce = [&] { emitFewRows(b.index(0), count); };
    if (count < kRowsAtOnce)
      return b.branch(rows.isLess(count + 1), emitOnce,
                      [&] { multiply(2 * count); });
    b.branch(
        rows.isLess(kFewRows + 1),
        [&] {
          b.loop(0, rows, count, [&](Index row) { emitFewRows(row, count); });
        },
        [&] { emitManyRows(); });
  };
  multiply(1);
  forEachRow([&](Index row, const Indices &at) { finishRow(row, at); });
}

TaskCounter PackedEmitter::emit() {
  Size rowCount = multiply(rowShape);
  auto countParts = [panels = layout.countPanels(), few = streams,
                     many = slots](Index all) {
    return all.builder->select(all.isLess(kFewRows + 1),
                               llvm::divideCeilSigned(panels, few),
                               llvm::divideCeilSigned(panels, many));
  };
  TaskCounter countTasks = [=, height = bandRows](const Frame &frame) {
    Index all = frame.batch.builder->index(rowCount);
    return all.divideUp(height) * countParts(all);
  };

  Index all = b.index(rowCount), bands = all.divideUp(bandRows),
        parts = countParts(all);
  Indices point = delinearize(context.task, {bands, parts});

  // The bands are as even as whole tiles allow.
  Index height = ((all + (bands - 1)) / bands).divideUp(tileRows) * tileRows;
  firstRow = point[0] * height;
  rows = (all - firstRow).min(height);

  Value isFew = all.isLess(kFewRows + 1);
  firstPanel = point[1] * b.select(isFew, 1, slots);
  panelStride = b.select(isFew, parts, b.index(1));
  usedSlots =
      ((panelStride - firstPanel + (layout.countPanels() - 1)) / panelStride)
          .min(slots);
  emitTask();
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
