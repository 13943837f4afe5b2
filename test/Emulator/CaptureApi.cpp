//===- CaptureApi.cpp - Capturing a stream into a graph -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Driver.h"

#include <utility>

using namespace emulator;

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  return serve({"cuThreadExchangeStreamCaptureMode"}, [&](Driver &driver) {
    std::swap(driver.getCaptureMode(), getOutput(mode));
  });
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return serve({.name = "cuStreamBeginCapture", .stream = handle},
               [&](Driver &driver) {
                 Stream &stream = driver.getStream(handle);
                 checkArgument(!stream.isBlocking &&
                                   mode == CU_STREAM_CAPTURE_MODE_GLOBAL,
                               "only PyTorch's kind of capture is emulated");
                 stream.capture = driver.graphs.add({});
                 driver.capturingStreams.insert(&stream);
               });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *result) {
  return serve(
      {.name = "cuStreamEndCapture", .stream = handle}, [&](Driver &driver) {
        Stream &stream = driver.findStream(handle);
        if (!driver.capturingStreams.erase(&stream))
          fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
        CUgraph graph = std::exchange(stream.capture, nullptr);
        if (std::exchange(stream.isCaptureRuined, false)) {
          driver.graphs.remove(graph);
          driver.objectsOfGraphs.erase(graph);
          fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
               "a call ruined the capture");
        }
        getOutput(result) = graph;
      });
}

CUresult cuStreamGetCaptureInfo(CUstream handle, CUstreamCaptureStatus *status,
                                cuuint64_t *id, CUgraph *graph,
                                const CUgraphNode **dependencies,
                                size_t *count) {
  return serve({.name = "cuStreamGetCaptureInfo", .stream = handle},
               [&](Driver &driver) {
                 checkArgument(!id && !dependencies && !count,
                               "only the status and the graph are emulated");
                 CUgraph own = driver.findStream(handle).capture;
                 getOutput(status) = own ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                         : CU_STREAM_CAPTURE_STATUS_NONE;
                 if (own && graph)
                   *graph = own;
               });
}

/// The destructor runs with the driver locked, so a call from it would hang.
CUresult cuUserObjectCreate(CUuserObject *result, void *pointer,
                            CUhostFn destroy, unsigned count, unsigned flags) {
  return serve({"cuUserObjectCreate"}, [&](Driver &driver) {
    checkArgument(count == 1 && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC,
                  "only one reference, with the required flag, is emulated");
    getOutput(result) = driver.userObjects.add({pointer, destroy});
  });
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object,
                                 unsigned count, unsigned flags) {
  return serve({"cuGraphRetainUserObject"}, [&](Driver &driver) {
    checkArgument(count == 1 && flags == CU_GRAPH_USER_OBJECT_MOVE,
                  "only a move of one reference is emulated");
    driver.graphs.get(graph);
    driver.objectsOfGraphs[graph].push_back(driver.userObjects.get(object));
    driver.userObjects.remove(object);
  });
}
