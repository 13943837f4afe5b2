//===- EmitBinarize.cpp - Binarizing, with sums by channel ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Casts.h"
#include "Emitters.h"
#include "Epilogue.h"
#include "Math.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;
using Predicate = arith::CmpFPredicate;

/// The ops' definition has this many partial sums, so each is one lane.
static constexpr int64_t kPartialSums = 8;

/// Adds `terms` to the first lanes of `sums`.
static Value addToPartialSums(CodeBuilder &b, Value sums, Value terms) {
  Value zeros = b.constant(terms.getType(), 0);
  return b.emit<arith::AddFOp>(
      sums, b.padLanes(terms, CodeBuilder::countLanes(sums), zeros));
}

/// Adds the upper half of the lanes to the lower half, until a scalar is left.
static Value addPartialSums(CodeBuilder &b, Value sums) {
  for (int64_t half = CodeBuilder::countLanes(sums) / 2; half > 0; half /= 2) {
    Value lower = b.takeLanes(sums, 0, half),
          upper = b.takeLanes(sums, half, half);
    sums = b.emit<arith::AddFOp>(lower, upper);
  }
  return b.emit<vector::ExtractOp>(sums, 0);
}

namespace {
/// Walks a dense tensor as `[outer, channels, inner]`, with the channels spread
/// over the tasks. Lanes run along the inner axis, or if that has one index,
/// along the channels.
class ChannelWalk {
public:
  ChannelWalk(KernelContext &context, Value tensor, std::optional<int64_t> axis)
      : context(context), b(context.b) {
    ArrayRef<int64_t> whole = getShape(tensor);
    shape = {axis ? countElements(whole.take_front(*axis)) : 1,
             axis ? whole[*axis] : 1,
             countElements(whole.drop_front(axis ? *axis + 1 : 0))};
    sums = byChannel({context.frame.scratch, ElementKind::F64});
  }

  /// See a tensor with these three axes, or one with a value for each channel.
  View byElement(const View &view) const {
    return {view.pointer, view.kind,
            getStrides(toSizes(shape), getElementSize(view.kind))};
  }
  static View byChannel(const View &view) {
    return {view.pointer, view.kind, {0, getElementSize(view.kind), 0}};
  }

  /// `visit` returns `count` terms for some elements. `finish` gets their sums
  /// for some channels.
  using Visitor = function_ref<Values(const Lanes &)>;
  using Finisher = function_ref<void(const Lanes &, ValueRange)>;
  TaskCounter emit(size_t count, Visitor visit, Finisher finish) const;
  /// Returns the total of `sums`, in a vector of one lane.
  Value addChannels() const;
  Lanes getChannel(Index channel) const {
    return {{b.index(0), channel, b.index(0)}, 1, /*axis=*/1};
  }

  Shape shape;
  /// An `f64` for each channel, which outlives the first phase.
  View sums;

private:
  Values getZeros(size_t count, int64_t lanes) const {
    return Values(
        count,
        b.constant(CodeBuilder::getVectorType(lanes, b.getF64Type()), 0));
  }
  Values addTerms(ValueRange partials, ValueRange terms) const;

  KernelContext &context;
  CodeBuilder &b;
};
} // namespace

Values ChannelWalk::addTerms(ValueRange partials, ValueRange terms) const {
  Values next;
  for (auto [partial, term] : llvm::zip_equal(partials, terms))
    next.push_back(
        addToPartialSums(b, partial, b.convertFloats(term, ElementKind::F64)));
  return next;
}

TaskCounter ChannelWalk::emit(size_t count, Visitor visit,
                              Finisher finish) const {
  int64_t outer = shape[0], channels = shape[1], inner = shape[2];
  auto emitAlongInner = [&](Index channel) {
    Values totals = b.reduce(
        0, outer, 1, getZeros(count, kPartialSums),
        [&](Index row, ValueRange before) {
          return b.reduceVectors(
              inner, kPartialSums, before,
              [&](Index start, int64_t lanes, ValueRange sofar) {
                return addTerms(sofar, visit(Lanes::alongLastAxis(
                                           {row, channel, start}, lanes)));
              });
        });
    for (Value &total : totals)
      total = b.splat(addPartialSums(b, total), 1);
    finish(getChannel(channel), totals);
  };
  auto emitAlongChannels = [&](Index first, int64_t lanes) {
    Lanes at = getChannel(first);
    at.count = lanes;
    finish(at, b.reduce(0, outer, 1, getZeros(count, lanes),
                        [&](Index row, ValueRange sofar) {
                          Lanes elements = at;
                          elements.start.front() = row;
                          return addTerms(sofar, visit(elements));
                        }));
  };

  // A group of channels fills a cache line, so that no two cores share one.
  int64_t group = inner == 1 && !context.target.isGpu() ? 16 : 1;
  TaskCounter countTasks = context.splitWork(toSizes(shape), /*cost=*/4);
  context.forEachInShare(
      countTasks, b.index(channels).divideUp(group), [&](Indices point) {
        if (inner > 1)
          return emitAlongInner(point[0]);
        auto emitGroup = [&](int64_t lanes) {
          emitAlongChannels(point[0] * group, lanes);
        };
        if (channels % group == 0)
          return emitGroup(group);
        b.branch(
            point[0].equals(channels / group),
            [&] { emitGroup(channels % group); }, [&] { emitGroup(group); });
      });
  return countTasks;
}

