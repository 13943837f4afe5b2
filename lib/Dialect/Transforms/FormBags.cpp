//===- FormBags.cpp - Pool a table's rows as they are looked up -----------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "ImportPatterns.h"
#include "Lookup.h"
#include "Reshapes.h"
#include "qkit/Dialect/Transforms/Rewriting.h"

#include "qkit/Dialect/IR/Origin.h"

#include "llvm/ADT/Sequence.h"

using namespace mlir;
using namespace qkit;

static GatherReduceOp matchPlainLookup(Value rows) {
  auto op = rows.getDefiningOp<GatherReduceOp>();
  return op && !op.getWeights() && !op.getBits() &&
                 getShape(op.getIndices()).back() == 1
             ? op
             : nullptr;
}

std::optional<Lookup> Lookup::match(Value rows) {
  if (GatherReduceOp op = matchPlainLookup(rows))
    return Lookup{op, Value()};
  auto mul = rows.getDefiningOp<MulOp>();
  if (!mul)
    return std::nullopt;
  for (unsigned side : {0, 1}) {
    GatherReduceOp op = matchPlainLookup(mul->getOperand(side));
    Value weights = mul->getOperand(1 - side);
    // The run checks that sizes which are not known yet agree.
    if (op && getShape(weights) == getShape(op.getIndices()))
      return Lookup{op, weights};
  }
  return std::nullopt;
}

/// Takes a lookup's indices or weights to bags along `axis`.
static Value makeBags(OpBuilder &builder, Location loc, Value tensor,
                      int64_t axis, SizeAnalysis &analysis) {
  int64_t rank = std::ssize(getShape(tensor)) - 1;
  tensor = squeeze(builder, loc, tensor, rank, analysis);
  if (axis == rank - 1)
    return tensor;
  Shape permutation = llvm::to_vector<4>(llvm::seq(rank));
  std::rotate(permutation.begin() + axis, permutation.begin() + axis + 1,
              permutation.end());
  return TransposeOp::create(builder, loc, tensor, permutation);
}

/// Replaces `op`, which pools `rows` along `axis`, if those are looked up. Its
/// result has axes of size 1 in that place.
static LogicalResult poolLookup(PatternRewriter &rewriter, Operation *op,
                                Value rows, int64_t axis, Pooling pooling,
                                SizeAnalysis &analysis) {
  std::optional<Lookup> lookup = Lookup::match(rows);
  Shape shape(getShape(rows));
  if (!lookup || axis + 1 >= std::ssize(shape))
    return failure();
  // A weighted mean is a sum, divided by a length that must be known.
  int64_t length = shape[axis];
  bool dividesLater = lookup->weights && pooling == Pooling::Mean;
  if (dividesLater && length < 1)
    return failure();

  // The lookup's node is what has a table to exclude, and an index to blame.
  Location loc = joinOrigins(lookup->op, op);
  SmallVector<Value> operands = {
      lookup->op.getTable(),
      makeBags(rewriter, loc, lookup->op.getIndices(), axis, analysis)};
  if (lookup->weights)
    operands.push_back(
        makeBags(rewriter, loc, lookup->weights, axis, analysis));
  shape.erase(shape.begin() + axis);
  auto type = RankedTensorType::get(shape, rewriter.getF32Type());
  Value result = recreate(rewriter, lookup->op, operands, type);
  auto bags = result.getDefiningOp<GatherReduceOp>();
  bags->setLoc(loc);
  bags.setPooling(dividesLater ? Pooling::Sum : pooling);
  if (dividesLater)
    result = MulOp::create(
        rewriter, loc, type, result,
        createFloats(rewriter, loc, {}, 1 / static_cast<float>(length)));
  rewriter.replaceOp(
      op, reshapeLike(rewriter, loc, result, op->getResult(0), analysis));
  return success();
}

static LogicalResult formFromReduce(ReduceOp op, PatternRewriter &rewriter,
                                    SizeAnalysis &analysis) {
  bool isMean = op.getCombiner() == Combiner::Mean;
  if (!isMean && op.getCombiner() != Combiner::Sum)
    return failure();
  return poolLookup(rewriter, op, op.getInput(), op.getAxis(),
                    isMean ? Pooling::Mean : Pooling::Sum, analysis);
}

/// The importer makes a pool of a mean along a sequence, or along the rows of
/// images.
static LogicalResult formFromPool(AvgPoolOp op, PatternRewriter &rewriter,
                                  SizeAnalysis &analysis) {
  if (!isFloat(op) || op.getAutoPad() || *llvm::max_element(op.getPads()) > 0)
    return failure();
  if (Value rows = matchUnsqueeze(op.getInput(), kRowAxis, analysis);
      rows && !op.getKernel() && op.getLayout() == Layout::NHWC)
    return poolLookup(rewriter, op, rows, /*axis=*/1, Pooling::Mean, analysis);
  Shape column = {getShape(op.getInput())[kRowAxis], 1};
  if (op.getLayout() != Layout::NCHW || op.getKernel() != ArrayRef(column) ||
      op.getStrides().back() != 1)
    return failure();
  return poolLookup(rewriter, op, op.getInput(), kRowAxis, Pooling::Mean,
                    analysis);
}

void qkit::populateFormBagPatterns(RewritePatternSet &patterns,
                                   SizeAnalysis &analysis) {
  addPattern(patterns, formFromReduce, analysis);
  addPattern(patterns, formFromPool, analysis);
}
