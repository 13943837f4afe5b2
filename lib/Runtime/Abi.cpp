//===- Abi.cpp - What compiled models call --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Runtime/Abi.h"

#include "qkit/Runtime/ThreadPool.h"

#include <chrono>

using namespace qkit;

void qkit::qkitLaunch(RunContext *context, int64_t step, KernelFunction kernel,
                      void *const *arguments, int64_t taskCount) {
  using Clock = std::chrono::steady_clock;
  Clock::time_point start;
  if (context->stepSeconds)
    start = Clock::now();

  context->step = step;
  context->pool->run(
      {kernel, arguments, context->threadMemory, context->threadBytes},
      taskCount);
  if (context->stepSeconds)
    context->stepSeconds[step] +=
        std::chrono::duration<double>(Clock::now() - start).count();
}

void qkit::qkitReport(RunContext *context, Fault::Kind kind, int64_t position,
                      int64_t value, int64_t limit) {
  std::scoped_lock lock(context->faultMutex);
  if (context->fault.kind != Fault::Kind::None &&
      std::pair(context->faultStep, context->fault.position) <=
          std::pair(context->step, position))
    return;
  context->fault = {kind, position, value, limit};
  context->faultStep = context->step;
}
