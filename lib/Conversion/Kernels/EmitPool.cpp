//===- EmitPool.cpp - Max and average pooling -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Codes.h"
#include "Emitters.h"
#include "Epilogue.h"
#include "Math.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

namespace {
/// The taps of one window along one axis.
struct Taps {
  /// A window without a static size is the whole axis.
  Taps(WindowAxis axis, const Size &imageSize,
       const std::pair<Size, Size> &pads, Index output) {
    Size size = axis.size == kDynamic ? imageSize : axis.size;
    Index first = output * axis.stride - pads.first;
    begin = first.max(0);
    end = (first + size).min(imageSize);
    paddedCount = (first + size).min(imageSize + pads.second) - first;
  }

  /// Those in the image.
  Index begin, end;
  /// The number in the padded image.
  Index paddedCount;
  /// If set, exactly this many are taken. The last one repeats, unless the
  /// window is known to be whole.
  int64_t unrolled = 0;
  bool isWhole = false;
};

/// Some channels of one window. Lanes are channels, so no lane meets another.
struct PoolWindow {
  /// Combines the taps of each row, and then the rows.
  Value reduce(Value identity, function_ref<Value(Value tap)> convert,
               function_ref<Value(Value, Value)> combine) const {
    auto over = [&](const Taps &taps, function_ref<Value(Index)> getTerm) {
      if (taps.unrolled > 0) {
        Value result = identity;
        for (int64_t i = 0; i < taps.unrolled; ++i)
          result = combine(result,
                           getTerm(taps.isWhole
                                       ? taps.begin + i
                                       : (taps.begin + i).min(taps.end - 1)));
        return result;
      }
      return b.reduce(taps.begin, taps.end, 1, identity,
                      [&](Index i, ValueRange sofar) -> Values {
                        return {combine(sofar[0], getTerm(i))};
                      })[0];
    };
    return over(rows, [&](Index y) {
      return over(columns, [&](Index x) {
        Lanes tap = output;
        tap.start[1] = y;
        tap.start[2] = x;
        return convert(input.load(b, tap));
      });
    });
  }

  CodeBuilder &b;
  const View &input;
  Taps rows, columns;
  Lanes output;
};

using Reducer = std::function<Value(const PoolWindow &)>;
} // namespace

static Value emitMaximum(CodeBuilder &b, ElementKind kind, Value lhs,
                         Value rhs) {
  if (kind == ElementKind::F32)
    return b.emit<arith::MaximumFOp>(lhs, rhs);
  if (kind == ElementKind::U8)
    return b.emit<arith::MaxUIOp>(lhs, rhs);
  return b.emit<arith::MaxSIOp>(lhs, rhs);
}

/// A GPU has a maximum of two halves of a word, but none of bytes. The greatest
/// half has the greatest upper byte, and a mask leaves the lower ones.
static Value reduceBytePairs(const PoolWindow &window) {
  CodeBuilder &b = window.b;
  int64_t count = window.output.count, pairs = count / 2;
  Value both = window.reduce(
      b.constant(CodeBuilder::getVectorType(count, b.getI16Type()), 0),
      [&](Value bytes) {
        Value halves = b.reinterpret(bytes, b.getI16Type());
        Value lower = b.emit<arith::AndIOp>(
            halves, b.constant(halves.getType(), UINT8_MAX));
        return b.takeLanes({lower, halves}, 0, count);
      },
      [&](Value lhs, Value rhs) { return b.emit<arith::MaxUIOp>(lhs, rhs); });
  Value upper = b.takeLanes(both, pairs, pairs);
  upper = b.emit<arith::AndIOp>(upper, b.constant(upper.getType(), ~UINT8_MAX));
  return b.reinterpret(b.emit<arith::OrIOp>(upper, b.takeLanes(both, 0, pairs)),
                       b.getI8Type());
}

static Value reduceOrderedBits(const PoolWindow &window) {
  CodeBuilder &b = window.b;
  Type type = CodeBuilder::getVectorType(window.output.count, b.getI32Type());
  return restoreFloats(
      b, window.reduce(
             b.constant(type, INT32_MIN),
             [&](Value floats) { return emitOrderedBits(b, floats); },
             [&](Value lhs, Value rhs) {
               return b.emit<arith::MaxSIOp>(lhs, rhs);
             }));
}

static Reducer bindMaximum(KernelContext &context, MaxPoolOp op) {
  ElementKind kind = getElementKind(op);
  double lowest = isFloat(op) ? -Rounder::kUnbounded : getQuantParams(op).min;
  bool takesPairs =
      context.target.isGpu() && kind == ElementKind::U8 && lowest == 0;
  bool takesBits = !context.target.isGpu() && isFloat(op);
  return [=, &b = context.b](const PoolWindow &window) {
    if (takesBits)
      return reduceOrderedBits(window);
    if (takesPairs && window.output.count % 4 == 0)
      return reduceBytePairs(window);
    Type type =
        CodeBuilder::getVectorType(window.output.count, b.getScalarType(kind));
    return window.reduce(
        b.constant(type, lowest), std::identity(),
        [&](Value lhs, Value rhs) { return emitMaximum(b, kind, lhs, rhs); });
  };
}

static Value countTaps(const PoolWindow &window, bool withPads) {
  const Taps &rows = window.rows, &columns = window.columns;
  Index count = withPads
                    ? rows.paddedCount * columns.paddedCount
                    : (rows.end - rows.begin) * (columns.end - columns.begin);
  return window.b.emit<arith::TruncIOp>(window.b.getI32Type(), count.value);
}

