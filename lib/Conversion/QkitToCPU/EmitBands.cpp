//===- EmitBands.cpp - Kernels that take a few rows at a time -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "CpuKernel.h"

#include "../Kernels/Math.h"
#include "../Kernels/Product.h"
#include "../Kernels/WholeRow.h"

#include "qkit/Dialect/Transforms/KernelGroups.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <deque>

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

namespace {
/// Some consecutive rows of one matrix.
struct Band {
  Indices getRow(Index number) const {
    Indices row = first;
    row.back() = row.back() + number;
    return row;
  }

  /// The coordinates of the first, on all axes but the last.
  Indices first;
  Index count;
};

/// A task takes one band after another through all kernels of a group. So no
/// thread waits for another between them, and what they pass on stays in the
/// first cache.
class BandEmitter {
public:
  BandEmitter(ArrayRef<Stage> stages, Index task, ThreadMemory &memory);

  TaskCounter packOperands();
  TaskCounter emitBands();

private:
  /// A few bands of floats fit the first cache.
  static constexpr int64_t kBandElements = 2048;

  Index countRows(Index matrix);
  CpuKernel *findContext(Operation *kernel);
  CpuKernel *findTranspose(Operation *kernel);
  void readThroughTransposes(KernelContext &context, ProductPhase &product);
  Value placeResult(KernelContext &context, const Band &band);
  void emitProduct(KernelContext &context, const Band &band);
  void emitKernel(KernelContext &context, const Band &band);

  CodeBuilder &b;
  ThreadMemory &memory;
  /// The last phase of each kernel, with its tensors where the plan has them.
  SmallVector<Stage, 0> stages;
  std::deque<CpuKernel> contexts;
  /// The shape whose rows the group goes through, and those of a band.
  Sizes shape;
  int64_t bandRows = 4;
  /// The results that are in the thread's memory, and the bytes that they take.
  llvm::SmallDenseMap<Value, Value> held;
  int64_t heldBytes = kBufferAlignment;
};
} // namespace

static bool isProduct(KernelOp kernel) {
  return isa<BatchMatMulOp>(kernel.getAnchor());
}

static bool isTranspose(KernelOp kernel) {
  return isa<TransposeOp>(kernel.getAnchor());
}

BandEmitter::BandEmitter(ArrayRef<Stage> all, Index task, ThreadMemory &memory)
    : b(*task.builder), memory(memory), stages(all) {
  for (const Stage &stage : stages)
    contexts.emplace_back(stage.phase, stage.frame, task, memory);
  CpuKernel &leader = *llvm::find_if(contexts, [](CpuKernel &each) {
    return isProduct(each.kernel) || foldsRows(each.kernel);
  });
  Operation *anchor = leader.kernel.getAnchor();
  shape = leader.getLoopShape(isProduct(leader.kernel) ? anchor->getResult(0)
                                                       : anchor->getOperand(0));
  if (isProduct(leader.kernel))
    bandRows = ProductTile::countRows(leader.target, shape.end()[-2]);
  else if (shape.back().isStatic())
    bandRows = std::clamp<int64_t>(
        kBandElements / std::max<int64_t>(shape.back().getStatic(), 1), 1,
        bandRows);
}

/// Returns null for what is no kernel of the group.
CpuKernel *BandEmitter::findContext(Operation *kernel) {
  auto found = llvm::find_if(
      contexts, [&](CpuKernel &each) { return each.kernel == kernel; });
  return found == contexts.end() ? nullptr : &*found;
}

CpuKernel *BandEmitter::findTranspose(Operation *kernel) {
  CpuKernel *context = findContext(kernel);
  return context && isTranspose(context->kernel) ? context : nullptr;
}

static Operation *getWriter(KernelOp kernel, unsigned side) {
  return kernel.getInputFor(kernel.getAnchor()->getOperand(side))
      .getDefiningOp();
}

void BandEmitter::readThroughTransposes(KernelContext &context,
                                        ProductPhase &product) {
  for (auto [side, view] :
       {std::pair(0, &product.lhs), std::pair(1, &product.rhs)}) {
    CpuKernel *writer = findTranspose(getWriter(context.kernel, side));
    if (!writer)
      continue;
    auto op = cast<TransposeOp>(writer->kernel.getAnchor());
    *view = writer->getView(op.getInput());
    applyPermutationToVector(view->strides, op.getPermutation());
  }
}

/// Returns whether the group computes the left operand of a product by bands.
static bool followsRows(KernelContext *lhsWriter) {
  return lhsWriter && !isTranspose(lhsWriter->kernel);
}

