//===- ExpandAttention.cpp - Float attention as its parts -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/Rewriting.h"

#include "qkit/Dialect/Transforms/Passes.h"

namespace qkit {
#define GEN_PASS_DEF_EXPANDATTENTIONPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

static void expand(AttentionOp op) {
  IRRewriter b(op);
  Location loc = op.getLoc();
  Type f32 = b.getF32Type();
  auto arrange = [&](AttentionOp::Role role, ArrayRef<int64_t> permutation) {
    Value tensor = op.getOperand(role);
    int64_t own = op.countHeads(role),
            all = op.countHeads(AttentionOp::Queries);
    if (own != all && own != 1)
      tensor = createInferred<TakeOp>(
          b, loc, f32, tensor, 2,
          llvm::map_to_vector(llvm::seq(all),
                              [&](int64_t head) { return head * own / all; }));
    return b.createOrFold<TransposeOp>(loc, tensor, permutation);
  };

  Value queries = arrange(AttentionOp::Queries, {0, 2, 1, 3});
  Value keys = arrange(AttentionOp::Keys, {0, 2, 3, 1});
  Value scores = createInferred<BatchMatMulOp>(b, loc, f32, queries, keys);
  Operation *first = scores.getDefiningOp();
  if (float scale = op.getScale().convertToFloat(); scale != 1)
    scores = createInferred<MulOp>(b, loc, f32, scores,
                                   createFloats(b, loc, {}, scale));
  for (Value bias : op.getBiases())
    scores = createInferred<AddOp>(b, loc, f32, scores, bias);
  Value shares = createInferred<SoftmaxOp>(b, loc, f32, scores, 3);
  Operation *softmax = shares.getDefiningOp();
  if (op.getZeroesNans()) {
    Value isNan =
        createInferred<CompareOp>(b, loc, b.getIntegerType(1, false), shares,
                                  shares, ComparePredicate::Ne);
    shares = createInferred<SelectOp>(b, loc, f32, isNan,
                                      createFloats(b, loc, {}, 0.0F), shares);
  }
  Value values = arrange(AttentionOp::Values, {0, 2, 1, 3});
  Value mixed = createInferred<BatchMatMulOp>(b, loc, f32, shares, values);
  mixed.getDefiningOp()->setDiscardableAttrs(
      op->getDiscardableAttrDictionary());
  if (auto parts = op->getAttrOfType<ArrayAttr>(kPartsAttr))
    for (auto [part, place] : llvm::zip(std::array{first, softmax},
                                        parts.getAsRange<LocationAttr>()))
      part->setLoc(place);
  for (Operation *part : {first, softmax, mixed.getDefiningOp()})
    part->setAttr(kPartsAttr, b.getArrayAttr({}));
  auto result = TransposeOp::create(b, loc, mixed, {0, 2, 1, 3});
  result.getResult().setType(op.getType());
  b.replaceOp(op, result);
}

namespace {
struct ExpandAttention : qkit::impl::ExpandAttentionPassBase<ExpandAttention> {
  void runOnOperation() override {
    for (AttentionOp op :
         llvm::make_early_inc_range(getOperation().getOps<AttentionOp>()))
      if (!op.getRounds())
        expand(op);
  }
};
} // namespace
