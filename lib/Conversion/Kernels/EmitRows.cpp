//===- EmitRows.cpp - Softmax and reductions ------------------------------===//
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
using Combine = function_ref<Value(Value, Value)>;

/// The ops' definition has this many partial results, so each is one lane.
static constexpr int64_t kPartials = 32;

namespace {
/// The elements of an input along the op's axis.
struct Row {
  Lanes getLanes(Index start, int64_t count) const {
    Lanes lanes = {first, count, axis};
    lanes.start[axis] = start;
    return lanes;
  }
  Value load(Index start, int64_t count) const {
    return input.load(b, getLanes(start, count));
  }

  /// Combines the vectors that `getTerms` gives into a vector of one lane.
  Value reduce(Type type, double identity,
               function_ref<Value(Index, int64_t)> getTerms,
               Combine combine) const {
    // Each half that holds no term would only add the identity.
    auto width = std::min<int64_t>(kPartials, llvm::PowerOf2Ceil(length));
    Value partial = b.reduceVectors(
        length, width,
        b.constant(CodeBuilder::getVectorType(width, type), identity),
        [&](Index start, int64_t count, ValueRange sofar) -> Values {
          Value terms = getTerms(start, count);
          return {combine(
              sofar[0],
              b.padLanes(terms, width, b.constant(terms.getType(), identity)))};
        })[0];
    for (int64_t half = width / 2; half > 0; half /= 2) {
      Value lower = b.takeLanes(partial, 0, half);
      partial = combine(lower, b.takeLanes(partial, half, half));
    }
    return partial;
  }
  template <typename Op>
  Value reduce(Type type, double identity,
               function_ref<Value(Index, int64_t)> getTerms) const {
    return reduce(type, identity, getTerms,
                  [&](Value lhs, Value rhs) { return b.emit<Op>(lhs, rhs); });
  }
  Value spread(Value one, int64_t count) const {
    return b.splat(b.emit<vector::ExtractOp>(one, 0), count);
  }

  CodeBuilder &b;
  View input;
  Indices first;
  size_t axis;
  int64_t length;
};
} // namespace

static TaskCounter forEachRow(KernelContext &context, AxisOp op, int64_t cost,
                              function_ref<void(const Row &)> body) {
  Value input = op->getOperand(0);
  Shape rows = context.getLoopShape(input);
  TaskCounter countTasks = context.splitWork(rows, cost);
  int64_t length = std::exchange(rows[op.getAxis()], 1);
  context.forEachInShare(
      countTasks, KernelContext::getExtents(rows, context.batch),
      [&](const Indices &first) {
        body({context.b, context.getView(input), first, op.getAxis(), length});
      });
  return countTasks;
}

TaskCounter codegen::emitSoftmax(KernelContext &context, SoftmaxOp op) {
  CodeBuilder &b = context.b;
  Type f32 = b.getF32Type();
  auto loadScale = [&](Value tensor) {
    return isFloat(tensor) ? b.constant(f32, 1)
                           : context.addParameter(getQuantParams(tensor).scale);
  };
  Value inputScale = loadScale(op.getInput()), resultScale = loadScale(op);
  Rounder round(context, op, Rounder::kUnbounded);
  Epilogue epilogue(context);
  // Where the stack has no room for the powers, they are computed twice.
  constexpr int64_t kMostKept = 4096;
  int64_t length = getShape(op)[op.getAxis()];
  Value kept;
  if (length <= kMostKept && !context.target.isGpu())
    kept = b.allocateWords(llvm::divideCeilSigned(length, 2));

  return forEachRow(context, op, /*cost=*/16, [&](const Row &row) {
    auto load = [&](Index start, int64_t count) {
      Value values = row.load(start, count);
      if (isFloat(op.getInput()))
        return values;
      return b.emit<arith::SIToFPOp>(CodeBuilder::getVectorType(count, f32),
                                     widenCodes(b, values, row.input.kind));
    };
    // A NaN need not win here, since it reaches every result through the sum.
    Value largest =
        row.reduce(f32, -Rounder::kUnbounded, load, [&](Value lhs, Value rhs) {
          return b.selectIf(arith::CmpFPredicate::OGT, lhs, rhs, lhs, rhs);
        });
    auto getPowers = [&](Index start, int64_t count) {
      Value values = load(start, count);
      Value below = b.emit<arith::SubFOp>(values, row.spread(largest, count));
      return emitExponential(
          b, b.emit<arith::MulFOp>(below, b.splat(inputScale, count)));
    };
    Value sum =
        row.reduce<arith::AddFOp>(f32, 0, [&](Index start, int64_t count) {
          Value powers = getPowers(start, count);
          if (kept)
            b.store(b.offset(kept, start * 4), powers);
          return powers;
        });
    b.forEachVector(length, kPartials, [&](Index start, int64_t count) {
      Value shares = kept ? b.load(b.offset(kept, start * 4),
                                   CodeBuilder::getVectorType(count, f32))
                          : getPowers(start, count);
      for (Value divisors :
           {row.spread(sum, count), b.splat(resultScale, count)})
        shares = b.emit<arith::DivFOp>(shares, divisors);
      epilogue.emit(row.getLanes(start, count), round(shares));
    });
  });
}

