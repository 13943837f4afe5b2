//===- Frame.h - The arguments of a kernel --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_FRAME_H
#define QKIT_CONVERSION_KERNELS_FRAME_H

#include "CodeBuilder.h"

namespace qkit::codegen {

/// One launch of a kernel, as the entry or the kernel sees it. Each field is a
/// pointer or an `i64`, and is null if the kernel has no use for it.
struct Frame {
  /// Returns the fields that are set.
  Values getWords() const;
  /// Returns this frame in the function of `b`, where its words are `words`.
  /// `b` can then compute the kernel's sizes.
  Frame rebind(CodeBuilder &b, ValueRange words) const;

  /// The number of samples in the chunk.
  Index batch;
  /// The kernel's small constants, and the packed weights of a layer.
  Value parameters, weights;
  /// The result, the operands and the side results.
  Values tensors;
  /// What the first of two phases leaves for the second.
  Value scratch;
  /// Where to report a fault, and the chunk's place in the batch.
  Value faults, firstSample;
  /// For a reduce of a list: those of the chunk's bags.
  Value boundaries;
  /// The other symbols in the kernel's sizes, and their values.
  SmallVector<std::pair<unsigned, Value>, 2> symbols;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_FRAME_H
