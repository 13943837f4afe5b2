//===- Layout.cpp - Convert NCHW to NHWC ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/Rewriting.h"

#include "qkit/Dialect/Transforms/Passes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace qkit {
#define GEN_PASS_DEF_LAYOUTPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

/// Replaces `op` by a copy that works on `operands` in another order of axes,
/// and a transpose by `permutation` back to its own. Returns the copy.
static Operation *transposeAfter(PatternRewriter &rewriter, Operation *op,
                                 ValueRange operands,
                                 ArrayRef<int64_t> permutation) {
  Value result = op->getResult(0);
  auto type = RankedTensorType::get(
      applyPermutation(getShape(result), invertPermutationVector(permutation)),
      getElementType(result));
  Value copy = recreate(rewriter, op, operands, type);
  // These are by the index of the last axis, which may now be another.
  if (!permutation.empty() && permutation.back() + 1 != type.getRank())
    for (StringRef name : {kChannelsAttr, kGainsAttr, kOffsetsAttr})
      copy.getDefiningOp()->removeDiscardableAttr(name);
  rewriter.replaceOpWithNewOp<TransposeOp>(op, copy, permutation);
  return copy.getDefiningOp();
}

template <typename Op>
static LogicalResult convertToNHWC(Op op, PatternRewriter &rewriter) {
  if (op.getLayout() == Layout::NHWC)
    return failure();
  // The same permutation takes weights from OIHW to OHWI.
  SmallVector<Value> operands(op->getOperands());
  for (Value &operand : operands)
    if (getShape(operand).size() == 4)
      operand =
          TransposeOp::create(rewriter, op.getLoc(), operand, {0, 2, 3, 1});
  cast<Op>(transposeAfter(rewriter, op, operands, {0, 3, 1, 2}))
      .setLayout(Layout::NHWC);
  return success();
}

/// Creates the constant that a transpose by `permutation` would turn into a
/// broadcast of `constant`.
static Value untranspose(OpBuilder &builder, ConstantOp constant,
                         ArrayRef<int64_t> permutation) {
  Tensor values = constant.getTensor();
  Shape shape(permutation.size() - values.getShape().size(), 1);
  llvm::append_range(shape, values.getShape());
  return ConstantOp::create(
      builder, constant.getLoc(),
      values.reshape(shape).transpose(invertPermutationVector(permutation)),
      getElementType(constant));
}

/// Returns the permutation by which all operands but the constants have been
/// transposed, or an empty one.
static ArrayRef<int64_t> getCommonPermutation(Operation *op) {
  Value result = op->getResult(0);
  if (getQuantizedAxis(getElementType(result)))
    return {};
  ArrayRef<int64_t> common;
  for (Value operand : getDataOperands(op)) {
    if (getQuantizedAxis(getElementType(operand)))
      return {};
    if (operand.getDefiningOp<ConstantOp>())
      continue;
    auto transpose = operand.getDefiningOp<TransposeOp>();
    if (!transpose || getShape(operand).size() != getShape(result).size() ||
        (!common.empty() && common != transpose.getPermutation()))
      return {};
    common = transpose.getPermutation();
  }
  return common;
}

namespace {
struct SinkTranspose : OpInterfaceRewritePattern<GraphOp> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(GraphOp op,
                                PatternRewriter &rewriter) const override {
    if (!op->hasTrait<Pointwise>() && !isa<AxisOp>(*op))
      return failure();
    ArrayRef<int64_t> permutation = getCommonPermutation(op);
    if (permutation.empty() || isBits(op->getResult(0)))
      return failure();

    SmallVector<Value> operands(op->getOperands());
    for (auto [data, operand] :
         llvm::zip_first(getDataOperands(op), operands)) {
      auto constant = data.getDefiningOp<ConstantOp>();
      operand = constant ? untranspose(rewriter, constant, permutation)
                         : data.getDefiningOp()->getOperand(0);
    }
    Operation *copy = transposeAfter(rewriter, op, operands, permutation);
    if (auto alongAxis = dyn_cast<AxisOp>(copy))
      alongAxis.setAxis(permutation[alongAxis.getAxis()]);
    return success();
  }
};
} // namespace

