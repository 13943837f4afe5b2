//===- LowerDot.cpp - From qkit.dot to instructions -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Conversion/Passes.h"
#include "qkit/Dialect/IR/QkitOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace qkit {
#define GEN_PASS_DEF_LOWERDOTPASS
#include "qkit/Conversion/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

static bool hasBytes(DotOp op) {
  return op.getLhs().getType().getElementType().isInteger(8);
}

/// Returns each lane's sum of products, in arithmetic that any target has.
static Value expandProducts(ImplicitLocOpBuilder &b, DotOp op) {
  VectorType wide = op.getLhs().getType().clone(b.getI32Type());
  Value lhs = hasBytes(op)
                  ? Value(arith::ExtUIOp::create(b, wide, op.getLhs()))
                  : Value(arith::ExtSIOp::create(b, wide, op.getLhs()));
  Value rhs = arith::ExtSIOp::create(b, wide, op.getRhs());
  Value terms = arith::MulIOp::create(b, lhs, rhs);

  // LLVM knows this form of adding neighbours, and has instructions for it.
  for (int64_t count = wide.getNumElements();
       count > op.getType().getNumElements(); count /= 2) {
    Shape even, odd;
    for (int64_t i = 0; i < count; i += 2) {
      even.push_back(i);
      odd.push_back(i + 1);
    }
    Value left = vector::ShuffleOp::create(b, terms, terms, even);
    Value right = vector::ShuffleOp::create(b, terms, terms, odd);
    terms = arith::AddIOp::create(b, left, right);
  }
  return terms;
}

/// Returns each lane's sum of products, from instructions that add pairs.
static Value multiplyPairs(ImplicitLocOpBuilder &b, DotOp op,
                           const Target &target) {
  auto call = [&](StringRef intrinsic, Type type, ValueRange operands) {
    return LLVM::CallIntrinsicOp::create(b, type, b.getStringAttr(intrinsic),
                                         operands)
        .getResult(0);
  };
  Value lhs = op.getLhs(), rhs = op.getRhs();
  if (hasBytes(op)) {
    auto words = VectorType::get(2 * target.lanes, b.getI16Type());
    lhs = call(target.bytePairIntrinsic, words, {lhs, rhs});
    rhs = arith::ConstantOp::create(b, b.getOneAttr(words));
  }
  return call(target.wordPairIntrinsic, op.getType(), {lhs, rhs});
}

namespace {
struct LowerDot : qkit::impl::LowerDotPassBase<LowerDot> {
  using Base::Base;

  void runOnOperation() override {
    Expected<const Target &> found = lookUpTarget(target);
    if (!found) {
      emitError(getOperation()->getLoc(), llvm::toString(found.takeError()));
      return signalPassFailure();
    }
    getOperation()->walk([&](DotOp op) {
      ImplicitLocOpBuilder b(op.getLoc(), op);
      bool isNative = !found->wordPairIntrinsic.empty() &&
                      op.getType().getNumElements() == found->lanes;
      Value products =
          isNative ? multiplyPairs(b, op, *found) : expandProducts(b, op);
      op->replaceAllUsesWith(arith::AddIOp::create(b, op.getSums(), products));
      op.erase();
    });
  }
};
} // namespace
