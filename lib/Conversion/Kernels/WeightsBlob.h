//===- WeightsBlob.h - The constants of a compiled model ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_WEIGHTSBLOB_H
#define QKIT_CONVERSION_KERNELS_WEIGHTSBLOB_H

#include "qkit/Dialect/IR/QkitOps.h"

#include <deque>

namespace qkit::codegen {

/// A part of the blob that code finds through an address of its own. So where
/// two programs have the same bytes in one, they can share it.
class Segment {
public:
  explicit Segment(int64_t number) : number(number) {}

  /// Appends `size` aligned zeros, and returns their offset.
  int64_t reserve(int64_t size, int64_t alignment);
  /// They move when the segment grows.
  MutableArrayRef<char> getBytes() { return bytes; }
  void clear() { bytes = std::vector<char>(); }

  /// Its place in the entry's table of addresses.
  const int64_t number;

private:
  std::vector<char> bytes;
};

/// A segment for each constant of a model, and then those of its kernels in the
/// order in which they are needed.
class WeightsBlob {
public:
  /// Returns the number of a resource that is no part of the blob, but has a
  /// place in the table of addresses. All of these come first.
  int64_t addShared();

  /// Returns the number of a tensor's segment. It is not copied until the end,
  /// since a table may have gigabytes. All of these come next.
  int64_t addConstant(const Tensor &tensor);
  Segment &addSegment();
  /// If an earlier segment that was passed here has the same bytes, empties
  /// this one and returns that. Layers that share their weights so pack them
  /// once.
  const Segment *findTwin(Segment &segment);

  /// Gives `module` its `qkit.weights`, in the memory that the model will run
  /// from, and its `qkit.segments`.
  LogicalResult attachTo(Operation *module);

private:
  int64_t count = 0;
  SmallVector<Tensor, 0> constants;
  std::deque<Segment> segments;
  llvm::DenseMap<uint64_t, Segment *> byHash;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_WEIGHTSBLOB_H
