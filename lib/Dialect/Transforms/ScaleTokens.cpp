//===- ScaleTokens.cpp - A scale for each token ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/ScaleTokens.h"

#include "qkit/Dialect/Transforms/OpFilter.h"
#include "qkit/Dialect/Transforms/Rewriting.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/FloatLayers.h"
#include "qkit/Dialect/Transforms/Passes.h"

namespace qkit {
#define GEN_PASS_DEF_SCALETOKENSPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

ScaledTokens ScaledTokens::create(MatMulOp first, const Levelling &levelling) {
  Value x = first.getInput();
  OpBuilder b(first);
  // Next to their source, the ops share its launch.
  if (Operation *source = x.getDefiningOp())
    b.setInsertionPointAfter(source);
  Type f32 = b.getF32Type();
  auto name = [&](StringRef suffix) { return addSuffix(first, suffix); };
  auto list = [&](ArrayRef<float> values) {
    return createFloats(b, first.getLoc(), std::ssize(values), values);
  };

  if (!levelling.centres.empty())
    x = createInferred<AddOp>(
        b, name(".centred"), f32, x,
        list(llvm::map_to_vector(levelling.centres, std::negate())));
  if (!levelling.gains.empty())
    x = createInferred<MulOp>(b, name(".smoothed"), f32, x,
                              list(levelling.gains));
  if (levelling.block > 1)
    x = createInferred<HadamardOp>(b, name(".rotated"), f32, x,
                                   levelling.block);

  Value peaks = createInferred<ReduceOp>(
      b, name(".largest"), f32, x, getShape(x).size() - 1, Combiner::MaxAbs);
  peaks = createInferred<ClipOp>(b, name(".peaks"), f32, peaks,
                                 APFloat(0x1p-60F), APFloat(INFINITY));
  Value factors = createInferred<DivOp>(
      b, name(".factors"), f32,
      createFloats(b, first.getLoc(), {}, kLargestCode), peaks);
  Value codes = createInferred<MulOp>(b, name(".codes"), f32, x, factors);
  // This gives a scale of exactly 1.
  setRange(codes, kRangeAttr, {INT8_MIN, INT8_MAX});
  return {codes, peaks};
}

void ScaledTokens::replace(MatMulOp op, Value weights, Value zeros,
                           const Tensor &bias) const {
  IRRewriter b(op);
  Location loc = op.getLoc();
  Value sums = MatMulOp::create(b, addSuffix(op, kUnscaledSuffix), op.getType(),
                                codes, weights, zeros);
  sums = MulOp::create(b, addSuffix(op, ".scaled"), op.getType(), sums, peaks);
  auto result = AddOp::create(b, loc, op.getType(), sums,
                              ConstantOp::create(b, loc, bias, b.getF32Type()));
  result->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  b.replaceOp(op, result);
}

static void readScaled(MatMulOp op, ScaledTokens tokens,
                       const Levelling &levelling) {
  FloatLayer layer = *readFloatLayer(op);
  levelling.undoIn(layer, ScaledTokens::kLargestCode);
  OpBuilder b(op);
  Value weights = createWeights(b, op, layer.weights, b.getF32Type());
  tokens.replace(op, weights,
                 createFloats(b, op.getLoc(), layer.getOutputs(),
                              std::vector<float>(layer.getOutputs())),
                 layer.bias);
}

static std::vector<float> toVector(DenseF32ArrayAttr values) {
  return values ? values.asArrayRef().vec() : std::vector<float>();
}

namespace {
struct ScaleTokens : qkit::impl::ScaleTokensPassBase<ScaleTokens> {
  using Base::Base;

  void runOnOperation() override {
    FuncOp function = getOperation();
    if (failed(verifyModel(function)))
      return signalPassFailure();
    FailureOr<OpSet> excluded = findLeftOut(function, include, exclude);
    if (failed(excluded))
      return signalPassFailure();

    llvm::MapVector<Value, SmallVector<MatMulOp>> readers;
    for (MatMulOp op : function.getOps<MatMulOp>())
      if (getAnnotation(op.getInput(), kTokenScalesAttr) &&
          !excluded->contains(op) && readFloatLayer(op))
        readers[op.getInput()].push_back(op);
    for (ArrayRef<MatMulOp> ops : llvm::make_second_range(readers)) {
      // An earlier layer may have been replaced by now.
      MatMulOp first = ops.front();
      auto given =
          getAnnotation<LevellingAttr>(first.getInput(), kTokenScalesAttr);
      Levelling levelling = {toVector(given.getCentres()),
                             toVector(given.getGains()), given.getBlock()};
      ScaledTokens tokens = ScaledTokens::create(first, levelling);
      for (MatMulOp op : ops)
        readScaled(op, tokens, levelling);
    }

    for (Value tensor : getTensors(function))
      setAnnotation(tensor, kTokenScalesAttr, nullptr);
    eraseUnusedConstants(function);
  }
};
} // namespace
