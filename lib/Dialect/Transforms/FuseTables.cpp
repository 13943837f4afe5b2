//===- FuseTables.cpp - Have reduces read fused rows ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/Passes.h"

namespace qkit {
#define GEN_PASS_DEF_FUSETABLESPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace qkit;

namespace {
struct FuseTables : qkit::impl::FuseTablesPassBase<FuseTables> {
  void runOnOperation() override {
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
