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

  /// `value` is null if the anchor is itself pointwise.
  void emit(const Lanes &lanes, Value value) const {
    views.front().store(b, lanes, compute(lanes, value));
  }
  /// Returns what that would store.
  Value compute(const Lanes &lanes, Value value) const;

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
