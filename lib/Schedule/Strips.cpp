//===- Strips.cpp - Pixels in the rows of matrix registers ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Schedule/Strips.h"

#include "qkit/Schedule/Algorithm.h"

#include "llvm/Support/MathExtras.h"

using namespace qkit;

Strips::Strips(ArrayRef<int64_t> extents, ArrayRef<int64_t> strides,
               int64_t mostRows)
    : count(INT64_MAX) {
  Shape inner;
  int64_t positions = 1;
  for (size_t axis = extents.size(); axis-- > 0;) {
    auto [pitch, rest] = std::div(strides[axis], strides.back());
    if (rest != 0 || pitch < positions)
      break;
    inner.insert(inner.begin(), pitch);
    positions += (extents[axis] - 1) * pitch;
    int64_t strips = countElements(extents.take_front(axis)) *
                     llvm::divideCeilSigned(positions, mostRows);
    if (strips < count) {
      pitches = inner;
      length = positions;
      count = strips;
    }
  }
  rows = splitEvenly(length, mostRows);
}
