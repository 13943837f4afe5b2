//===- EmitProducts.cpp - Products of computed codes, and attention -------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "GpuKernel.h"
#include "RowChain.h"
#include "WarpProduct.h"

#include "qkit/Dialect/Transforms/KernelGroups.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;
template <typename T>
using Pair = WarpProduct::Pair<T>;

namespace {
/// A product, and the kernels that take its rows from there.
struct Stage {
  KernelOp kernel;
  Sizes shape;
  WarpProduct product;
  RowChain chain;
};
} // namespace

static TransposeOp getTranspose(const KernelContext *context) {
  return dyn_cast<TransposeOp>(KernelOp(context->kernel).getAnchor());
}

/// Returns the view of an operand, through its transpose if the group has that.
static View getOperandView(ArrayRef<KernelContext *> group,
                           KernelContext &product, unsigned side) {
  Value argument = product.kernel.getAnchor()->getOperand(side);
  for (KernelContext *writer : group) {
    TransposeOp op = getTranspose(writer);
    if (!op ||
        writer->kernel.getResult() != product.kernel.getInputFor(argument))
      continue;
    View view = writer->getView(op.getInput());
    applyPermutationToVector(view.strides, op.getPermutation());
    return view;
  }
  return product.getView(argument);
}

static std::vector<Stage> getStages(ArrayRef<KernelContext *> group) {
  SmallVector<SmallVector<KernelContext *>, 2> chains;
  for (KernelContext *context : group) {
    if (isTensorCoreProduct(context->kernel))
      chains.emplace_back();
    if (!getTranspose(context))
      chains.back().push_back(context);
  }
  std::vector<Stage> stages;
  for (ArrayRef<KernelContext *> chain : chains) {
    KernelContext &context = *chain.front();
    stages.push_back({context.kernel,
                      context.getLoopShape(context.kernel),
                      {context, getOperandView(group, context, 0),
                       getOperandView(group, context, 1)},
                      RowChain(chain)});
  }
  if (TransposeOp op = getTranspose(group.back())) {
    View view = group.back()->getResultView();
    applyPermutationToVector(view.strides,
                             invertPermutationVector(op.getPermutation()));
    stages.back().chain.redirect(view);
  }
  return stages;
}

/// Returns the columns of the first product that one warp takes.
static int64_t chooseSpan(ArrayRef<KernelContext *> group, KernelOp product) {
  int64_t columns = getShape(product).back(),
          depth = getShape(product.getAnchor()->getOperand(0)).back();
  if (llvm::count_if(group, std::not_fn(getTranspose)) > 1)
    return columns;
  // Blocks share only a left operand that stays in registers.
  int64_t blocks = depth <= KernelGroups::kLongestProductRow ? 4 : 1;
  int64_t most = blocks * WarpProduct::kColumns;
  return columns == kDynamic ? most : std::min(columns, most);
}

/// Emits one warp's work. `point` names a matrix, a tile of rows, a span of
/// columns and a thread.
static void emitTile(ArrayRef<Stage> stages, Indices point, int64_t span) {
  constexpr int64_t kRows = WarpProduct::kRows;
  constexpr WarpRow::Share kShare = WarpProduct::kShare;
  CodeBuilder &b = *point.front().builder;
  Index lane = point.pop_back_val(), first = point.pop_back_val() * span,
        top = point.pop_back_val() * kRows + lane / kShare.threads;
  const Size &height = stages.front().shape.end()[-2];

  // Rows past the end repeat the last, and are not stored.
  Pair<Indices> rows = {point, point};
  Pair<Value> exists;
  for (int64_t half : {0, 1}) {
    Index row = top + half * kRows / 2;
    if (!height.divideExactly(kRows)) {
      exists[half] = row.isLess(height);
      row = row.min(height - 1);
    }
    rows[half].append({row, b.index(0)});
  }

  Pair<RowChain::Held> held;
  for (const Stage &stage : stages) {
    KernelOp kernel = stage.kernel;
    const Size &columns = stage.shape.back();
    std::optional<Pair<Values>> lhs;
    if (&stage != stages.begin()) {
      Value input = kernel.getInputFor(kernel.getAnchor()->getOperand(0));
      lhs = {held[0].at(input), held[1].at(input)};
      span = columns.getStatic();
    }
    if (span == columns)
      first = b.index(0);
    auto getRow = [&](size_t half) {
      return WarpRow(rows[half], columns, kShare, lane % kShare.threads);
    };
    WarpRow::Pieces pieces = getRow(0).cut(
        first, span,
        columns.isStatic() ? (columns.getStatic() - 1) % span + 1 : 0);
    Pair<Values> products =
        stage.product.multiply(rows, lane, first, pieces, lhs);
    for (size_t half : {0, 1})
      held[half] = stage.chain.compute(getRow(half), pieces, products[half]);
    for (size_t half : {0, 1}) {
      WarpRow row = getRow(half);
      row.where(exists[half],
                [&] { stage.chain.store(row, pieces, held[half]); });
    }
  }
}

TaskCounter codegen::emitProducts(ArrayRef<KernelContext *> group) {
  KernelContext &context = *group.front();
  std::vector<Stage> stages = getStages(group);
  KernelOp first = stages.front().kernel;
  int64_t span = chooseSpan(group, first);
  Sizes grid = context.getLoopShape(first);
  grid.end()[-2] = grid.end()[-2].ceilDiv(WarpProduct::kRows);
  grid.back() = grid.back().ceilDiv(span);
  grid.push_back(kWarpThreads);
  TaskCounter countTasks = GpuKernel::giveEachAThread(grid);
  context.forEachInShare(
      countTasks, context.b.indices(grid),
      [&](const Indices &point) { emitTile(stages, point, span); });
  return countTasks;
}
