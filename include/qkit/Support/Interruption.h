//===- Interruption.h - Stopping long work early --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_SUPPORT_INTERRUPTION_H
#define QKIT_SUPPORT_INTERRUPTION_H

#include "qkit/Support/LLVM.h"

namespace qkit {

/// While it lives, long work on this thread calls `poll` now and then, and
/// fails once that returns true, as it then must for good. Work in a scope
/// without a `poll` runs to its end.
class InterruptScope {
public:
  explicit InterruptScope(llvm::function_ref<bool()> poll = nullptr);
  InterruptScope(const InterruptScope &) = delete;
  InterruptScope &operator=(const InterruptScope &) = delete;
  ~InterruptScope();

private:
  llvm::function_ref<bool()> outer;
};

/// Asks the innermost scope. The caller must hold no lock, since the process
/// may fork, or run any other code on this thread, before the answer comes.
bool isInterrupted();

/// The same, as an error.
llvm::Error checkInterruption();

} // namespace qkit

#endif // QKIT_SUPPORT_INTERRUPTION_H