/// Cancels a transpose that moves the channels to axis 1 against one that moves
/// them back, where only the pixels were reshaped in between. Patches become
/// tokens in this way.
static LogicalResult cancelAroundReshape(TransposeOp back,
                                         PatternRewriter &rewriter) {
  auto flatten = back.getInput().getDefiningOp<ReshapeOp>();
  auto forth =
      flatten ? flatten.getInput().getDefiningOp<TransposeOp>() : nullptr;
  if (!forth || forth.getPermutation() != ArrayRef<int64_t>{0, 3, 1, 2} ||
      back.getPermutation() != ArrayRef<int64_t>{0, 2, 1})
    return failure();
  ArrayRef<int64_t> image = getShape(forth), tokens = getShape(back);
  if (ShapedType::isDynamicShape(image.drop_front()) ||
      llvm::is_contained(image, 0) || tokens[0] != image[0] ||
      tokens[1] != image[2] * image[3] || tokens[2] != image[1])
    return failure();
  rewriter.replaceOpWithNewOp<ReshapeOp>(back, back.getType(), forth.getInput(),
                                         Shape{0, tokens[1], tokens[2]});
  return success();
}

/// Returns whether `op` leaves every element at its row-major position.
static bool keepsOrder(TransposeOp op) {
  ArrayRef<int64_t> shape = getShape(op.getInput());
  return llvm::is_sorted(llvm::filter_to_vector(
      op.getPermutation(), [&](int64_t axis) { return shape[axis] != 1; }));
}

static LogicalResult convertToReshape(TransposeOp op,
                                      PatternRewriter &rewriter) {
  if (!keepsOrder(op) || getQuantizedAxis(op.getType().getElementType()))
    return failure();
  Shape shape(op.getType().getShape());
  for (auto [axis, size] : llvm::enumerate(shape)) {
    if (size != kDynamic)
      continue;
    if (op.getPermutation()[axis] != static_cast<int64_t>(axis))
      return failure();
    size = 0;
  }
  rewriter.replaceOpWithNewOp<ReshapeOp>(op, op.getType(), op.getInput(),
                                         shape);
  return success();
}

/// `flatten(transpose(x)) . w` is `flatten(x) . w'`, where `w'` has its rows in
/// the order of `x`.
static LogicalResult reorderColumns(MatMulOp op, PatternRewriter &rewriter) {
  auto flatten = op.getInput().getDefiningOp<ReshapeOp>();
  auto transpose =
      flatten ? flatten.getInput().getDefiningOp<TransposeOp>() : nullptr;
  std::optional<Tensor> weights = matchConstant(op.getWeights());
  if (!transpose || !weights || keepsOrder(transpose) ||
      flatten.getShape().size() != 2 || flatten.getShape().back() == 0 ||
      !flatten.getSizes().empty() || transpose.getPermutation().front() != 0)
    return failure();
  ArrayRef<int64_t> sample = transpose.getType().getShape().drop_front();
  if (ShapedType::isDynamicShape(sample) ||
      countElements(sample) != weights->getShape().front())
    return failure();

  // The rows of the weights have the axes of a sample. Output channels stay
  // last.
  Shape shape(sample), permutation;
  shape.push_back(weights->getShape().back());
  for (int64_t axis : transpose.getPermutation().drop_front())
    permutation.push_back(axis - 1);
  permutation.push_back(std::ssize(sample));
  Tensor reordered = weights->reshape(shape)
                         .transpose(invertPermutationVector(permutation))
                         .reshape(weights->getShape());

  Value input =
      recreate(rewriter, flatten, transpose.getInput(), flatten.getType());
  Value constant = ConstantOp::create(rewriter, op.getLoc(), reordered,
                                      getElementType(op.getWeights()));
  rewriter.replaceOp(op, recreate(rewriter, op, {input, constant, op.getBias()},
                                  op.getType()));
  return success();
}

namespace {
struct ConvertLayout : qkit::impl::LayoutPassBase<ConvertLayout> {
  using Base::Base;

  void runOnOperation() override {
    RewritePatternSet sinking(&getContext());
    sinking.add(convertToNHWC<ConvOp>);
    sinking.add(convertToNHWC<MaxPoolOp>);
    sinking.add(convertToNHWC<AvgPoolOp>);
    sinking.add(cancelAroundReshape);
    sinking.add<SinkTranspose>(&getContext());

    // These would hide a transpose from its inverse, so they come afterwards.
    RewritePatternSet finishing(&getContext());
    finishing.add(convertToReshape);
    if (reorderColumns)
      finishing.add(::reorderColumns);

    if (failed(applyTopDown(getOperation(), std::move(sinking))) ||
        failed(applyTopDown(getOperation(), std::move(finishing))))
      signalPassFailure();
  }
};
} // namespace
