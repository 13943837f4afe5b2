//===- EmitPool.cpp - Max and average pooling -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Codes.h"
#include "Emitters.h"
#include "Epilogue.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

namespace {
/// The taps of one window along one axis.
struct Taps {
  Taps(WindowAxis axis, int64_t imageSize, Index output) {
    Index first = output * axis.stride - axis.padBefore;
    begin = first.max(0);
    end = (first + axis.size).min(imageSize);
    paddedCount = (first + axis.size).min(imageSize + axis.padAfter) - first;
  }

  /// Those in the image.
  Index begin, end;
  /// The number in the padded image.
  Index paddedCount;
};

/// Some channels of one window. Lanes are channels, so no lane meets another.
struct PoolWindow {
  /// Combines the taps of each row, and then the rows.
  Value reduce(Value identity, function_ref<Value(Value tap)> convert,
               function_ref<Value(Value, Value)> combine) const {
    auto over = [&](const Taps &taps, function_ref<Value(Index)> getTerm) {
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

static Reducer bindMaximum(KernelContext &context, MaxPoolOp op) {
  ElementKind kind = getElementKind(op);
  double lowest = isFloat(op) ? -Rounder::kUnbounded : getQuantParams(op).min;
  return [=, &b = context.b](const PoolWindow &window) {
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
  Shape shape = context.getLoopShape(op->getResult(0));
  TaskCounter countTasks =
      context.splitWork(shape, window.rows.size * window.columns.size);
  context.forEachVector(countTasks, shape, lanes, [&](const Lanes &output) {
    Taps rows(window.rows, getShape(image)[1], output.start[1]);
    Taps columns(window.columns, getShape(image)[2], output.start[2]);
    epilogue.emit(output, reduce({b, input, rows, columns, output}));
  });
  return countTasks;
}
