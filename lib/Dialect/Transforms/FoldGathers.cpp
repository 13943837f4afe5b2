//===- FoldGathers.cpp - Gathers that keep the order of elements ----------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// Hugging Face's models read their attention mask as
// `mask[arange(batch)[:, None], arange(length)]`, which is only a slice. As a
// gather, it would seem to mix the samples of a batch.
//
// The importer writes such a GatherND as a gather of the rows of `[1, R, D]`,
// at the numbers `checked(i) * n + checked(j)`. Each `checked` reads an iota as
// long as its axis.
//
//===----------------------------------------------------------------------===//

#include "ImportPatterns.h"

#include "qkit/Dialect/IR/SizeAnalysis.h"

using namespace mlir;
using namespace qkit;

namespace {
/// A part of a row's number, which counts along `axis` of the index tensor, and
/// indexes an axis of size `length`.
struct Counter {
  int64_t axis;
  Size length;
};
} // namespace

/// Returns the operand of a concat that a slice takes out again.
static Value findSlicedOperand(SliceOp slice, SizeAnalysis &analysis) {
  auto concat = slice.getInput().getDefiningOp<ConcatOp>();
  if (!concat || concat.getAxis() != slice.getAxis() || slice.getStep() != 1)
    return nullptr;
  auto [first, count] = slice.resolve(analysis);
  Size start = 0;
  for (Value operand : concat.getInputs()) {
    Size length = analysis.getSizes(operand)[slice.getAxis()];
    if (start == first && length == count)
      return operand;
    start = start + length;
  }
  return nullptr;
}

/// Returns an axis along which each element of `tensor` is its own index.
static std::optional<int64_t>
findCountedAxis(Value tensor, SizeAnalysis &analysis, int effort = 16) {
  Operation *op = tensor.getDefiningOp();
  if (isa_and_present<IotaOp>(op))
    return 0;
  if (std::optional<Tensor> constant = matchConstant(tensor)) {
    ArrayRef<int64_t> shape = constant->getShape();
    const int64_t *whole = llvm::find(shape, constant->size());
    bool counts = llvm::all_of(llvm::seq(constant->size()), [&](int64_t i) {
      return constant->getAs<int64_t>(i) == i;
    });
    if (counts && whole != shape.end())
      return whole - shape.begin();
  }
  if (!isa_and_present<BroadcastOp, ReshapeOp, SliceOp>(op) || effort == 0)
    return std::nullopt;
  auto slice = dyn_cast<SliceOp>(op);
  Value input = slice ? findSlicedOperand(slice, analysis) : op->getOperand(0);
  std::optional<int64_t> source =
      input ? findCountedAxis(input, analysis, effort - 1) : std::nullopt;
  if (!source || slice)
    return source;

  Sizes from = analysis.getSizes(input), to = analysis.getSizes(tensor);
  Size inner = multiply(ArrayRef(from).drop_front(*source + 1));
  for (int64_t axis : llvm::seq(std::ssize(to)))
    if (to[axis] == from[*source] &&
        (isa<BroadcastOp>(op)
             ? std::ssize(to) - axis == std::ssize(from) - *source
             : multiply(ArrayRef(to).drop_front(axis + 1)) == inner))
      return axis;
  return std::nullopt;
}

static std::optional<Counter> matchCounter(Value checked,
                                           SizeAnalysis &analysis) {
  auto gather = lookThroughReshapes(checked).getDefiningOp<GatherOp>();
  if (!gather || getShape(gather.getInput()).size() != 1 ||
      findCountedAxis(gather.getInput(), analysis) != 0)
    return std::nullopt;
  Value indices = lookThroughReshapes(gather.getIndices());
  std::optional<int64_t> axis = findCountedAxis(indices, analysis);
  if (!axis || analysis.getSizes(indices) != analysis.getSizes(checked))
    return std::nullopt;
  return Counter{*axis, analysis.getSizes(gather.getInput()).front()};
}

