//===- ComposeMoves.cpp - Chains of moves that are one take ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// A channel shuffle is exported as a reshape, a transpose and a reshape, which
// would tie the graph to NCHW. If such a chain leaves all axes but one as they
// were, one `qkit.take` replaces it.
//
// An `IndexMap` lists, from the slowest to the fastest, the runs of indices
// that count through the elements. Shuffling `[N, 6, H]` by two groups:
//
//   the source, and its reshape to [N, 2, 3, H]   N   C[0 1 2 3 4 5]    H
//   cut to suit that shape                        N   C[0 3]  C[0 1 2]  H
//   transposed                                    N   C[0 1 2]  C[0 3]  H
//   joined, by adding each offset to each         N   C[0 3 1 4 2 5]    H
//
//===----------------------------------------------------------------------===//

#include "ImportPatterns.h"
#include "Reshapes.h"

#include "llvm/ADT/Sequence.h"

#include <algorithm>
#include <functional>
#include <vector>

using namespace mlir;
using namespace qkit;

constexpr int64_t kLongestList = 1 << 16;
constexpr size_t kLongestChain = 8;

namespace {
struct Run {
  /// An axis of the source.
  int64_t axis;
  Size length;
  /// Empty for the whole of an axis that is dynamic, or too long to list.
  std::vector<int64_t> offsets;

  static Run list(int64_t axis, std::vector<int64_t> offsets) {
    return {axis, std::ssize(offsets), std::move(offsets)};
  }
};
using Runs = std::vector<Run>;

/// Which element of a source each element of a later tensor is.
class IndexMap {
public:
  explicit IndexMap(const Sizes &source);
  LogicalResult follow(Operation *move, ArrayRef<Size> input);
  /// Returns the only axis that has changed, if the elements are otherwise in
  /// order, and `result` adds or drops only axes of size 1.
  std::optional<Run> findOneTake(ArrayRef<Size> result) const;

private:
  Sizes source;
  Runs runs;
  /// The runs of which just one index is left.
  Runs picked;
};
} // namespace

/// Makes one of neighbouring runs along the same axis.
static Runs join(const Runs &runs) {
  Runs joined;
  for (const Run &run : runs) {
    if (joined.empty() || joined.back().axis != run.axis ||
        joined.back().offsets.size() * run.offsets.size() > kLongestList) {
      joined.push_back(run);
      continue;
    }
    std::vector<int64_t> sums;
    for (int64_t outer : joined.back().offsets)
      for (int64_t inner : run.offsets)
        sums.push_back(outer + inner);
    joined.back() = Run::list(run.axis, std::move(sums));
  }
  return joined;
}

/// Undoes `join`, with `count` offsets in the outer run.
static std::optional<std::pair<Run, Run>> split(const Run &run, int64_t count) {
  if (run.offsets.empty() || count == 0 || std::ssize(run.offsets) % count != 0)
    return std::nullopt;
  size_t period = run.offsets.size() / count;
  std::vector<int64_t> outer, inner;
  for (auto [index, offset] : llvm::enumerate(run.offsets)) {
    if (index % period == 0)
      outer.push_back(offset);
    if (index < period)
      inner.push_back(offset - outer.front());
    if (offset != outer.back() + inner[index % period])
      return std::nullopt;
  }
  return std::pair(Run::list(run.axis, outer), Run::list(run.axis, inner));
}

/// Shares the runs out among the axes of `shape`, if their edges allow it.
static std::optional<std::vector<Runs>> cut(const Runs &runs,
                                            ArrayRef<Size> shape) {
  Runs pending = join(runs);
  std::ranges::reverse(pending);
  std::vector<Runs> groups;
  for (Size missing : shape) {
    Runs &group = groups.emplace_back();
    while (missing != 1) {
      if (pending.empty())
        return std::nullopt;
      if (auto rest = missing.divideExactly(pending.back().length)) {
        group.push_back(pending.back());
        pending.pop_back();
        missing = *rest;
        continue;
      }
      auto parts = missing.isStatic()
                       ? split(pending.back(), missing.getStatic())
                       : std::nullopt;
      if (!parts)
        return std::nullopt;
      group.push_back(parts->first);
      pending.back() = parts->second;
      break;
    }
  }
  return pending.empty() ? std::optional(groups) : std::nullopt;
}

IndexMap::IndexMap(const Sizes &source) : source(source) {
  for (auto [axis, size] : llvm::enumerate(source)) {
    if (size == 1)
      continue;
    runs.push_back({static_cast<int64_t>(axis), size, {}});
    if (size.isStatic() && size.getStatic() <= kLongestList)
      llvm::append_range(runs.back().offsets, llvm::seq(size.getStatic()));
  }
}

