//===- Turn.h - One thread at a time, without a lock ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_TURN_H
#define QKIT_ENGINE_TURN_H

#include "qkit/Support/Interruption.h"

#include <atomic>
#include <sys/syscall.h>
#include <thread>
#include <unistd.h>

namespace qkit {

/// Waits until `holder` names no other thread of this process, and puts this
/// one there. Storing 0 ends the turn.
///
/// Unlike a mutex, a turn may be held while asking `isInterrupted`: neither a
/// forked child nor a signal handler on the holder's thread waits for it.
inline llvm::Error takeTurn(std::atomic<uint64_t> &holder) {
  uint64_t process = getpid(), self = process << 32 | syscall(SYS_gettid);
  for (;;) {
    if (llvm::Error error = checkInterruption())
      return error;
    uint64_t other = holder;
    if ((other == self || other >> 32 != process) &&
        holder.compare_exchange_strong(other, self))
      return llvm::Error::success();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

} // namespace qkit

#endif // QKIT_ENGINE_TURN_H
