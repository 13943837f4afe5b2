//===- ApproximateGelu.cpp - A cheaper GELU before a rounding -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "KnownElements.h"
#include "qkit/Dialect/Transforms/Rewriting.h"

#include "qkit/Dialect/Transforms/Passes.h"

#include <numbers>

namespace qkit {
#define GEN_PASS_DEF_APPROXIMATEGELUPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

namespace {
struct Scaled {
  Value tensor;
  float factor = 1;
};
} // namespace

/// Looks through multiplications and divisions by constants.
static Scaled matchScaled(Value tensor) {
  Scaled scaled = {tensor};
  while (Value input = matchScaling(scaled.tensor, scaled.factor))
    scaled.tensor = input;
  return scaled;
}

/// Returns the `x` of `erf(x / sqrt(2)) + 1`, or null.
static Value matchGate(Value tensor) {
  auto sum = tensor.getDefiningOp<AddOp>();
  if (!sum)
    return {};
  Value one = sum.getLhs(), other = sum.getRhs();
  if (matchScalar(other))
    std::swap(one, other);
  auto erf = other.getDefiningOp<MathOp>();
  if (matchScalar(one) != 1 || !erf || erf.getFunction() != MathFunction::Erf)
    return {};
  auto [x, factor] = matchScaled(erf.getInput());
  return std::abs(factor * std::numbers::sqrt2 - 1) < 1e-4 ? x : Value();
}

static void approximate(Operation *op) {
  Scaled whole = matchScaled(op->getResult(0));
  auto product = whole.tensor.getDefiningOp<MulOp>();
  if (!product)
    return;
  Scaled x = matchScaled(product.getLhs()),
         gate = matchScaled(product.getRhs());
  if (matchGate(x.tensor))
    std::swap(x, gate);
  if (matchGate(gate.tensor) != x.tensor ||
      x.tensor.getType() != product.getType() ||
      x.tensor.getDefiningOp<DequantizeOp>())
    return;

  IRRewriter b(op);
  Location loc = op->getLoc();
  Value result = MathOp::create(b, loc, x.tensor.getType(), x.tensor,
                                MathFunction::RoughGelu);
  if (float factor = 2 * whole.factor * x.factor * gate.factor; factor != 1)
    result = MulOp::create(b, loc, result.getType(), result,
                           createFloats(b, loc, {}, factor));
  result.getDefiningOp()->setDiscardableAttrs(
      op->getDiscardableAttrDictionary());
  op->getResult(0).replaceAllUsesWith(result);
}

namespace {
struct ApproximateGelu : qkit::impl::ApproximateGeluPassBase<ApproximateGelu> {
  void runOnOperation() override {
    // Centring, smoothing, rotating and scaling lead to a token's codes.
    constexpr int kLongestWay = 5;
    for (QuantizeOp op : getOperation().getOps<QuantizeOp>()) {
      Operation *step = op.getInput().getDefiningOp();
      for (int i = 0; i < kLongestWay && countBits(getElementKind(op)) == 8 &&
                      isa_and_present<AddOp, HadamardOp, MulOp>(step);
           ++i) {
        approximate(step);
        if (step->use_empty())
          break;
        step = step->getOperand(0).getDefiningOp();
      }
    }
    eraseDeadOps(getOperation());
  }
};
} // namespace