TaskCounter BandEmitter::packOperands() {
  auto products = llvm::make_filter_range(
      contexts, [](CpuKernel &each) { return isProduct(each.kernel); });
  Size elements = 0;
  for (CpuKernel &context : products)
    for (Value operand : context.kernel.getAnchor()->getOperands())
      if (!followsRows(
              findContext(context.kernel.getInputFor(operand).getDefiningOp())))
        elements = elements + multiply(context.getLoopShape(operand));
  TaskCounter countTasks = contexts.front().splitWork(elements, /*cost=*/1);
  for (CpuKernel &context : products) {
    ProductPacker packer(context);
    readThroughTransposes(context, packer);
    packer.packRight(countTasks);
    if (!followsRows(findContext(getWriter(context.kernel, 0))))
      packer.packLeft(countTasks);
  }
  return countTasks;
}

/// Returns where the result's first element would be, for `band` to lie in the
/// thread's memory. If rows may be too long for that, the plan has room too.
Value BandEmitter::placeResult(KernelContext &context, const Band &band) {
  const View &view = context.getResultView();
  int64_t length = getShape(context.kernel).back();
  if (!streams(context.kernel))
    length = KernelGroups::kLongestRow;
  Value own = b.offset(b.offset(memory.pointer, heldBytes),
                       b.index(0) - view.getOffset(b, band.first));
  heldBytes += static_cast<int64_t>(llvm::alignTo(
      bandRows * length * getElementSize(view.kind), kBufferAlignment));
  if (streams(context.kernel))
    return own;
  return b.emit<arith::SelectOp>(
      b.index(context.getLoopShape(context.kernel).back()).isLess(length + 1),
      own, view.pointer);
}

void BandEmitter::emitProduct(KernelContext &context, const Band &band) {
  if (followsRows(findContext(getWriter(context.kernel, 0)))) {
    ProductPacker packer(context);
    b.loop(0, band.count, 1, [&](Index i) { packer.packRow(band.getRow(i)); });
  }
  ProductTile tile(context);
  readThroughTransposes(context, tile);
  Epilogue epilogue(context);
  CpuKernel *transpose = context.kernel->hasOneUse()
                             ? findTranspose(*context.kernel->user_begin())
                             : nullptr;
  std::optional<Epilogue> transposed;
  if (transpose)
    transposed.emplace(*transpose);
  b.loop(0, tile.countBlocks(), 1, [&](Index block) {
    tile.emit(band.first, block, [&](Lanes at, Value values) {
      if (!transpose)
        return epilogue.emit(at, values);
      values = epilogue.compute(at, values);
      applyPermutationToVector(
          at.start,
          cast<TransposeOp>(transpose->kernel.getAnchor()).getPermutation());
      transposed->emit(at, values);
    });
  });
}

/// Each pass over a row waits for the one before it, and the last keeps only
/// the divider busy. So three rows are under way at a time, each in another
/// pass.
static void emitSoftmax(KernelContext &context, SoftmaxOp op,
                        const Band &band) {
  CodeBuilder &b = context.b;
  RowFunction function(context, op);
  Epilogue epilogue(context);
  View input = context.getView(op.getInput());
  Size length = context.getLoopShape(op).back();
  Value even = function.allocatePowers(), odd = function.allocatePowers();
  Value none = b.constant(CodeBuilder::getVectorType(1, b.getF32Type()), 0);

  // It carries the largest elements of two rows, and the sum of the earlier.
  auto advance = [&](Index step, ValueRange carried) -> Values {
    using Pass = function_ref<Value(const Row &, Row::Terms, Value kept)>;
    auto run = [&](int64_t lag, Pass pass) {
      Index number = step - lag;
      auto emit = [&]() -> Values {
        WholeRow row(band.getRow(number), op.getAxis(), length);
        row.first.push_back(b.index(0));
        auto load = [&](const Row::Piece &piece) {
          return input.load(b, row.getLanes(piece));
        };
        return {pass(
            row, load,
            even ? b.emit<arith::SelectOp>((number % 2).equals(0), even, odd)
                 : Value())};
      };
      return b.choose(number.isWithin(band.count), none.getType(), emit,
                      [&]() -> Values { return {none}; })[0];
    };
    Value largest = run(0, [&](const Row &row, Row::Terms load, Value) {
      return function.findLargest(row, load);
    });
    run(2, [&](const Row &row, Row::Terms load, Value kept) {
      function.dividePowers(row, load, {kept, carried[1], carried[2]},
                            [&](const Row::Piece &piece, Value shares) {
                              epilogue.emit(row.getLanes(piece), shares);
                            });
      return none;
    });
    Value sum = run(1, [&](const Row &row, Row::Terms load, Value kept) {
      return function.addPowers(row, load, {kept, carried[0]});
    });
    return {largest, carried[0], sum};
  };
  b.reduce(0, band.count + 2, 1, {none, none, none}, advance);
}