/// Returns a function that gives a window's sum, in steps of the result.
static Reducer bindSum(KernelContext &context, AvgPoolOp op) {
  CodeBuilder &b = context.b;
  if (isFloat(op.getInput()))
    return [&b](const PoolWindow &window) {
      Type type =
          CodeBuilder::getVectorType(window.output.count, b.getF32Type());
      return window.reduce(b.constant(type, 0), std::identity(),
                           [&](Value lhs, Value rhs) {
                             return b.emit<arith::AddFOp>(lhs, rhs);
                           });
    };

  QuantParams params = getQuantParams(op.getInput());
  return [&b, zeroPoint = context.addParameter(params.zeroPoint),
          ratio = context.addParameter(getRatio(params.scale, op))](
             const PoolWindow &window) {
    Value ratios = b.splat(ratio, window.output.count);
    Value sums = window.reduce(
        b.constant(
            CodeBuilder::getVectorType(window.output.count, b.getI32Type()), 0),
        [&](Value codes) { return widenCodes(b, codes, window.input.kind); },
        [&](Value lhs, Value rhs) { return b.emit<arith::AddIOp>(lhs, rhs); });
    Value offset = b.emit<arith::MulIOp>(zeroPoint, countTaps(window, false));
    Value steps = b.emit<arith::SubIOp>(sums, b.splatLike(offset, sums));
    return b.emit<arith::MulFOp>(
        b.emit<arith::SIToFPOp>(ratios.getType(), steps), ratios);
  };
}

static Reducer bindAverage(KernelContext &context, AvgPoolOp op) {
  return [&b = context.b, sum = bindSum(context, op),
          withPads = op.getCountPads(),
          round = Rounder(context, op, Rounder::kUnbounded)](
             const PoolWindow &window) {
    Value sums = sum(window);
    Value count =
        b.emit<arith::SIToFPOp>(b.getF32Type(), countTaps(window, withPads));
    return round(b.emit<arith::DivFOp>(sums, b.splatLike(count, sums)));
  };
}

/// Returns whether a fixed number of taps serves every window along an axis. A
/// maximum may take a tap twice, and a sum may not.
static bool canUnroll(WindowOp op, WindowAxis window, size_t axis) {
  int64_t size = getShape(op->getOperand(0))[axis];
  if (size == kDynamic)
    return false;
  int64_t last =
      (getShape(op->getResult(0))[axis] - 1) * window.stride - window.padBefore;
  if (isa<MaxPoolOp>(op))
    return window.padBefore < window.size && last < size;
  return window.padBefore == 0 && last + window.size <= size;
}

TaskCounter codegen::emitPool(KernelContext &context, WindowOp op) {
  CodeBuilder &b = context.b;
  Value image = op->getOperand(0);
  View input = context.getView(image);
  Window window = op.getWindow();
  Reducer reduce = isa<MaxPoolOp>(op)
                       ? bindMaximum(context, cast<MaxPoolOp>(op))
                       : bindAverage(context, cast<AvgPoolOp>(op));
  Epilogue epilogue(context);

  // The largest codes stay bytes, so more of them fit the registers.
  bool staysNarrow = isa<MaxPoolOp>(op) && !isFloat(image);
  int64_t lanes = context.target.lanes * (staysNarrow ? 8 : 4);
  Sizes shape = context.getLoopShape(op->getResult(0));
  Sizes imageShape = context.getLoopShape(image);
  int64_t taps =
      window.rows.size * (window.columns.size == kDynamic
                              ? KernelSizes::estimate(imageShape[2], 1)
                              : window.columns.size);
  TaskCounter countTasks = context.splitWork(shape, taps);
  // A GPU's thread would wait for each load of a loop in turn, and a CPU would
  // spend more on so short a loop than in it.
  bool isGpu = context.target.isGpu();
  bool isSmall = window.columns.size != kDynamic && taps <= (isGpu ? 64 : 25);
  bool unrolls = isSmall && canUnroll(op, window.rows, 1) &&
                 canUnroll(op, window.columns, 2);
  // LLVM carries a vector through a loop lane by lane, unless it has 2^n of
  // them.
  while (!isGpu && !unrolls && lanes > CHAR_BIT &&
         llvm::popcount<uint64_t>(getShape(image).back() % lanes) > 1)
    lanes /= 2;
  // Its threads are many, and a load has up to 16 bytes. But bits are stored in
  // whole bytes.
  if (isGpu && !isBits(context.kernel))
    lanes = staysNarrow ? 16 / getElementSize(getElementKind(image))
                        : context.target.lanes;
  context.forEachVector(countTasks, shape, lanes, [&](const Lanes &output) {
    Taps rows(window.rows, imageShape[1],
              {window.rows.padBefore, window.rows.padAfter}, output.start[1]);
    Taps columns(window.columns, imageShape[2], context.getColumnPads(op),
                 output.start[2]);
    auto emitWindow = [&](bool isUnrolled, bool isWhole) {
      PoolWindow own = {b, input, rows, columns, output};
      own.rows.isWhole = own.columns.isWhole = isWhole;
      if (isUnrolled) {
        own.rows.unrolled = window.rows.size;
        own.columns.unrolled = window.columns.size;
      }
      epilogue.emit(output, reduce(own));
    };
    if (unrolls || !isSmall || isGpu)
      return emitWindow(unrolls, /*isWhole=*/false);
    // Only the windows at the border need the loops.
    Index inside = (rows.end - rows.begin) * (columns.end - columns.begin);
    b.branch(
        inside.equals(taps), [&] { emitWindow(true, true); },
        [&] { emitWindow(false, false); });
  });
  return countTasks;
}