/// Returns whether `factor` is a tensor of just that size.
static bool holds(Value factor, const Size &size, SizeAnalysis &analysis) {
  if (auto sizes = factor.getDefiningOp<FromSizesOp>())
    return analysis.getSizeOperands(sizes) == Sizes{size};
  std::optional<Tensor> constant = matchConstant(factor);
  return constant && constant->size() == 1 &&
         size == constant->getAs<int64_t>(0);
}

/// Takes row numbers apart, from the innermost axis outwards.
static std::optional<SmallVector<Counter>>
matchCounters(Value numbers, SizeAnalysis &analysis) {
  SmallVector<Counter> counters;
  for (Sizes shape = analysis.getSizes(numbers);;) {
    auto sum = numbers.getDefiningOp<IntegerOp>();
    Value checked = sum ? sum.getRhs() : numbers;
    std::optional<Counter> counter = matchCounter(checked, analysis);
    if (!counter || analysis.getSizes(checked) != shape ||
        (!counters.empty() && counter->axis >= counters.front().axis))
      return std::nullopt;
    counters.insert(counters.begin(), *counter);
    if (!sum)
      return counters;
    auto product = sum.getLhs().getDefiningOp<IntegerOp>();
    if (sum.getKind() != IntegerOperation::Add || !product ||
        product.getKind() != IntegerOperation::Mul ||
        !holds(product.getRhs(), counter->length, analysis))
      return std::nullopt;
    numbers = product.getLhs();
  }
}

/// The first axes of the inputs are one batch.
static bool isBatch(const Size &size, Block *body, SizeAnalysis &analysis) {
  return !size.isStatic() &&
         llvm::any_of(body->getArguments(), [&](Value input) {
           return !getShape(input).empty() &&
                  analysis.getSizes(input).front() == size;
         });
}

static LogicalResult sliceForGather(GatherOp op, PatternRewriter &rewriter,
                                    SizeAnalysis &analysis) {
  Value numbers = lookThroughReshapes(op.getIndices());
  if (op.getAxis() != 1 || op.getType().getRank() != 3 ||
      getShape(op.getInput()).front() != 1 ||
      getShape(op.getIndices()).front() != 1 ||
      getShape(op.getIndices()).back() != 1 ||
      !numbers.getDefiningOp<IntegerOp>())
    return failure();
  auto counters = matchCounters(numbers, analysis);
  if (!counters)
    return failure();
  Sizes indexShape = analysis.getSizes(numbers), lengths, counts;
  for (const Counter &counter : *counters) {
    lengths.push_back(counter.length);
    counts.push_back(std::exchange(indexShape[counter.axis], 1));
  }
  Sizes rows = analysis.getSizes(op.getInput());
  if (multiply(indexShape) != 1 || multiply(lengths) != rows[1])
    return failure();

  auto create = [&]<typename Op>(Op sized, ArrayRef<Size> sizes) -> Value {
    analysis.setSizeOperands(rewriter, sized, sizes);
    std::ignore = analysis.inferResultType(sized);
    return sized;
  };
  auto reshape = [&](Value tensor, ArrayRef<Size> sizes) {
    return create(ReshapeOp::create(rewriter, op.getLoc(), tensor.getType(),
                                    tensor, ValueRange(), Shape()),
                  sizes);
  };
  lengths.push_back(rows[2]);
  Value result = reshape(op.getInput(), lengths);
  for (auto [axis, count] : llvm::enumerate(counts)) {
    if (count == lengths[axis])
      continue;
    if (!isBatch(count, op->getBlock(), analysis) ||
        !isBatch(lengths[axis], op->getBlock(), analysis))
      result = create(SliceOp::create(rewriter, op.getLoc(), result.getType(),
                                      result, ValueRange(), axis, 0, 0),
                      {0, count});
    // This fails the run if the axis is too short, as the gather would.
    lengths[axis] = count;
    result = reshape(result, lengths);
  }
  result = reshape(result, {1, multiply(counts), rows[2]});
  result.setType(op.getType());
  rewriter.replaceOp(op, result);
  return success();
}

void qkit::populateFoldGatherPatterns(RewritePatternSet &patterns,
                                      SizeAnalysis &analysis) {
  addPattern(patterns, sliceForGather, analysis);
}
