//===- Upgrade.cpp - From stored ops to today's ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Upgrade.h"

#include "qkit/Dialect/IR/QkitOps.h"

using namespace mlir;
using namespace qkit;

/// In version 1, the last operand of an iota or a resize was a tensor, and the
/// size was that of one of its axes.
static LogicalResult takeSizeOfAxis(SizedOp op, int64_t axis) {
  Value like = op->getOperands().back();
  if (!isTensor(like) || axis < 0 || axis >= std::ssize(getShape(like)))
    return op.emitOpError("expects a tensor with an axis ") << axis;
  int64_t size = getShape(like)[axis];
  op.setStaticSizes(size);
  op.getSizesMutable().clear();
  if (OpBuilder builder(op); size == kDynamic)
    op.getSizesMutable().append(
        DimOp::create(builder, builder.getUnknownLoc(), like, axis)
            .getResult());
  return success();
}

static LogicalResult upgrade(Operation *op) {
  if (auto iota = dyn_cast<IotaOp>(op); iota && op->getNumOperands() == 1) {
    auto axis = dyn_cast_if_present<IntegerAttr>(op->removeAttr("axis"));
    return takeSizeOfAxis(iota, axis ? axis.getValue().getLimitedValue() : -1);
  }
  if (auto resize = dyn_cast<ResizeOp>(op); resize && op->getNumOperands() == 2)
    return takeSizeOfAxis(resize, 0);
  return success();
}

LogicalResult qkit::upgradeFromVersion1(ModuleOp module) {
  return failure(
      module.walk([](Operation *op) { return WalkResult(upgrade(op)); })
          .wasInterrupted());
}
