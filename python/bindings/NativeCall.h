//===- NativeCall.h - Long work, without the GIL --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_PYTHON_BINDINGS_NATIVECALL_H
#define QKIT_PYTHON_BINDINGS_NATIVECALL_H

#include "qkit/Support/Interruption.h"

#include <nanobind/nanobind.h>

#include <exception>
#include <functional>

namespace qkit::python {

/// Releases the GIL for as long as it lives.
///
/// The work may then hold locks, qkit's and LLVM's, which a forked child could
/// never take, and use globals that the end of the process destroys. So both
/// wait until every call has returned or paused. A call pauses where it asks
/// `isInterrupted`, and around its callbacks. On the main thread, a pause also
/// runs Python's signal handlers.
class NativeCall {
public:
  /// Has `fork` and the interpreter's exit do that waiting.
  static void registerHandlers();

  NativeCall();
  NativeCall(const NativeCall &) = delete;
  NativeCall &operator=(const NativeCall &) = delete;
  ~NativeCall();

  /// Throws what a signal handler has raised in this thread's call, if it has.
  static void rethrowInterruption();

  /// Returns what a call may use for a Python function, which must outlive it.
  template <typename Result, typename... Arguments>
  static std::function<Result(Arguments...)>
  pausingFor(const std::function<Result(Arguments...)> &callback) {
    if (!callback)
      return nullptr;
    return [&callback](Arguments... arguments) {
      Pause pause;
      return callback(arguments...);
    };
  }

private:
  /// Only a thread that has paused may wait for the GIL, which one that forks
  /// is holding.
  class Pause {
  public:
    Pause();
    Pause(const Pause &) = delete;
    Pause &operator=(const Pause &) = delete;
    ~Pause();

  private:
    NativeCall *call;
    InterruptScope scope;
  };

  static bool poll();

  PyThreadState *state;
  InterruptScope scope;
  int64_t lastPause;
  std::exception_ptr interruption;
};

} // namespace qkit::python

#endif // QKIT_PYTHON_BINDINGS_NATIVECALL_H
