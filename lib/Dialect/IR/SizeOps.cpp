//===- SizeOps.cpp - Sizes as values --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/SizeAnalysis.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace qkit;

LogicalResult DimOp::verify() {
  // dim (C1)
  if (getAxis() >= getShape(getInput()).size())
    return emitOpError("expects an axis of ")
           << formatShape(getShape(getInput())) << ", but got "
           << getAxisAttr().getInt();
  return success();
}

/// Reads the size as early as it can, so that it keeps no other op alive.
OpFoldResult DimOp::fold(FoldAdaptor) {
  Operation *op = getInput().getDefiningOp();
  if (auto transpose = dyn_cast_if_present<TransposeOp>(op))
    setAxis(transpose.getPermutation()[getAxis()]);
  else if (!op || !op->hasTrait<Pointwise>() || op->getNumOperands() != 1)
    return {};
  getInputMutable().assign(op->getOperand(0));
  return getResult();
}

void SizeOp::build(OpBuilder &builder, OperationState &state,
                   SizeOperation operation, ArrayRef<OpFoldResult> values) {
  auto [numbers, operands] = decomposeMixedValues(values);
  build(builder, state, builder.getIndexType(),
        static_cast<SizeKind>(operation), operands, numbers);
}

LogicalResult SizeOp::verify() {
  // size (C1)
  if (getValues().empty())
    return emitOpError("expects a value");
  return qkit::detail::verifySizes(*this);
}

LogicalResult RequireOp::verify() { return qkit::detail::verifySizes(*this); }

FailureOr<Sizes> FromSizesOp::inferSizes(SizeAnalysis &) {
  return Sizes{std::ssize(getValues())};
}

Shape IotaOp::getStaticSizes() { return {getSizeAttr().getInt()}; }

void IotaOp::setStaticSizes(ArrayRef<int64_t> sizes) { setSize(sizes[0]); }

FailureOr<Sizes> IotaOp::inferSizes(SizeAnalysis &analysis) {
  Sizes sizes = analysis.getSizeOperands(*this);
  // iota (C1)
  if (!analysis.requireAtMost(0, sizes.front()))
    return emitOpError("expects a size that is not negative, but got ")
           << sizes.front().format();
  return sizes;
}

FailureOr<Sizes> BroadcastOp::inferSizes(SizeAnalysis &analysis) {
  Sizes sizes = analysis.getSizes(getInput()),
        wanted = analysis.getSizeOperands(*this);
  // broadcast (C1)
  if (!llvm::all_of(
          wanted,
          [&](const Size &size) { return analysis.requireAtMost(0, size); }) ||
      !analysis.broadcast(sizes, wanted))
    return emitOpError("cannot broadcast ")
           << formatSizes(analysis.getSizes(getInput())) << " to "
           << formatSizes(wanted);
  return sizes;
}

bool BroadcastOp::mixesAxis(OpOperand &, int64_t) { return false; }

OpFoldResult BroadcastOp::fold(FoldAdaptor) {
  return getInput().getType() == getType() && getType().hasStaticShape()
             ? getInput()
             : Value();
}