Value ChannelWalk::addChannels() const {
  return b.reduce(0, shape[1], 1, getZeros(1, 1),
                  [&](Index channel, ValueRange sofar) {
                    return addTerms(sofar, sums.load(b, getChannel(channel)));
                  })[0];
}

TaskCounter codegen::emitBinarizeWeights(KernelContext &context,
                                         BinarizeWeightsOp op) {
  CodeBuilder &b = context.b;
  ChannelWalk walk(context, op, op.getAxis());
  View input = walk.byElement(context.getView(op.getInput()));
  Epilogue epilogue(context);
  epilogue.getViews().front() = walk.byElement(context.getResultView());
  bool isXnor = op.getScaling() == Scaling::Xnor;
  auto divide = [&](Value sums, int64_t count) {
    return b.emit<arith::DivFOp>(sums, b.constant(sums.getType(), count));
  };

  auto addMagnitudes = [&] {
    return walk.emit(
        1,
        [&](const Lanes &lanes) -> Values {
          return {b.emit<math::AbsFOp>(input.load(b, lanes))};
        },
        [&](const Lanes &lanes, ValueRange sums) {
          walk.sums.store(b, lanes,
                          isXnor
                              ? divide(sums[0], walk.shape[0] * walk.shape[2])
                              : sums[0]);
        });
  };
  auto writeSigns = [&] {
    Value wholeMean;
    if (!isXnor)
      wholeMean = b.emit<vector::ExtractOp>(
          divide(walk.addChannels(), countElements(walk.shape)), 0);
    return walk.emit(
        0,
        [&](const Lanes &lanes) {
          Value mean = b.convertFloats(isXnor ? walk.sums.load(b, lanes)
                                              : b.splat(wholeMean, lanes.count),
                                       input.kind);
          Value isPositive =
              b.emit<arith::CmpFOp>(Predicate::OGT, input.load(b, lanes),
                                    b.constant(mean.getType(), 0));
          epilogue.emit(lanes,
                        b.emit<arith::SelectOp>(isPositive, mean,
                                                b.emit<arith::NegFOp>(mean)));
          return Values();
        },
        [](const Lanes &, ValueRange) {});
  };
  return context.isSecondPhase ? writeSigns() : addMagnitudes();
}

TaskCounter codegen::emitBinarizeGradients(KernelContext &context,
                                           BinarizeActivationsGradOp op) {
  CodeBuilder &b = context.b;
  ChannelWalk walk(context, op.getInput(), op.getChannelAxis());
  View input = walk.byElement(context.getView(op.getInput()));
  View gradient = walk.byElement(context.getView(op.getGradient()));
  View thresholds = ChannelWalk::byChannel(context.getView(op.getThresholds()));
  Value scale = b.load(context.getView(op.getScale()).pointer,
                       b.getScalarType(input.kind));
  Epilogue epilogue(context);
  epilogue.getViews().front() = walk.byElement(context.getResultView());
  auto storeSide = [&](size_t index, const Lanes &lanes, Value sums) {
    ChannelWalk::byChannel(context.getSideView(index))
        .store(b, lanes, emitResultBits(b, b.convertFloats(sums, input.kind)));
  };

  auto visit = [&](const Lanes &lanes) -> Values {
    Value x = input.load(b, lanes), g = gradient.load(b, lanes);
    Value s = b.splat(scale, lanes.count), zero = b.constant(x.getType(), 0);
    auto keepBetween = [&](Predicate order) {
      Value isAbove = b.emit<arith::CmpFOp>(order, zero, x);
      return b.emit<arith::SelectOp>(
          b.emit<arith::AndIOp>(isAbove, b.emit<arith::CmpFOp>(order, x, s)), g,
          zero);
    };
    epilogue.emit(lanes, keepBetween(Predicate::OLE));
    Value y = emitBinarization(b, x, s, thresholds.load(b, lanes));
    Value slope = b.emit<arith::DivFOp>(b.emit<arith::SubFOp>(y, x), s);
    Value one = b.constant(x.getType(), 1);
    slope = b.selectIf(Predicate::OLE, x, s, slope, one);
    return {b.emit<arith::MulFOp>(g, slope), keepBetween(Predicate::OLT)};
  };
  if (!context.isSecondPhase)
    return walk.emit(2, visit, [&](const Lanes &lanes, ValueRange sums) {
      walk.sums.store(b, lanes, sums[0]);
      storeSide(
          1, lanes,
          b.emit<arith::SubFOp>(b.constant(sums[1].getType(), 0), sums[1]));
    });
  context.forEachInShare(
      KernelContext::countOneTask, b.index(1), [&](const Indices &only) {
        storeSide(0, walk.getChannel(only.front()), walk.addChannels());
      });
  return KernelContext::countOneTask;
}
