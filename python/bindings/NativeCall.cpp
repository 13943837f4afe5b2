//===- NativeCall.cpp - Long work, without the GIL ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "NativeCall.h"

#include <atomic>
#include <mutex>
#include <pthread.h>
#include <sys/syscall.h>
#include <thread>
#include <unistd.h>

using namespace qkit::python;
namespace nb = nanobind;

/// This thread's call, unless it has paused.
static thread_local NativeCall *current = nullptr;
static std::atomic<int> workingCalls = 0;
/// Whoever holds it keeps calls from starting and from resuming.
static std::mutex gate;
static std::atomic<bool> hasPythonEnded = false;

[[noreturn]] static void sleepForever() {
  for (;;)
    pause();
}

static void enter(NativeCall *call) {
  std::unique_lock lock(gate);
  if (hasPythonEnded) {
    lock.unlock();
    sleepForever();
  }
  current = call;
  ++workingCalls;
}

static NativeCall *leave() {
  --workingCalls;
  return std::exchange(current, nullptr);
}

static void closeGate() {
  gate.lock();
  // A library that a call uses, such as the CUDA driver, may itself fork.
  while (workingCalls > (current ? 1 : 0))
    std::this_thread::sleep_for(std::chrono::microseconds(200));
}

static void openGate() { gate.unlock(); }

void NativeCall::registerHandlers() {
  pthread_atfork(closeGate, openGate, openGate);
  Py_AtExit([] {
    hasPythonEnded = true;
    closeGate();
    openGate();
  });
}

/// Every kernel's launch reads this clock, which is several times cheaper than
/// the fine one.
static int64_t readMilliseconds() {
  timespec time = {};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

NativeCall::NativeCall()
    : state(PyEval_SaveThread()), scope(poll), lastPause(readMilliseconds()) {
  enter(this);
}

NativeCall::~NativeCall() {
  leave();
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    // Before 3.14, an exiting Python unwinds its daemon threads from here,
    // which would abort the process.
    sleepForever();
  }
}

NativeCall::Pause::Pause() : call(leave()) {}

NativeCall::Pause::~Pause() { enter(call); }

bool NativeCall::poll() {
  // Waiting for the GIL may take 5 ms each time.
  constexpr int64_t kMillisecondsBetweenPauses = 100;
  NativeCall &call = *current;
  if (call.interruption)
    return true;
  if (readMilliseconds() - call.lastPause < kMillisecondsBetweenPauses)
    return false;

  Pause pause;
  if (syscall(SYS_gettid) == getpid()) {
    nb::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() != 0)
      call.interruption = std::make_exception_ptr(nb::python_error());
  }
  call.lastPause = readMilliseconds();
  return call.interruption != nullptr;
}

void NativeCall::rethrowInterruption() {
  if (current && current->interruption)
    std::rethrow_exception(current->interruption);
}