LogicalResult IndexMap::follow(Operation *move, ArrayRef<Size> input) {
  if (isa<ReshapeOp>(move))
    return success();
  std::optional<std::vector<Runs>> groups = cut(runs, input);
  if (!groups)
    return failure();

  Shape order = llvm::to_vector<4>(llvm::seq<int64_t>(std::ssize(input)));
  if (auto transpose = dyn_cast<TransposeOp>(move)) {
    order = Shape(transpose.getPermutation());
  } else {
    auto selection = cast<SelectionOp>(move);
    Runs &group = (*groups)[selection.getAxis()];
    int64_t count = getShape(move->getResult(0))[selection.getAxis()];
    if (group.size() != 1 || group.front().offsets.empty() || count < 1 ||
        count > kLongestList || move->getNumOperands() != 1 ||
        getShape(move->getOperand(0))[selection.getAxis()] == kDynamic)
      return failure();
    std::vector<int64_t> offsets;
    for (int64_t index : llvm::seq(count))
      offsets.push_back(group.front().offsets[selection.getSource(index)]);
    Run chosen = Run::list(group.front().axis, std::move(offsets));
    group.clear();
    (count == 1 ? picked : group).push_back(chosen);
  }
  runs.clear();
  for (int64_t axis : order)
    llvm::append_range(runs, (*groups)[axis]);
  return success();
}

static bool areConsecutive(ArrayRef<int64_t> indices) {
  return llvm::all_of(llvm::enumerate(indices), [&](auto entry) {
    return entry.value() == indices[0] + static_cast<int64_t>(entry.index());
  });
}

std::optional<Run> IndexMap::findOneTake(ArrayRef<Size> result) const {
  Runs all = join(runs);
  auto isOutOfOrder = [](const Run &a, const Run &b) {
    return a.axis >= b.axis;
  };
  if (std::ranges::adjacent_find(all, isOutOfOrder) != all.end() ||
      !llvm::equal(llvm::map_range(all, std::mem_fn(&Run::length)),
                   llvm::make_filter_range(
                       result, [](const Size &size) { return size != 1; })))
    return std::nullopt;

  llvm::append_range(all, picked);
  std::ranges::sort(all, {}, &Run::axis);
  Runs changed = join(all);
  llvm::erase_if(changed, [&](const Run &run) {
    return run.length == source[run.axis] && areConsecutive(run.offsets);
  });
  return changed.size() == 1 ? std::optional(changed.front()) : std::nullopt;
}

static Value createTake(OpBuilder &builder, Location loc, Value source,
                        const Run &run) {
  Shape shape(getShape(source));
  shape[run.axis] = std::ssize(run.offsets);
  auto type = RankedTensorType::get(shape, getElementType(source));
  if (areConsecutive(run.offsets))
    return SliceOp::create(builder, loc, type, source, ValueRange(), run.axis,
                           run.offsets.front(), run.offsets.back() + 1);
  return TakeOp::create(builder, loc, type, source, run.axis, run.offsets);
}

/// A chain does not end in a transpose, which `qkit-layout` may yet cancel.
template <typename Op>
static LogicalResult composeMoves(Op op, PatternRewriter &rewriter,
                                  SizeAnalysis &analysis) {
  SmallVector<Operation *> chain;
  for (Operation *move = op;
       isa_and_present<ReshapeOp, SliceOp, TakeOp, TransposeOp>(move) &&
       chain.size() < kLongestChain;
       move = move->getOperand(0).getDefiningOp())
    chain.insert(chain.begin(), move);

  for (ArrayRef<Operation *> moves = chain; moves.size() > 1;
       moves = moves.drop_front()) {
    // This is what a chain becomes.
    if (moves.size() == 2 && isa<SelectionOp>(moves[0]) &&
        isa<ReshapeOp>(moves[1]))
      break;
    Value source = moves.front()->getOperand(0);
    if (!canReshape(source))
      continue;
    IndexMap map(analysis.getSizes(source));
    if (llvm::any_of(moves, [&](Operation *move) {
          return failed(
              map.follow(move, analysis.getSizes(move->getOperand(0))));
        }))
      continue;
    if (std::optional<Run> run = map.findOneTake(analysis.getSizes(op))) {
      Value taken = createTake(rewriter, op.getLoc(), source, *run);
      rewriter.replaceOp(
          op, reshapeLike(rewriter, op.getLoc(), taken, op, analysis));
      return success();
    }
  }
  return failure();
}

void qkit::populateComposeMovePatterns(RewritePatternSet &patterns,
                                       SizeAnalysis &analysis) {
  addPattern(patterns, composeMoves<ReshapeOp>, analysis);
  addPattern(patterns, composeMoves<SliceOp>, analysis);
  addPattern(patterns, composeMoves<TakeOp>, analysis);
}
