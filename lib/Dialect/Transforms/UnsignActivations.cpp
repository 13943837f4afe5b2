//===- UnsignActivations.cpp - Store activations as u8 --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/Passes.h"

#include "mlir/IR/TypeUtilities.h"

namespace qkit {
#define GEN_PASS_DEF_UNSIGNACTIVATIONSPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

/// Returns the u8 type with the values of a per-tensor s8 `tensor`, or null.
static Type getUnsignedType(Value tensor) {
  auto type =
      dyn_cast<quant::UniformQuantizedType>(getElementTypeOrSelf(tensor));
  if (!type || getElementKind(type) != ElementKind::I8)
    return {};
  constexpr int64_t kShift = 128;
  return withElementType(tensor, quant::UniformQuantizedType::get(
                                     /*flags=*/0, type.getStorageType(),
                                     type.getExpressedType(), type.getScale(),
                                     type.getZeroPoint() + kShift,
                                     type.getStorageTypeMin() + kShift,
                                     type.getStorageTypeMax() + kShift));
}

static bool isWeights(OpOperand &operand) {
  auto layer = dyn_cast<WeightedOp>(operand.getOwner());
  return layer && &layer.getWeightsMutable() == &operand;
}

static void convert(OpOperand &operand, Type type) {
  OpBuilder builder(operand.getOwner());
  operand.set(RequantizeOp::create(builder, operand.getOwner()->getLoc(), type,
                                   operand.get()));
}

namespace {
struct UnsignActivations
    : qkit::impl::UnsignActivationsPassBase<UnsignActivations> {
  void runOnOperation() override {
    FuncOp function = getOperation();
    if (failed(verifyModel(function)))
      return signalPassFailure();

    for (GraphOp op : function.getOps<GraphOp>()) {
      if (isa<UnpackOp>(op))
        continue;

      // Only inputs and constants can still be signed.
      for (OpOperand &operand : op->getOpOperands())
        if (Type type = getUnsignedType(operand.get());
            type && !isWeights(operand))
          convert(operand, type);
      if (Type type = getUnsignedType(op->getResult(0)))
        op->getResult(0).setType(type);
    }
    for (auto [operand, type] :
         llvm::zip_equal(function.front().getTerminator()->getOpOperands(),
                         function.getResultTypes()))
      if (operand.get().getType() != type)
        convert(operand, type);
  }
};
} // namespace
