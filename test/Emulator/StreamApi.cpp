//===- StreamApi.cpp - Streams and events ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Driver.h"

using namespace emulator;

CUresult cuStreamCreate(CUstream *result, unsigned flags) {
  return serve({"cuStreamCreate"}, [&](Driver &driver) {
    const ContextRef &context = driver.getContext();
    checkArgument(result, "the pointer to the result is null");
    checkArgument(flags <= CU_STREAM_NON_BLOCKING, "the flags are unknown");
    *result = driver.streams.add({flags == CU_STREAM_DEFAULT}, context);
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return serve({.name = "cuStreamDestroy", .stream = stream},
               [&](Driver &driver) {
                 driver.getContextForCleanup();
                 // Its work stays queued.
                 driver.streams.remove(stream);
                 driver.checkForFault();
               });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return serve({.name = "cuStreamSynchronize", .stream = stream},
               [&](Driver &driver) {
                 driver.getContext()->finish(driver.getStream(stream));
                 driver.checkForFault();
               });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return serve(
      {.name = "cuStreamWaitEvent", .stream = stream}, [&](Driver &driver) {
        Context &context = *driver.getContext();
        checkArgument(flags == 0, "the flags must be 0");
        context.submit(driver.getStream(stream),
                       {.prerequisites = {driver.events.get(event).record}});
      });
}

CUresult cuEventCreate(CUevent *result, unsigned flags) {
  return serve({"cuEventCreate"}, [&](Driver &driver) {
    const ContextRef &context = driver.getContext();
    checkArgument(result, "the pointer to the result is null");
    checkArgument(
        !(flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)),
        "the flags are unknown");
    *result = driver.events.add({!(flags & CU_EVENT_DISABLE_TIMING)}, context);
  });
}

CUresult cuEventDestroy(CUevent event) {
  return serve({"cuEventDestroy"}, [&](Driver &driver) {
    driver.getContextForCleanup();
    driver.events.remove(event);
    driver.checkForFault();
  });
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
  return serve({.name = "cuEventRecord", .stream = stream},
               [&](Driver &driver) {
                 Context &context = *driver.getContext();
                 Event &event = driver.events.get(handle, &context);
                 event.record = context.submit(driver.getStream(stream), {});
               });
}

CUresult cuEventSynchronize(CUevent event) {
  return serve({"cuEventSynchronize"}, [&](Driver &driver) {
    driver.checkForFault();
    Context::finish(driver.events.get(event).record);
    driver.checkForFault();
  });
}

static auto getTime(const Event &event) {
  if (!event.hasTiming || !event.record)
    fail(CUDA_ERROR_INVALID_HANDLE,
         "an event has no timing or was never recorded");
  if (!event.record->finishTime)
    fail(CUDA_ERROR_NOT_READY, "nothing has waited for an event");
  return *event.record->finishTime;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  return serve({"cuEventElapsedTime"}, [&](Driver &driver) {
    driver.checkForFault();
    std::chrono::duration<float, std::milli> elapsed =
        getTime(driver.events.get(end)) - getTime(driver.events.get(start));
    getOutput(milliseconds) = elapsed.count();
  });
}
