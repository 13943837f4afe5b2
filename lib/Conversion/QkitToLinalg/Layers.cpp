//===- Layers.cpp - Convolutions, matrix products and pools ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::structured;

using Access = TensorBuilder::Access;

//===----------------------------------------------------------------------===//
// Sums of products
//===----------------------------------------------------------------------===//

/// Returns codes less their zero points, as signed integers, and floats as they
/// are.
static Array centre(const Array &input) {
  if (input.isFloat())
    return input;
  TensorBuilder &b = *input.builder;
  auto type = cast<quant::QuantizedType>(input.type);
  std::vector<int64_t> zeroPoints = {input.params.zeroPoint};
  Scalars sizes;
  if (auto perAxis = dyn_cast<quant::UniformQuantizedPerAxisType>(type)) {
    zeroPoints = perAxis.getZeroPoints().vec();
    sizes.assign(input.getRank() - perAxis.getQuantizedDimension(), 1);
    sizes.front() = zeroPoints.size();
  }
  if (type.isSigned() && llvm::all_of(zeroPoints, std::logical_not()))
    return {b, input.tensor};
  Array offsets = b.list<int64_t>(zeroPoints, b.getI64Type()).reshape(sizes);
  return b.map(input.getSizes(), {input, offsets}, [&](ArrayRef<Scalar> x) {
    return (input.widen(x[0]) - x[1])
        .toInteger(2 * type.getStorageTypeIntegralWidth());
  });
}

/// Returns bits as the numbers that they stand for.
static Array expandBits(const Array &bits, Levels levels) {
  TensorBuilder &b = *bits.builder;
  return b.map(bits.getSizes(), bits, [&](ArrayRef<Scalar> x) {
    return x[0]
        .select(1, b.i32(levels == Levels::ZeroOne ? 0 : -1))
        .toInteger(8);
  });
}

/// Returns a 0 of a type that holds every sum of the products of `op`.
static Scalar getZeroSum(TensorBuilder &b, ContractionOp op) {
  if (isFloat(op->getOperand(0)))
    return b.f32(0);
  if (isa<BinaryOp>(*op))
    return b.i32(0);
  double bound =
      op.getDepth() == kDynamic ? INFINITY : static_cast<double>(op.getDepth());
  for (Value operand : op->getOperands().take_front(2))
    bound *= getQuantParams(operand).max - getQuantParams(operand).min;
  return bound <= INT32_MAX ? b.i32(0) : b.i64(0);
}

static Array sumProducts(const Array &initial, ArrayRef<Scalar> summed,
                         const Access &lhs, const Access &rhs) {
  return initial.builder->contract(
      initial, summed, {lhs, rhs}, /*isOrdered=*/initial.isFloat(),
      [](ArrayRef<Scalar> x) {
        if (x[2].isFloat())
          return x[0].fma(x[1], x[2]);
        Scalar left = x[0].to(x[2].getType()), right = x[1].to(x[2].getType());
        return x[2] + left * right;
      });
}

/// A sum of floats starts with its bias. The channels are last in `sizes`.
static Array getFirstSums(Lowering &b, LayerOp op, ArrayRef<Scalar> sizes) {
  if (!isFloat(op.getInput()))
    return b.fill(sizes, getZeroSum(b, op));
  return b.map(sizes, b.operands[2], [](ArrayRef<Scalar> x) { return x[0]; });
}

/// Takes the sums of a layer, with their channels last, to its results.
static Array finishLayer(Lowering &b, LayerOp op, const Array &sums) {
  if (sums.isFloat())
    return sums;
  Scalars sizes = sums.getSizes();
  if (isa<BinaryOp>(*op))
    return b.map(sizes, sums,
                 [&](ArrayRef<Scalar> x) { return b.result.narrow(x[0]); });

  auto ratios = llvm::map_to_vector(
      llvm::seq(getShape(op->getOperand(2)).front()), [&](int64_t channel) {
        return b.result.ratio(b.operands[0].params.scale *
                              getQuantParams(op.getWeights(), channel).scale);
      });
  SmallVector<Array> inputs = {sums, b.operands[2],
                               b.list<float>(ratios, b.getF32Type())};
  llvm::append_range(inputs, llvm::drop_begin(b.operands, 3));
  return b.map(sizes, inputs, [&](ArrayRef<Scalar> x) {
    Scalar sum = x[0].toInteger(64);
    sum = sum + x[1].toInteger(64);
    if (b.result.type.isInteger())
      return b.result.narrow(sum);
    Scalar value = sum.toFloat() * x[2];
    for (const Array &residual : llvm::drop_begin(b.operands, 3))
      value =
          value + residual.steps(x[3]) * b.result.ratio(residual.params.scale);
    return b.result.store(value);
  });
}

