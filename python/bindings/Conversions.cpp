//===- Conversions.cpp - Between NumPy's types and qkit's -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"

using namespace qkit;
using namespace qkit::python;

nb::dlpack::dtype python::toDtype(ElementKind kind) {
  using Code = nb::dlpack::dtype_code;
  Code code = visitKind(kind, []<typename T>(T) {
    if (!std::is_integral_v<T>)
      return Code::Float;
    return std::is_signed_v<T> ? Code::Int : Code::UInt;
  });
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(countBits(kind)), 1};
}

ElementKind python::toKind(const std::string &dtype) {
  if (std::optional<ElementKind> kind = symbolizeKind(dtype))
    return *kind;
  throw UserError(makeError("tensors of {0} are not supported", dtype));
}

Shape python::toShape(const Dimensions &dimensions) {
  Shape shape;
  for (std::optional<int64_t> size : dimensions)
    shape.push_back(size.value_or(kDynamic));
  return shape;
}

Dimensions python::toDimensions(ArrayRef<int64_t> shape) {
  Dimensions dimensions;
  for (int64_t size : shape)
    dimensions.push_back(size == kDynamic ? std::nullopt : std::optional(size));
  return dimensions;
}

std::optional<ElementKind> python::findKind(nb::dlpack::dtype dtype) {
  for (ElementKind kind : kElementKinds)
    if (dtype == toDtype(kind))
      return kind;
  return std::nullopt;
}

Tensor python::toTensor(const InputArray &array) {
  if (std::optional<ElementKind> kind = findKind(array.dtype()))
    return Tensor::borrow(*kind, {array.shape_ptr(), array.ndim()},
                          array.data());
  throw UserError(
      makeError("an array has an element type that is not supported"));
}

std::vector<nb::ndarray<nb::numpy>> python::toArrays(ArrayRef<Tensor> tensors) {
  std::vector<nb::ndarray<nb::numpy>> arrays(tensors.size());
  llvm::transform(tensors, arrays.begin(),
                  [](const Tensor &tensor) { return toArray(tensor); });
  return arrays;
}
