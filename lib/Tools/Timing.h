//===- Timing.h - Benchmarks and profiles ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TOOLS_TIMING_H
#define QKIT_TOOLS_TIMING_H

#include "qkit/Engine/Session.h"

namespace qkit {

/// Runs the model for about a second, and prints its times and its memory.
llvm::Error printBenchmark(Session &session, ArrayRef<Tensor> inputs);

/// Runs the model for about a second, and prints each kernel's best time.
llvm::Error printProfile(Session &session, ArrayRef<Tensor> inputs);

/// Returns the seconds that `work` takes.
double measureSeconds(function_ref<void()> work);

} // namespace qkit

#endif // QKIT_TOOLS_TIMING_H
