//===- Interruption.cpp - Stopping long work early ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Support/Interruption.h"

using namespace qkit;

static thread_local llvm::function_ref<bool()> innermost;

InterruptScope::InterruptScope(llvm::function_ref<bool()> poll)
    : outer(std::exchange(innermost, poll)) {}

InterruptScope::~InterruptScope() { innermost = outer; }

bool qkit::isInterrupted() { return innermost && innermost(); }

llvm::Error qkit::checkInterruption() {
  return isInterrupted() ? makeError("interrupted") : llvm::Error::success();
}