void BandEmitter::emitKernel(KernelContext &context, const Band &band) {
  Operation *anchor = context.kernel.getAnchor();
  if (isProduct(context.kernel))
    return emitProduct(context, band);
  if (auto op = dyn_cast<SoftmaxOp>(anchor))
    return emitSoftmax(context, op, band);

  Epilogue epilogue(context);
  if (auto op = dyn_cast<AxisOp>(anchor)) {
    RowFunction function(context, op);
    return b.loop(0, band.count, 1, [&](Index i) {
      Indices first = band.getRow(i);
      first.push_back(b.index(0));
      function.emit(WholeRow(first, op.getAxis(), shape.back()), epilogue);
    });
  }
  // Four vectors of floats fill one of codes.
  auto hadamard = dyn_cast<HadamardOp>(anchor);
  int64_t block = hadamard ? hadamard.getBlockAttr().getInt() : 1,
          lanes = std::max(4 * context.target.lanes, block);
  b.loop(0, band.count, 1, [&](Index i) {
    b.forEachSpan(context.getLoopShape(context.kernel).back(), lanes,
                  [&](const Span &span) {
                    Lanes at = Lanes::after(band.getRow(i), span);
                    if (!hadamard)
                      return epilogue.emit(at, {});
                    Value values =
                        context.getView(hadamard.getInput()).load(b, at);
                    epilogue.emit(at, emitButterflies(b, values, block));
                  });
  });
}

/// Returns how many rows of a matrix are worth computing.
Index BandEmitter::countRows(Index matrix) {
  Index rows = b.index(shape.end()[-2]);
  if (shape.size() != 3)
    return rows;
  Index used = b.index(0);
  for (CpuKernel &context : contexts)
    used = used.max(context.countUsedRows(matrix, rows));
  return used;
}

TaskCounter BandEmitter::emitBands() {
  Sizes grid(ArrayRef(shape).drop_back()), work = shape;
  grid.back() = grid.back().ceilDiv(bandRows);
  // An empty row has a sum too.
  work.back() = work.back().max(1);
  constexpr int64_t kElementCost = 16;
  TaskCounter countTasks = [countAll =
                                contexts.front().splitWork(work, kElementCost),
                            bands = multiply(grid)](const Frame &frame) {
    return countAll(frame).min(bands);
  };

  auto emitBand = [&](Indices first) {
    first.back() = first.back() * bandRows;
    Band band = {first,
                 (countRows(first.front()) - first.back()).min(bandRows)};
    for (auto [stage, planned] : llvm::zip_equal(stages, contexts)) {
      KernelOp kernel = planned.kernel;
      if (isTranspose(kernel))
        continue;
      if (llvm::all_of(kernel->getUsers(), [&](Operation *user) {
            return findContext(user) && !findTranspose(user);
          }))
        held[kernel] = placeResult(planned, band);
      Frame frame = stage.frame;
      for (auto [tensor, pointer] :
           llvm::zip_equal(getFrameTensors(kernel), frame.tensors))
        if (Value own = held.lookup(tensor))
          pointer = own;
      CpuKernel context(stage.phase, frame, planned.task, memory);
      emitKernel(context, band);
    }
  };
  contexts.front().forEachInShare(countTasks, b.indices(grid), emitBand);
  memory.take(heldBytes);
  for (CpuKernel &context : contexts)
    if (context.ownsHalo())
      context.fillHalo(countTasks);
  return countTasks;
}

/// Leaves each product only in the phase that is asked for.
static SmallVector<Stage, 0> takePhase(ArrayRef<Stage> stages, bool second) {
  return llvm::filter_to_vector<0>(stages, [&](const Stage &stage) {
    return !isProduct(stage.phase.kernel) || stage.phase.isSecond == second;
  });
}

TaskCounter codegen::emitBandOperands(ArrayRef<Stage> stages, Index task,
                                      ThreadMemory &memory) {
  return BandEmitter(takePhase(stages, /*second=*/false), task, memory)
      .packOperands();
}

TaskCounter codegen::emitBands(ArrayRef<Stage> stages, Index task,
                               ThreadMemory &memory) {
  return BandEmitter(takePhase(stages, /*second=*/true), task, memory)
      .emitBands();
}
