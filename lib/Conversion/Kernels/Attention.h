//===- Attention.h - What the phases of attention share -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_ATTENTION_H
#define QKIT_CONVERSION_KERNELS_ATTENTION_H

#include "Epilogue.h"

namespace qkit::codegen {

/// Each head of each token is rounded to codes with a step of its own. The
/// first phase does that for the keys and values, as `AttentionLayout`
/// describes, and the second for each tile of queries.
class AttentionPhase {
protected:
  using Role = AttentionOp::Role;
  using Combine = function_ref<Value(Value, Value)>;
  static constexpr int64_t kBlock = AttentionLayout::kBlock;

  AttentionPhase(KernelContext &context, AttentionOp op);

  /// Returns one head of a token, with zeros up to a multiple of `lanes`.
  Value loadHead(Role role, Index sample, Index token, Index head,
                 int64_t lanes);

  /// Both have a lane for each head. A factor takes it to its codes.
  struct Scales {
    Value steps, factors;
  };
  Scales findScales(ValueRange heads);

  /// Returns `i32` whose low bits are the codes plus `offset`.
  Value round(Value head, Value factor, int offset = 0);

  /// Combines the parts of a vector, until it has that many lanes.
  Value narrow(Value vector, int64_t lanes, Combine combine);

  /// Returns a vector with a lane for each of `vectors`, in which the upper
  /// half of that has been combined into the lower, until one lane was left.
  /// They share their shuffles, so each takes about three instructions.
  Value foldEach(Values vectors, Combine combine);

  template <typename Op>
  auto bind() {
    return [this](Value lhs, Value rhs) { return b.emit<Op>(lhs, rhs); };
  }

  /// Returns how many keys take part for a query.
  Index countKeys(Index sample, Index head, Index query);

  /// Returns where a key's words would be, were they all together.
  Value locate(AttentionLayout::Part part, Index sample, Index head,
               Index key) {
    return parts[part].locate(b, {sample, head, key});
  }

  KernelContext &context;
  CodeBuilder &b;
  AttentionOp op;
  AttentionLayout layout;
  /// The words of a key, and the padded channels of a value.
  int64_t keyWords, valueWidth;
  /// What is added to the keys' codes, if the target wants them unsigned.
  int keyOffset;
  /// With the axes of the scores.
  std::optional<View> lengths;

private:
  SmallVector<View, AttentionLayout::End> parts;
};

/// Emits the second phase.
TaskCounter emitQueries(KernelContext &context, AttentionOp op);

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_ATTENTION_H
