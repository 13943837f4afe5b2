//===- Annotations.h - What passes note about tensors ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_ANNOTATIONS_H
#define QKIT_DIALECT_IR_ANNOTATIONS_H

#include "qkit/Dialect/IR/QkitOps.h"

namespace qkit {

// An annotation of a tensor is an attribute of the op that computes it, or of
// the function's argument. The dialect's description lists them.

mlir::Attribute getAnnotation(Value tensor, StringRef name);

template <typename Attr>
Attr getAnnotation(Value tensor, StringRef name) {
  return llvm::cast_if_present<Attr>(getAnnotation(tensor, name));
}

/// Null removes it.
void setAnnotation(Value tensor, StringRef name, mlir::Attribute value);

/// For `qkit.observed` and `qkit.range`.
std::optional<Range> getRange(Value tensor, StringRef name);
void setRange(Value tensor, StringRef name, Range range);

/// For `qkit.channels`. No ranges mean that they are not known.
std::vector<Range> getChannelRanges(Value tensor);
void setChannelRanges(Value tensor, ArrayRef<Range> ranges);

/// For `qkit.bits` and `qkit.weight_bits`.
inline constexpr int kFloatBits = 32;
int getBits(Value tensor, StringRef name);

/// Raises those bits to at least `bits`. A `reason` is noted on the layers that
/// this takes out of int8.
void raiseBits(Value tensor, StringRef name, int bits,
               const llvm::Twine &reason = "");

/// For `qkit.gains` and `qkit.offsets`. Either is empty if it changes nothing.
struct Rescaling {
  ArrayRef<float> gains, offsets;
};
Rescaling getRescaling(Value tensor);

} // namespace qkit

#endif // QKIT_DIALECT_IR_ANNOTATIONS_H
