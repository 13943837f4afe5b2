//===- EmitEntry.h - The function that runs a model -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOCPU_EMITENTRY_H
#define QKIT_CONVERSION_QKITTOCPU_EMITENTRY_H

#include "KernelContext.h"

namespace qkit::cpu {

/// A kernel's function, and what the entry needs to launch it.
struct Launch {
  KernelOp kernel;
  FuncOp function;
  int64_t parametersOffset;
  SmallVector<TaskCounter, 1> phases;
};

/// Emits `qkit_main` in front of `model`. It takes one chunk of samples after
/// another through `launches`, and adds the model's constants to `blob`.
void emitEntry(FuncOp model, ArrayRef<Launch> launches, WeightsBlob &blob);

} // namespace qkit::cpu

#endif // QKIT_CONVERSION_QKITTOCPU_EMITENTRY_H