/// `weightsAxis` is the axis of the weights that counts the inputs.
static Array multiplyRows(Lowering &b, LayerOp op, const Array &input,
                          const Array &weights, int64_t weightsAxis) {
  size_t rank = b.sizes.size();
  SmallVector<AffineExpr> row(b.getMultiDimIdentityMap(rank).getResults());
  SmallVector<AffineExpr> column(2, row.back());
  row.back() = column[weightsAxis] = b.getAffineDimExpr(rank);
  return finishLayer(b, op,
                     sumProducts(getFirstSums(b, op, b.sizes),
                                 weights.getSize(weightsAxis), {input, row},
                                 {weights, column}));
}

Array structured::lower(MatMulOp op, Lowering &b) {
  Array input = centre(b.operands[0]);
  return multiplyRows(b, op, input, centre(b.operands[1]), 0);
}

Array structured::lower(BinaryMatMulOp op, Lowering &b) {
  Array input = expandBits(b.operands[0], op.getLevels());
  return multiplyRows(b, op, input,
                      expandBits(b.operands[1], Levels::PlusMinusOne), 1);
}

Array structured::lower(BatchMatMulOp op, Lowering &b) {
  size_t rank = b.sizes.size();
  auto access = [&](const Array &operand, size_t summed) -> Access {
    SmallVector<AffineExpr> indices(
        b.getMultiDimIdentityMap(rank).getResults());
    for (size_t axis : llvm::seq(rank - 2))
      if (getShape(operand.tensor)[axis] == 1 && getShape(op)[axis] != 1)
        indices[axis] = b.getAffineConstantExpr(0);
    indices[summed] = b.getAffineDimExpr(rank);
    return {centre(operand), indices};
  };
  const Array &lhs = b.operands[0], &rhs = b.operands[1];
  Access left = access(lhs, rank - 1), right = access(rhs, rank - 2);
  Array sums = sumProducts(b.fill(b.sizes, getZeroSum(b, op)),
                           lhs.getSizes().back(), left, right);
  if (sums.isFloat())
    return sums;
  return b.map(b.sizes, sums, [&](ArrayRef<Scalar> x) {
    return b.result.store(x[0].toFloat() *
                          b.result.ratio(lhs.params.scale * rhs.params.scale));
  });
}

//===----------------------------------------------------------------------===//
// Windows
//===----------------------------------------------------------------------===//

namespace {
/// The windows of an op, which it sees in NHWC.
class Windows {
public:
  /// Reorders the images among the operands, and the result's sizes.
  Windows(Lowering &b, Layout layout) : b(b), isNchw(layout == Layout::NCHW) {
    if (!isNchw)
      return;
    Shape order = {0, 2, 3, 1};
    for (Array &operand : b.operands)
      if (operand.getRank() == 4)
        operand = operand.transpose(order);
    std::rotate(b.sizes.begin() + 1, b.sizes.begin() + 2, b.sizes.end());
  }

  template <typename Op>
  void place(Op op, ArrayRef<Scalar> size, ArrayRef<int64_t> spacing) {
    kernel.assign(size.begin(), size.end());
    for (int64_t i : {0, 1}) {
      strides[i] = op.getStrides()[i];
      dilations[i] = spacing[i];
      Scalar span = (b.sizes[i + 1] - 1) * strides[i] +
                    (kernel[i] - 1) * dilations[i] + 1;
      Scalar missing = (span - b.operands[0].getSize(i + 1)).max(0);
      before[i + 1] =
          op.getAutoPad()
              ? (missing + (op.getAutoPad() == AutoPad::SameLower)) / 2
              : b.index(op.getPads()[i]);
      after[i + 1] = (missing - before[i + 1]).max(0);
      statedAfter.push_back(op.getAutoPad() ? after[i + 1]
                                            : b.index(op.getPads()[i + 2]));
    }
  }

  template <typename Op>
  void placePool(Op op) {
    Scalars size = {b.operands[0].getSize(1), b.operands[0].getSize(2)};
    if (auto given = op.getKernel())
      size = {b.index((*given)[0]), b.index((*given)[1])};
    place(op, size, {1, 1});
  }

  Array pad(const Array &image, Scalar element) const {
    return image.pad(before, after, element);
  }

  /// Returns the row or the column of a tap in the padded image.
  AffineExpr locate(int64_t i, AffineExpr tap) const {
    return b.getAffineDimExpr(i + 1) * strides[i] + tap * dilations[i];
  }

  Array restore(const Array &result) const {
    return isNchw ? result.transpose({0, 3, 1, 2}) : result;
  }

  Lowering &b;
  bool isNchw;
  Scalars kernel, before = Scalars(4, 0), after = before, statedAfter;
  std::array<int64_t, 2> strides = {}, dilations = {};
};
} // namespace