/// Returns the first or the last index whose element is NaN or `largest`.
static Value findIndex(const Row &row, Value largest, bool wantsLast) {
  CodeBuilder &b = row.b;
  double none = wantsLast ? 0 : static_cast<double>(row.length);
  auto getIndices = [&](Index start, int64_t count) {
    Value values = row.load(start, count), wanted = row.spread(largest, count);
    Value lanes = arith::ConstantOp::create(
        b, b.getI64VectorAttr(llvm::to_vector(llvm::seq(count))));
    Value indices = b.emit<arith::AddIOp>(lanes, b.splat(start.value, count));
    Value others = b.constant(indices.getType(), none);
    if (row.input.kind != ElementKind::F32)
      return b.selectIf(arith::CmpIPredicate::eq, values, wanted, indices,
                        others);
    return b.selectIf(
        arith::CmpFPredicate::UNO, values, values, indices,
        b.selectIf(arith::CmpFPredicate::OEQ, values, wanted, indices, others));
  };
  return wantsLast
             ? row.reduce<arith::MaxSIOp>(b.getI64Type(), none, getIndices)
             : row.reduce<arith::MinSIOp>(b.getI64Type(), none, getIndices);
}

template <typename Add, typename Multiply, typename Maximum>
static Value reduceRow(const Row &row, Combiner combiner, double lowest) {
  CodeBuilder &b = row.b;
  Type type = b.getScalarType(row.input.kind);
  auto load = [&](Index start, int64_t count) {
    return row.load(start, count);
  };
  switch (combiner) {
  case Combiner::Sum:
    return row.reduce<Add>(type, 0, load);
  case Combiner::Mean: {
    Value sum = row.reduce<Add>(type, 0, load);
    return b.emit<arith::DivFOp>(
        sum, b.constant(sum.getType(), static_cast<double>(row.length)));
  }
  case Combiner::Product:
    return row.reduce<Multiply>(type, 1, load);
  case Combiner::Max:
    return row.reduce<Maximum>(type, lowest, load);
  case Combiner::ArgMax:
  case Combiner::LastArgMax:
    return findIndex(row, row.reduce<Maximum>(type, lowest, load),
                     combiner == Combiner::LastArgMax);
  }
  llvm_unreachable("unknown combiner");
}

TaskCounter codegen::emitReduce(KernelContext &context, ReduceOp op) {
  Epilogue epilogue(context);
  return forEachRow(context, op, /*cost=*/2, [&](const Row &row) {
    Value result =
        isFloat(op.getInput())
            ? reduceRow<arith::AddFOp, arith::MulFOp, arith::MaximumFOp>(
                  row, op.getCombiner(), -Rounder::kUnbounded)
            : reduceRow<arith::AddIOp, arith::MulIOp, arith::MaxSIOp>(
                  row, op.getCombiner(), -0x1p63);
    epilogue.emit(row.getLanes(context.b.index(0), 1), result);
  });
}
