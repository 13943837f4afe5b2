//===- KnownElements.cpp - Tensors whose elements need no run -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "KnownElements.h"

#include <cmath>

using namespace mlir;
using namespace qkit;

Value qkit::lookThroughWideCasts(Value tensor) {
  auto isWide = [](Value each) {
    return isFloat(each) || getElementType(each).isSignlessInteger(32) ||
           getElementType(each).isSignlessInteger(64);
  };
  for (auto cast = tensor.getDefiningOp<CastOp>(); cast && isWide(cast);
       cast = tensor.getDefiningOp<CastOp>())
    tensor = cast.getInput();
  return tensor;
}

std::optional<Sizes> qkit::matchSizes(Value tensor, SizeAnalysis &analysis) {
  tensor =
      lookThroughReshapes(lookThroughWideCasts(lookThroughReshapes(tensor)));
  if (auto op = tensor.getDefiningOp<FromSizesOp>())
    return analysis.getSizeOperands(op);
  std::optional<Tensor> values = matchConstant(tensor);
  if (!values)
    return std::nullopt;
  Sizes sizes;
  for (int64_t i = 0, e = values->size(); i < e; ++i) {
    auto value = values->getAs<double>(i);
    if (value != std::trunc(value) || std::abs(value) >= 0x1p53)
      return std::nullopt;
    sizes.emplace_back(static_cast<int64_t>(value));
  }
  return sizes;
}

std::optional<Size> qkit::matchSize(Value tensor, SizeAnalysis &analysis) {
  std::optional<Sizes> sizes =
      getShape(tensor).empty() || llvm::equal(getShape(tensor), Shape{1})
          ? matchSizes(tensor, analysis)
          : std::nullopt;
  return sizes ? std::optional(sizes->front()) : std::nullopt;
}

bool qkit::isFilledWith(Value tensor, float value) {
  while (isa_and_present<BroadcastOp, ReshapeOp>(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  std::optional<Tensor> values = matchConstant(tensor);
  return values && isFloat(tensor) &&
         llvm::all_of(values->getValues<float>(),
                      [&](float each) { return each == value; });
}
