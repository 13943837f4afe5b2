//===- FuseTables.cpp - Have reduces read fused rows ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/Passes.h"
#include "qkit/Dialect/Transforms/Rewriting.h"

namespace qkit {
#define GEN_PASS_DEF_FUSETABLESPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace qkit;

/// A plain lookup in the transpose of a packed matrix reads its columns.
static void readColumns(GatherReduceOp op) {
  auto transpose = op.getTable().getDefiningOp<TransposeOp>();
  auto unpack =
      transpose ? transpose.getInput().getDefiningOp<UnpackOp>() : nullptr;
  if (!unpack || !isFloat(unpack) || transpose.getPermutation().front() != 1 ||
      op.getWeights() || !op.getWraps() ||
      getShape(op.getIndices()).back() != 1)
    return;
  mlir::IRRewriter rewriter(op);
  Value indices = createInferred<ReshapeOp>(
      rewriter, op.getLoc(), getElementType(op.getIndices()), op.getIndices(),
      Shape(getShape(op.getIndices()).size() - 1, 0));
  rewriter.replaceOpWithNewOp<UnpackColumnsOp>(
      op, op.getType(), indices, unpack.getCodes(), unpack.getParameters(),
      unpack.getShape(), unpack.getBlock());
}

namespace {
struct FuseTables : qkit::impl::FuseTablesPassBase<FuseTables> {
  void runOnOperation() override {
    llvm::for_each(llvm::to_vector(getOperation().getOps<GatherReduceOp>()),
                   readColumns);
    for (BagOp op : getOperation().getOps<BagOp>()) {
      auto dequantize = op.getTable().getDefiningOp<RowwiseDequantizeOp>();
      if (!dequantize)
        continue;
      op.getTableMutable().set(dequantize.getTable());
      op.setBitsAttr(dequantize.getBitsAttr());
      op.setWidthAttr(dequantize.getWidthAttr());
      if (dequantize->use_empty())
        dequantize.erase();
    }
  }
};
} // namespace
