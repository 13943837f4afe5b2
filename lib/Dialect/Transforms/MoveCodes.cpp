//===- MoveCodes.cpp - Rearrange quantized constants ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// A layer is an integer op only if its weights are `dequantize(constant)`, but
// the importer may have to rearrange them first. In between, they need not have
// a quantized type: scales by channel may lie along two axes. So a whole chain
// of moves is evaluated at once, on the codes and on their channels' numbers.
//
//===----------------------------------------------------------------------===//

#include "ImportPatterns.h"

#include "qkit/Reference/Interpreter.h"

#include <vector>

using namespace mlir;
using namespace qkit;

namespace {
/// Quantized values in any arrangement. Both tensors hold floats, which the
/// moves take.
struct LooseCodes {
  /// Each code, less its zero point.
  Tensor steps;
  /// One more than the index of its parameters, or 0 for padding.
  Tensor channels;
  SmallVector<QuantParams> params;

  explicit LooseCodes(ConstantOp op);
  LogicalResult move(GraphOp op);
  /// Returns the parameters of each index of `axis`, or the one set of all
  /// elements, if they are alike in that way.
  std::optional<SmallVector<QuantParams>>
  findParams(std::optional<int64_t> axis) const;
  Value createFloats(OpBuilder &builder, Location loc) const;
  Value createCodes(OpBuilder &builder, Location loc, ElementKind kind,
                    ArrayRef<QuantParams> found,
                    std::optional<int64_t> axis) const;
};
} // namespace

/// Returns a function from a row-major position to its index along `axis`.
static auto indexAlong(ArrayRef<int64_t> shape, std::optional<int64_t> axis) {
  int64_t stride = axis ? getDenseStrides(shape)[*axis] : 1;
  int64_t size = axis ? shape[*axis] : 1;
  return [=](int64_t position) { return position / stride % size; };
}

LooseCodes::LooseCodes(ConstantOp op)
    : steps(ElementKind::F32, getShape(op)),
      channels(ElementKind::F32, getShape(op)) {
  std::optional<int64_t> axis = getQuantizedAxis(getElementType(op));
  for (int64_t channel : llvm::seq<int64_t>(axis ? getShape(op)[*axis] : 1))
    params.push_back(getQuantParams(op, channel));
  Tensor codes = op.getTensor();
  auto getChannel = indexAlong(codes.getShape(), axis);
  for (auto [i, step, channel] :
       llvm::enumerate(steps.getValues<float>(), channels.getValues<float>())) {
    int64_t index = getChannel(i);
    step =
        static_cast<float>(codes.getAs<int64_t>(i) - params[index].zeroPoint);
    channel = static_cast<float>(index + 1);
  }
}

LogicalResult LooseCodes::move(GraphOp op) {
  for (Tensor *tensor : {&steps, &channels}) {
    FailureOr<SmallVector<Tensor, 1>> results = evaluate(op, *tensor);
    if (failed(results))
      return failure();
    *tensor = results->front();
  }
  return success();
}

std::optional<SmallVector<QuantParams>>
LooseCodes::findParams(std::optional<int64_t> axis) const {
  SmallVector<QuantParams> found(axis ? steps.getShape()[*axis] : 1,
                                 params.front());
  std::vector<bool> isSet(found.size());
  auto getIndex = indexAlong(steps.getShape(), axis);
  for (auto [i, channel] : llvm::enumerate(channels.getValues<float>())) {
    if (channel == 0)
      continue;
    const QuantParams &own = params[static_cast<size_t>(channel) - 1];
    int64_t index = getIndex(i);
    if (isSet[index] && (found[index].scale != own.scale ||
                         found[index].zeroPoint != own.zeroPoint))
      return std::nullopt;
    found[index] = own;
    isSet[index] = true;
  }
  return found;
}

Value LooseCodes::createFloats(OpBuilder &builder, Location loc) const {
  std::vector<float> values = steps.getValues<float>().vec();
  for (auto [value, channel] :
       llvm::zip_equal(values, channels.getValues<float>()))
    if (channel != 0)
      value *= params[static_cast<size_t>(channel) - 1].scale;
  return qkit::createFloats(builder, loc, steps.getShape(), values);
}

Value LooseCodes::createCodes(OpBuilder &builder, Location loc,
                              ElementKind kind, ArrayRef<QuantParams> found,
                              std::optional<int64_t> axis) const {
  SmallVector<float> scales;
  Shape zeroPoints;
  for (const QuantParams &each : found) {
    scales.push_back(each.scale);
    zeroPoints.push_back(each.zeroPoint);
  }
  Tensor codes(kind, steps.getShape());
  auto getIndex = indexAlong(steps.getShape(), axis);
  visitKind(kind, [&]<typename T>(T) {
    for (auto [i, code, step] :
         llvm::enumerate(codes.getValues<T>(), steps.getValues<float>()))
      code = static_cast<T>(step + static_cast<float>(zeroPoints[getIndex(i)]));
  });
  return ConstantOp::create(
      builder, loc, codes,
      getQuantizedType(loc, kind, scales, zeroPoints, axis));
}

/// Returns dequantized codes if a quantized type can hold the values, and else
/// floats.
static Value materialize(OpBuilder &builder, Location loc,
                         const LooseCodes &values, ElementKind kind) {
  // The steps of wider codes have been rounded.
  if (countBits(kind) > 16)
    return values.createFloats(builder, loc);
  SmallVector<std::optional<int64_t>> axes = {std::nullopt};
  llvm::append_range(axes,
                     llvm::seq<int64_t>(std::ssize(values.steps.getShape())));
  for (std::optional<int64_t> axis : axes) {
    if (auto found = values.findParams(axis)) {
      Value codes = values.createCodes(builder, loc, kind, *found, axis);
      return DequantizeOp::create(
          builder, loc, withElementType(codes, builder.getF32Type()), codes);
    }
  }
  return values.createFloats(builder, loc);
}

static bool isStaticMove(Operation *op) {
  return hasAnyTrait<DataMovement>(op) && op->getNumOperands() == 1;
}

namespace {
struct MoveCodes : OpInterfaceRewritePattern<GraphOp> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(GraphOp op,
                                PatternRewriter &rewriter) const override {
    if (!isStaticMove(op) || llvm::all_of(op->getUsers(), isStaticMove))
      return failure();
    SmallVector<GraphOp> moves;
    Value source = op->getResult(0);
    while (isStaticMove(source.getDefiningOp()))
      source = moves.emplace_back(source.getDefiningOp())->getOperand(0);
    auto dequantize = source.getDefiningOp<DequantizeOp>();
    auto constant = dequantize
                        ? dequantize.getInput().getDefiningOp<ConstantOp>()
                        : nullptr;
    if (!constant)
      return failure();

    LooseCodes values(constant);
    for (GraphOp move : llvm::reverse(moves))
      if (failed(values.move(move)))
        return failure();
    rewriter.replaceOp(op, materialize(rewriter, op.getLoc(), values,
                                       getElementKind(constant)));
    return success();
  }
};
} // namespace

void qkit::populateMoveCodesPatterns(RewritePatternSet &patterns) {
  patterns.add<MoveCodes>(patterns.getContext());
}
