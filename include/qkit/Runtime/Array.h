//===- Array.h - An array for freestanding code ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_ARRAY_H
#define QKIT_RUNTIME_ARRAY_H

#include <stddef.h>

namespace qkit {

/// Stands in for `std::array`, which a compiled library's core cannot include.
template <typename Element, size_t Size>
struct Array {
  constexpr Element &operator[](size_t index) { return elements[index]; }
  constexpr const Element &operator[](size_t index) const {
    return elements[index];
  }
  Element *data() { return elements; }
  const Element *data() const { return elements; }
  bool operator==(const Array &) const = default;

  Element elements[Size]; // NOLINT(*-avoid-c-arrays)
};

} // namespace qkit

#endif // QKIT_RUNTIME_ARRAY_H
