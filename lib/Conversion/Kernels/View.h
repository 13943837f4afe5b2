//===- View.h - Tensors in a kernel's memory ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_VIEW_H
#define QKIT_CONVERSION_KERNELS_VIEW_H

#include "CodeBuilder.h"

namespace qkit::codegen {

/// Some consecutive elements of a tensor along one axis: those in one vector.
struct Lanes {
  Indices start;
  int64_t count;
  size_t axis;
  /// As in a `Span`. A load gives anything in the other lanes.
  Value valid = nullptr;

  static Lanes alongLastAxis(ArrayRef<Index> start, int64_t count) {
    return {Indices(start), count, start.size() - 1};
  }
  /// `outer` has the coordinates on all axes but the last.
  static Lanes after(ArrayRef<Index> outer, const Span &span) {
    Lanes lanes = {Indices(outer), span.count, outer.size(), span.valid};
    lanes.start.push_back(span.start);
    return lanes;
  }

  /// Returns the distance from the first lane to another. A lane that does not
  /// exist repeats the last that does.
  Index getDistance(int64_t lane) const;
  /// Returns a vector of what `load` gives for each lane by itself.
  Value gather(function_ref<Value(const Lanes &)> load) const;
};

/// A strided tensor. Halos, broadcasts and transposes are all just strides.
struct View {
  Value pointer;
  ElementKind kind;
  /// In bytes.
  Sizes strides;
  /// Bits are loaded and stored as `i1`. Packed ones are eight to a byte along
  /// the last axis, and their lanes must start on a byte.
  enum class Bits { None, InBytes, Packed } bits = Bits::None;

  /// Axes past the last coordinate are at 0.
  Value locate(CodeBuilder &b, ArrayRef<Index> coordinates) const;
  /// Returns the bytes from `pointer` to there.
  Index getOffset(CodeBuilder &b, ArrayRef<Index> coordinates) const;
  Value load(CodeBuilder &b, const Lanes &lanes) const;
  void store(CodeBuilder &b, const Lanes &lanes, Value vector) const;

  /// Returns a view of no memory, whose offsets are the coordinate along
  /// `axis`. Unlike the number of that axis, it survives the merging of axes.
  static View ofCoordinate(size_t axis, size_t rank);

  /// Returns this view of a tensor of shape `from`, broadcast to `rank` axes.
  View broadcast(ArrayRef<int64_t> from, size_t rank) const;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_VIEW_H
