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
  if (input.use_empty())
    return getExtent(input);
  auto extents = llvm::map_to_vector(input.getUses(), getExtentOfUse);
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

Shape qkit::withBatch(ArrayRef<int64_t> shape, int64_t batch) {
  Shape known(shape);
  llvm::replace(known, kDynamic, batch);
  return known;
}

Signature::Signature(FuncOp function) : separable(hasBatch(function)) {
  for (Value input : function.getArguments()) {
    slots.emplace_back(getShape(input), getExtent(input));
    separable &= getExtent(input) == Extent::Batch;
  }
}

int64_t Signature::getBatch(ArrayRef<Tensor> inputs) const {
  for (auto [slot, input] : llvm::zip_equal(slots, inputs))
    if (auto &[shape, extent] = slot; isBatch(shape) && extent != Extent::Own)
      return input.getShape().front() - (extent == Extent::BatchAndOne);
  return 1;
}

bool Signature::accepts(ArrayRef<Tensor> inputs) const {
  int64_t batch = getBatch(inputs);
  return llvm::equal(slots, inputs, [&](const auto &slot, const Tensor &input) {
    auto &[shape, extent] = slot;
    ArrayRef<int64_t> given = input.getShape();
    if (!isBatch(shape))
      return given == ArrayRef(shape);
    return given.drop_front() == ArrayRef(shape).drop_front() &&
           (extent == Extent::Own ||
            given.front() == batch + (extent == Extent::BatchAndOne));
  });
}
