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

std::optional<float> qkit::matchScalar(Value tensor) {
  std::optional<Tensor> values = matchConstant(tensor);
  if (!values || !isFloat(tensor) || values->size() != 1)
    return std::nullopt;
  return values->getAs<float>(0);
}

Value qkit::matchScaling(Value tensor, float &scale) {
  Operation *op = tensor.getDefiningOp();
  if (!isa_and_present<DivOp, MulOp>(op))
    return {};
  Value input = op->getOperand(0), other = op->getOperand(1);
  if (isa<MulOp>(op) && matchScalar(input))
    std::swap(input, other);
  float factor = matchScalar(other).value_or(0);
  float product = isa<MulOp>(op) ? scale * factor : scale / factor;
  if (!std::isnormal(product) || input.getType() != tensor.getType())
    return {};
  scale = product;
  return input;
}

bool qkit::isFilledWith(Value tensor, float value) {
  while (isa_and_present<BroadcastOp, ReshapeOp>(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  std::optional<Tensor> values = matchConstant(tensor);
  return values && isFloat(tensor) &&
         llvm::all_of(values->getValues<float>(),
                      [&](float each) { return each == value; });
}
