//===- SinkReshapes.cpp - Keep 1-D signals as images of one row -----------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// A 1-D layer is imported as a 2-D one between two reshapes, which would keep
// it from fusing with its neighbours. So the second reshape sinks until it
// meets the first of the next layer:
//
//   conv, squeeze, relu, unsqueeze, conv   ->   conv, relu, conv
//
//===----------------------------------------------------------------------===//

#include "ImportPatterns.h"
#include "Reshapes.h"
#include "qkit/Dialect/Transforms/Rewriting.h"

#include "llvm/ADT/SmallPtrSet.h"

using namespace mlir;
using namespace qkit;

static bool ignoresUnitAxes(Operation *op) {
  return op->hasTrait<Pointwise>() || isa<AxisOp>(op);
}

/// Returns whether `tensor` comes from images, whose channels `qkit-layout`
/// will keep last. The squeeze of any other tensor is best left where it is.
static bool comesFromImages(Value tensor) {
  constexpr size_t kMostSearched = 256;
  SmallVector<Value> found = {tensor};
  SmallPtrSet<Operation *, 8> seen;
  for (size_t i = 0; i < std::min(found.size(), kMostSearched); ++i) {
    Value next = found[i];
    Operation *op = next.getDefiningOp();
    if (!op || getShape(next).size() != 4 || !seen.insert(op).second)
      continue;
    if (auto window = dyn_cast<WindowOp>(op);
        window && window.getLayout() == Layout::NCHW)
      return true;
    if (auto transpose = dyn_cast<TransposeOp>(op);
        transpose && llvm::equal(transpose.getPermutation(), Shape{0, 3, 1, 2}))
      return true;
    if (ignoresUnitAxes(op))
      llvm::append_range(found, getDataOperands(op));
  }
  return false;
}

/// Returns the images of one row that `signal` was squeezed from, or null.
static Value matchImages(Value signal, SizeAnalysis &analysis) {
  Value images = matchSqueeze(signal, kRowAxis, analysis);
  return images && comesFromImages(images) ? images : Value();
}

static RankedTensorType getImagesType(Value signal) {
  Shape shape(getShape(signal));
  shape.insert(shape.begin() + kRowAxis, 1);
  return RankedTensorType::get(shape, getElementType(signal));
}

static void replaceBySqueeze(PatternRewriter &rewriter, Operation *op,
                             Value images, SizeAnalysis &analysis) {
  rewriter.replaceOp(
      op, squeeze(rewriter, op->getLoc(), images, kRowAxis, analysis));
}

namespace {
struct SinkSqueeze : OpInterfaceRewritePattern<GraphOp> {
  SinkSqueeze(MLIRContext *context, SizeAnalysis &analysis)
      : OpInterfaceRewritePattern(context), analysis(analysis) {}

  LogicalResult matchAndRewrite(GraphOp op,
                                PatternRewriter &rewriter) const override {
    Value result = op->getResult(0);
    auto isSignal = [&](Value data) { return matchImages(data, analysis); };
    if (!ignoresUnitAxes(op) || getShape(result).size() != 3 ||
        !canReshape(result) || !llvm::all_of(getDataOperands(op), canReshape) ||
        llvm::none_of(getDataOperands(op), isSignal))
      return failure();

    SmallVector<Value> operands(op->getOperands());
    for (auto [data, operand] : llvm::zip_first(getDataOperands(op), operands))
      if (int64_t rank = std::ssize(getShape(data)); rank > 1)
        operand = unsqueeze(rewriter, op.getLoc(), data, rank - 1, analysis);
    Value images = recreate(rewriter, op, operands, getImagesType(result));
    if (auto alongAxis = images.getDefiningOp<AxisOp>();
        alongAxis && alongAxis.getAxis() == kRowAxis)
      alongAxis.setAxis(kRowAxis + 1);
    replaceBySqueeze(rewriter, op, images, analysis);
    return success();
  }

  SizeAnalysis &analysis;
};
} // namespace

template <typename Pool>
static Value createGlobalPool(OpBuilder &builder, ReduceOp op, Value images) {
  auto pool = Pool::create(builder, op.getLoc(), TypeRange(getImagesType(op)),
                           ValueRange(images));
  pool.setLayout(Layout::NCHW);
  return pool;
}

/// Unlike a reduce, a pool can run on codes.
static LogicalResult poolSignal(ReduceOp op, PatternRewriter &rewriter,
                                SizeAnalysis &analysis) {
  Value images = matchImages(op.getInput(), analysis);
  bool isMean = op.getCombiner() == Combiner::Mean;
  if (!images || !isFloat(images) || op.getAxis() != kRowAxis ||
      (!isMean && op.getCombiner() != Combiner::Max) ||
      getShape(images).back() > (1 << 23))
    return failure();
  replaceBySqueeze(rewriter, op,
                   isMean ? createGlobalPool<AvgPoolOp>(rewriter, op, images)
                          : createGlobalPool<MaxPoolOp>(rewriter, op, images),
                   analysis);
  return success();
}

static LogicalResult mergeReshapes(ReshapeOp op, PatternRewriter &rewriter,
                                   SizeAnalysis &analysis) {
  if (!op.getInput().getDefiningOp<ReshapeOp>() || !canReshape(op))
    return failure();
  rewriter.replaceOp(
      op, reshapeLike(rewriter, op.getLoc(), op.getInput(), op, analysis));
  return success();
}

void qkit::populateSinkReshapePatterns(RewritePatternSet &patterns,
                                       SizeAnalysis &analysis) {
  // A batch norm becomes pointwise ops.
  BatchNormOp::getCanonicalizationPatterns(patterns, patterns.getContext());
  patterns.add<SinkSqueeze>(patterns.getContext(), analysis);
  addPattern(patterns, poolSignal, analysis, /*benefit=*/2);
  addPattern(patterns, mergeReshapes, analysis);
}
