//===- SimplifySegments.cpp - The index arithmetic around bags ------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// The Loop of `torch.nn.EmbeddingBag` is raised to a reduce between
// boundaries, after whatever ops PyTorch's exporters wrote to prepare its
// operands. These patterns have it read the model's inputs instead, so that
// lists of any length share one program.
//
//===----------------------------------------------------------------------===//

#include "ImportPatterns.h"
#include "KnownElements.h"
#include "Lookup.h"
#include "Reshapes.h"

#include "qkit/Dialect/Transforms/Folding.h"

using namespace mlir;
using namespace qkit;

/// Returns whether `list` is `[0, step, 2 * step, ...]`.
static bool countsBy(Value list, const Size &step, SizeAnalysis &analysis) {
  if (std::optional<Sizes> sizes = matchSizes(list, analysis))
    return llvm::all_of(llvm::enumerate(*sizes), [&](auto entry) {
      return entry.value() == step * static_cast<int64_t>(entry.index());
    });
  Operation *op = lookThroughWideCasts(list).getDefiningOp();
  if (isa_and_present<IotaOp>(op))
    return step == 1;
  if (!isa_and_present<AddOp, IntegerOp, MulOp>(op))
    return false;
  auto is = [&](IntegerOperation kind) {
    auto integer = dyn_cast<IntegerOp>(op);
    return integer && integer.getKind() == kind;
  };
  std::optional<Size> other = matchSize(op->getOperand(1), analysis), before;
  if (other == 0 && (isa<AddOp>(op) || is(IntegerOperation::Add)))
    before = step;
  else if (other && (isa<MulOp>(op) || is(IntegerOperation::Mul)))
    before = step.divideExactly(*other);
  return before && countsBy(op->getOperand(0), *before, analysis);
}

/// Returns the `step` that `countsBy` might accept for a computed `list`.
static std::optional<Size> guessStep(Value list, SizeAnalysis &analysis) {
  Operation *op = lookThroughWideCasts(list).getDefiningOp();
  if (!isa_and_present<AddOp, IntegerOp, MulOp>(op))
    return std::nullopt;
  std::optional<Size> other = matchSize(op->getOperand(1), analysis);
  return other == 0 ? guessStep(op->getOperand(0), analysis) : other;
}

/// Bags of all the rows of a lookup, in order, can look them up themselves.
static LogicalResult absorbLookup(SparseLengthsReduceOp op,
                                  PatternRewriter &rewriter,
                                  SizeAnalysis &analysis) {
  std::optional<Lookup> lookup = Lookup::match(op.getTable());
  if (!lookup || op.getWeights() || !countsBy(op.getIndices(), 1, analysis) ||
      analysis.getSizes(op.getIndices()).front() !=
          analysis.getSizes(op.getTable()).front())
    return failure();
  bool hasWeights = lookup->weights && !isFilledWith(lookup->weights, 1);
  if (hasWeights && op.getPooling() == Pooling::Mean)
    return failure();
  Location loc = op.getLoc();
  Value indices = squeeze(rewriter, loc, lookup->op.getIndices(), 1, analysis);
  Value weights = hasWeights
                      ? squeeze(rewriter, loc, lookup->weights, 1, analysis)
                      : Value();
  rewriter.modifyOpInPlace(op, [&] {
    op.getTableMutable().assign(lookup->op.getTable());
    op.getIndicesMutable().assign(indices);
    if (weights)
      op.getWeightsMutable().assign(weights);
    op.setWraps(lookup->op.getWraps());
  });
  return success();
}

/// The op takes `i32` as it is.
static LogicalResult dropWidening(SparseLengthsReduceOp op,
                                  PatternRewriter &rewriter) {
  for (OpOperand *list : {&op.getIndicesMutable(), &op.getSegmentsMutable()}) {
    auto cast = list->get().getDefiningOp<CastOp>();
    if (cast && getElementType(cast.getInput()).isSignlessInteger(32)) {
      rewriter.modifyOpInPlace(op, [&] { list->set(cast.getInput()); });
      return success();
    }
  }
  return failure();
}

/// Offsets are boundaries without the last, which is the number of indices.
static LogicalResult splitByOffsets(SparseLengthsReduceOp op,
                                    PatternRewriter &rewriter,
                                    SizeAnalysis &analysis) {
  auto concat = op.getSegments().getDefiningOp<ConcatOp>();
  if (op.getSplit() != Split::Boundaries || !concat ||
      concat.getInputs().size() != 2 ||
      matchSize(concat.getInputs().back(), analysis) !=
          analysis.getSizes(op.getIndices()).front())
    return failure();
  rewriter.modifyOpInPlace(op, [&] {
    op.getSegmentsMutable().assign(concat.getInputs().front());
    op.setSplit(Split::Offsets);
  });
  return success();
}

/// Bags of equal length are the rows of a matrix.
static LogicalResult formGatherReduce(SparseLengthsReduceOp op,
                                      PatternRewriter &rewriter,
                                      SizeAnalysis &analysis) {
  Size bags = analysis.getSizes(op).front();
  Size count = analysis.getSizes(op.getIndices()).front();
  std::optional<Size> length = count.divideExactly(bags);
  // An exporter may take the sizes from other inputs, which it knows are alike.
  if (!length || !countsBy(op.getSegments(), *length, analysis))
    length = guessStep(op.getSegments(), analysis);
  if (op.getSplit() == Split::Lengths || !length || *length == 0 ||
      !countsBy(op.getSegments(), *length, analysis))
    return failure();
  if (bags * *length != count)
    createRequirement(rewriter, op.getLoc(), analysis, count, bags * *length,
                      /*isAtMost=*/false);

  Shape shape = {getShape(op).front(), length->getStaticOrDynamic()};
  auto asMatrix = [&](Value list) {
    // The run checks that the sizes of the weights are those of the indices.
    Value source = lookThroughReshapes(list);
    return list == op.getWeights() && getShape(source) == ArrayRef(shape)
               ? source
               : reshape(rewriter, op.getLoc(), list, shape, {bags, *length},
                         analysis);
  };
  Value indices = asMatrix(op.getIndices());
  Value weights = op.getWeights() ? asMatrix(op.getWeights()) : Value();
  rewriter.replaceOpWithNewOp<GatherReduceOp>(
      op, op.getType(), op.getTable(), indices, weights, op.getBitsAttr(),
      op.getWidthAttr(), op.getPooling(), op.getWraps());
  return success();
}

void qkit::populateSimplifySegmentPatterns(RewritePatternSet &patterns,
                                           SizeAnalysis &analysis) {
  addPattern(patterns, absorbLookup, analysis, /*benefit=*/2);
  addPattern(patterns, splitByOffsets, analysis);
  addPattern(patterns, formGatherReduce, analysis);
  patterns.add(dropWidening);
}
