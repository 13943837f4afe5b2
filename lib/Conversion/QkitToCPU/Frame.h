//===- Frame.h - What the entry hands to a kernel -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOCPU_FRAME_H
#define QKIT_CONVERSION_QKITTOCPU_FRAME_H

#include "CodeBuilder.h"

#include "qkit/Dialect/IR/QkitOps.h"

namespace qkit::cpu {

/// One launch of a kernel, as the entry and the kernel both see it.
///
/// Its arguments are an array of words: pointers to the kernel's parameters,
/// its result, its operands and its side results, and then any extras that it
/// needs.
class Frame {
public:
  enum class Extra {
    /// For reporting a fault: the `RunContext`, and the chunk's place in the
    /// batch.
    Context,
    FirstSample,
    /// For a reduce: the table's rows. With a list, also the number of indices,
    /// and a pointer to the boundaries of the chunk's bags.
    Rows,
    Indices,
    Boundaries,
    /// For a kernel of two phases: its scratch memory, and which phase to run.
    Scratch,
    Phase,
    End
  };
  static constexpr int64_t kParameters = 0, kResult = 1, kFirstOperand = 2;

  Frame(KernelOp kernel, Value arguments, Index batch)
      : batch(batch), arguments(arguments),
        firstExtra(kFirstOperand + kernel.getNumOperands() +
                   std::ssize(kernel.getSideResults())) {}

  int64_t getSlot(Extra extra) const {
    return firstExtra + static_cast<int64_t>(extra);
  }
  Value loadPointer(int64_t slot) const {
    return batch.builder->load(locate(slot), batch.builder->getPointerType());
  }
  Value loadPointer(Extra extra) const { return loadPointer(getSlot(extra)); }
  Index loadIndex(Extra extra) const {
    CodeBuilder &b = *batch.builder;
    return b.index(b.load(locate(getSlot(extra)), b.getI64Type()));
  }
  void store(int64_t slot, Value word) const {
    batch.builder->store(locate(slot), word);
  }
  void store(Extra extra, Value word) const { store(getSlot(extra), word); }

  /// The number of samples in the chunk.
  Index batch;

private:
  Value locate(int64_t slot) const {
    return batch.builder->offset(arguments, slot * kPointerBytes);
  }

  Value arguments;
  int64_t firstExtra;
};

} // namespace qkit::cpu

#endif // QKIT_CONVERSION_QKITTOCPU_FRAME_H