static Array convolve(Lowering &b, LayerOp op, const Windows &windows,
                      const Array &image, Array filters, int64_t groups) {
  Array sums = getFirstSums(b, op, b.sizes);
  Scalars sizes = filters.getSizes();
  auto dim = [&](int64_t i) { return b.getAffineDimExpr(i); };
  SmallVector<AffineExpr> ofFilters = {dim(3)};

  // Groups get an axis, so that no index needs a division.
  if (groups > 1) {
    Scalar outputs = sizes[0] / groups;
    sums = sums.reshape({b.sizes[0], b.sizes[1], b.sizes[2], groups, outputs});
    filters = filters.reshape({groups, outputs, sizes[1], sizes[2], sizes[3]});
    ofFilters.push_back(dim(4));
  }
  int64_t rank = sums.getRank();
  AffineExpr row = dim(rank), column = dim(rank + 1), channel = dim(rank + 2);
  ofFilters.append({row, column, channel});
  if (groups > 1)
    channel = dim(3) * getShape(filters.tensor).back() + channel;
  Access pixels = {
      windows.pad(image, 0),
      {dim(0), windows.locate(0, row), windows.locate(1, column), channel}};
  sums = sumProducts(sums, ArrayRef(sizes).drop_front(), pixels,
                     {filters, ofFilters});
  return windows.restore(
      finishLayer(b, op, groups > 1 ? sums.reshape(b.sizes) : sums));
}

Array structured::lower(ConvOp op, Lowering &b) {
  Windows windows(b, op.getLayout());
  windows.place(op, ArrayRef(b.operands[1].getSizes()).slice(1, 2),
                op.getDilations());
  Array image = centre(b.operands[0]);
  return convolve(b, op, windows, image, centre(b.operands[1]),
                  static_cast<int64_t>(op.getGroups()));
}

Array structured::lower(BinaryConvOp op, Lowering &b) {
  Windows windows(b, op.getLayout());
  windows.place(op, ArrayRef(b.operands[1].getSizes()).slice(1, 2),
                op.getDilations());
  Array image = expandBits(b.operands[0], op.getLevels());
  return convolve(b, op, windows, image,
                  expandBits(b.operands[1], Levels::PlusMinusOne), 1);
}

Array structured::lower(MaxPoolOp op, Lowering &b) {
  Windows windows(b, op.getLayout());
  windows.placePool(op);
  const Array &input = b.operands[0];
  Scalar least = input.narrow(input.isFloat() ? b.f32(-INFINITY)
                                              : b.i64(input.params.min));
  auto dim = [&](int64_t i) { return b.getAffineDimExpr(i); };
  Access pixels = {
      windows.pad(input, least),
      {dim(0), windows.locate(0, dim(4)), windows.locate(1, dim(5)), dim(3)}};

  // As in the pools of `linalg`, a tensor gives the window its size.
  Access taps = {b.fill(windows.kernel, least), {dim(4), dim(5)}};
  return windows.restore(
      b.contract(b.fill(b.sizes, least), windows.kernel, {pixels, taps},
                 /*isOrdered=*/false, [&](ArrayRef<Scalar> x) {
                   Scalar pixel = input.widen(x[0]);
                   return input.narrow(pixel.max(input.widen(x[2])));
                 }));
}

Array structured::lower(AvgPoolOp op, Lowering &b) {
  Windows windows(b, op.getLayout());
  windows.placePool(op);
  const Array &input = b.operands[0];
  Array image = windows.pad(centre(input), 0);
  Scalar zero = input.isFloat() ? b.f32(0) : b.i64(0);
  Scalars sizes = input.getSizes();
  return windows.restore(b.generate(b.sizes, [&](ArrayRef<Scalar> at) {
    Scalars corner;
    Scalar count = b.index(1);
    for (int64_t i : {0, 1}) {
      Scalar first = corner.emplace_back(at[i + 1] * windows.strides[i]),
             end = windows.before[i + 1] + sizes[i + 1];
      Scalar last =
          (first + windows.kernel[i])
              .min(op.getCountPads() ? end + windows.statedAfter[i] : end);
      count = count *
              (last -
               (op.getCountPads() ? first : first.max(windows.before[i + 1])))
                  .max(0);
    }
    Scalar sum = b.fold(windows.kernel[0], zero, [&](Scalar y, Scalar total) {
      return total +
             b.fold(windows.kernel[1], zero, [&](Scalar x, Scalar sofar) {
               return sofar +
                      image.at({at[0], corner[0] + y, corner[1] + x, at[3]})
                          .to(zero.getType());
             });
    });
    return b.result.store(sum.toFloat() * b.result.ratio(input.params.scale) /
                          count.toFloat());
  }));
}
