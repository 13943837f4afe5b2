//===- Attention.h - What the phases of integer attention share -----------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_ATTENTION_H
#define QKIT_CONVERSION_KERNELS_ATTENTION_H

#include "Floats.h"
#include "RoundedRows.h"

namespace qkit::codegen {

/// A key whose score is further below the largest takes no part.
inline constexpr float kFaintest = -20;

/// Emits the `e` of `qkit.attention`, for keys that take part.
Floats raiseRoughly(Floats d);

/// Each head of each token is rounded to codes with a step of its own. The
/// first phase packs the keys and values as `AttentionLayout` describes, and
/// the second rounds each tile of queries.
///
/// A few queries would not repay the packing of a cache, so they read it as it
/// is, and the first phase has no task.
struct AttentionPhase {
  using Role = AttentionOp::Role;
  static constexpr int64_t kBlock = AttentionLayout::kBlock;

  AttentionPhase(KernelContext &context, AttentionOp op);

  /// These give an operand as `[B, N, H, D]`, however it is stored.
  Sizes getHeadsSizes(Role role) const;
  View getHeads(Role role) const;

  /// Returns one float head of a token, with zeros up to a whole block.
  Value loadHead(Role role, Index sample, Index token, Index head) const;

  /// Returns the steps of `count` tokens of a cache, of which those from `end`
  /// on repeat the last.
  Value gatherSteps(Role role, Index sample, Index first, Index end, Index head,
                    int64_t count) const;

  /// Returns how many keys take part for a query.
  Index countKeys(Index sample, Index head, Index query) const;

  /// Returns where a key's words would be, were they all together.
  Value locate(AttentionLayout::Part part, Index sample, Index head,
               Index key) const {
    return parts[part].locate(b, {sample, head, key});
  }

  KernelContext &context;
  CodeBuilder &b;
  mutable AttentionOp op;
  AttentionLayout layout;

  /// The words of a key, and the padded channels of a value.
  int64_t keyWords, valueWidth;

  /// What is added to the keys' codes, if the target wants them unsigned.
  int keyOffset;

  /// With fewer queries than this, nothing is packed.
  int64_t fewQueries = 0;

  /// With the axes of the scores.
  std::optional<View> lengths;

private:
  SmallVector<View, AttentionLayout::End> parts;
};

/// How a tile of queries finds the keys and values of one head of each.
class KeyReader {
public:
  KeyReader(const AttentionPhase &phase, Index sample, Index keyHead,
            Index valueHead)
      : phase(phase), b(phase.b), sample(sample), keyHead(keyHead),
        valueHead(valueHead) {}
  KeyReader(const KeyReader &) = delete;
  KeyReader &operator=(const KeyReader &) = delete;
  virtual ~KeyReader() = default;

  static std::unique_ptr<KeyReader> create(const AttentionPhase &phase,
                                           bool readsCache, Index sample,
                                           Index keyHead, Index valueHead);

  /// Returns the sums of each query with a block of keys. The queries' codes
  /// are at `queries`, and the sums start from a vector for each. Unless the
  /// block `isWhole`, it may run past the last key.
  virtual Values multiplyKeys(Index first, bool isWhole, Value queries,
                              ValueRange firstSums) const = 0;

  /// Returns those of a block.
  virtual Value loadSteps(AttentionOp::Role role, Index first) const = 0;

  /// Returns vectors in whose lanes the 16-bit codes of two values take turns.
  /// Unless the pair `isWhole`, the second may lie past the last.
  virtual Values loadValues(Index first, bool isWhole, Index channel,
                            int64_t vectors) const = 0;

  /// Multiplies `vectors` by one word for each row, and adds that to the
  /// `[row][vector]` sums.
  Values addProducts(ValueRange sums, ValueRange vectors, Value words,
                     int64_t stride) const;

protected:
  const AttentionPhase &phase;
  CodeBuilder &b;
  Index sample, keyHead, valueHead;
};

/// Emits the second phase.
TaskCounter emitQueries(KernelContext &context, AttentionOp op);

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_ATTENTION_H
