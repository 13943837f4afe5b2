//===- Extents.cpp - The run-time sizes of a model's inputs ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/Extents.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/ModelFunction.h"

using namespace mlir;
using namespace qkit;

static Extent getExtentOfUse(OpOperand &use) {
  auto bags = dyn_cast<BagOp>(use.getOwner());
  if (bags && &use == &bags.getTableMutable())
    return Extent::Own;
  auto sparse = dyn_cast<SparseLengthsReduceOp>(use.getOwner());
  if (!sparse)
    return Extent::Batch;
  if (&use != &sparse.getSegmentsMutable())
    return Extent::Own;
  return sparse.getSplit() == Split::Boundaries ? Extent::BatchAndOne
                                                : Extent::Batch;
}

Extent qkit::inferExtent(BlockArgument input) {
  SmallVector<Extent> extents;
  for (OpOperand &use : input.getUses())
    if (!isa<DimOp>(use.getOwner()))
      extents.push_back(getExtentOfUse(use));
  if (extents.empty())
    return getExtent(input);
  return llvm::all_equal(extents) ? extents.front() : Extent::Batch;
}

Extent qkit::getExtent(Value tensor) {
  auto extent = isa<BlockArgument>(tensor)
                    ? getAnnotation<ExtentAttr>(tensor, kExtentAttr)
                    : nullptr;
  return extent ? extent.getValue() : Extent::Batch;
}

void qkit::setExtent(BlockArgument input, Extent extent) {
  setAnnotation(input, kExtentAttr,
                extent == Extent::Batch
                    ? nullptr
                    : ExtentAttr::get(input.getContext(), extent));
}
