//===- Epilogue.h - From registers to the result --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_EPILOGUE_H
#define QKIT_CONVERSION_KERNELS_EPILOGUE_H

#include "KernelContext.h"

namespace qkit::codegen {

/// The end of every kernel: it takes a vector of the anchor's results through
/// the pointwise ops of the chain, and stores it. Construction loads the
/// parameters, so it belongs outside all loops.
class Epilogue {
public:
  explicit Epilogue(KernelContext &context);

  /// For some arguments of the kernel, what they have in some lanes.
  using Vectors = llvm::SmallDenseMap<Value, Value>;
  /// Loads all operands, for a kernel that would hide the wait.
  Vectors load(const Lanes &lanes) const;

  /// `value` is null if the anchor is itself pointwise. Operands are loaded
  /// unless they are in `vectors`.
  void emit(const Lanes &lanes, Value value,
            const Vectors &vectors = Vectors()) const {
    views.front().store(b, lanes, compute(lanes, value, vectors));
  }
  /// Returns what that would store.
  Value compute(const Lanes &lanes, Value value,
                Vectors vectors = Vectors()) const;

  /// Returns the result's view and then the operands', all with the result's
  /// axes. An emitter may change their axes, as long as it changes them alike.
  MutableArrayRef<View> getViews() { return views; }

private:
  using Function = std::function<Value(ValueRange operands)>;

  struct Stage {
    Operation *op;
    Function compute;
  };

  CodeBuilder &b;
  SmallVector<Stage> stages;
  /// The result of an anchor that is not pointwise.
  Value anchor;
  /// What the views after the first show.
  Values arguments;
  SmallVector<View, 4> views;
  bool leavesModel;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_EPILOGUE_H
