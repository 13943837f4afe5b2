//===- Bindings.h - What the parts of the module share --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_PYTHON_BINDINGS_BINDINGS_H
#define QKIT_PYTHON_BINDINGS_BINDINGS_H

#include "qkit/Numerics/Tensor.h"
#include "qkit/Support/Text.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>

namespace qkit::python {

namespace nb = nanobind;

/// Becomes `qkit.Error`.
struct UserError : std::runtime_error {
  explicit UserError(llvm::Error error)
      : runtime_error(makePrintable(llvm::toString(std::move(error)))) {}
};

inline void check(llvm::Error error) {
  if (error)
    throw UserError(std::move(error));
}

template <typename T>
T unwrap(Expected<T> result) {
  if (!result)
    throw UserError(result.takeError());
  return std::move(*result);
}

using WithoutGIL = nb::call_guard<nb::gil_scoped_release>;
using InputArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
/// None stands for a symbolic dimension.
using Dimensions = std::vector<std::optional<int64_t>>;

inline std::string toString(const nb::bytes &bytes) {
  return {bytes.c_str(), bytes.size()};
}

ElementKind toKind(const std::string &dtype);
Shape toShape(const Dimensions &dimensions);
Dimensions toDimensions(ArrayRef<int64_t> shape);

/// Neither direction copies. The tensor is valid as long as the array.
Tensor toTensor(const InputArray &array);
nb::ndarray<nb::numpy> toArray(const Tensor &tensor);

void bindBuilder(nb::module_ &module);

} // namespace qkit::python

#endif // QKIT_PYTHON_BINDINGS_BINDINGS_H
