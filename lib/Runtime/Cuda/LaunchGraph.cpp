//===- LaunchGraph.cpp - A model's launches as one CUDA graph -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Runtime/Cuda/LaunchGraph.h"

#include <algorithm>

using namespace qkit::cuda;

namespace {
/// A launch as the driver takes it. It points into the `Launch`.
struct Node {
  Node(Calls &call, Module module, Launch &launch)
      : arguments(launch.arguments.size()) {
    std::ranges::transform(launch.arguments, arguments.begin(),
                           [](uint64_t &word) { return &word; });
    if ((launch.flags & kHasPixelMap) != 0) {
      call.encode(launch.pixelMap, tensorMap);
      arguments.push_back(&tensorMap);
    }
    auto [function, mostBlocks] =
        call.loadKernel(module, launch.kernel, launch.threads,
                        launch.sharedBytes, launch.flags);
    params = {function,
              std::min(launch.blocks, mostBlocks),
              1,
              1,
              launch.threads,
              1,
              1,
              launch.sharedBytes,
              arguments.data()};
  }

  void launch(Calls &call, Stream stream) const {
    call(&Driver::launchKernel, params.function, params.gridX, 1, 1,
         params.blockX, 1, 1, params.sharedBytes, stream, params.arguments,
         nullptr);
  }

  TensorMap tensorMap;
  std::vector<void *> arguments;
  KernelNodeParams params;
};
} // namespace

void LaunchGraph::build(Calls &call, Module module, std::span<Launch> next) {
  executable = nullptr;
  Graph empty = nullptr;
  if (!call(&Driver::createGraph, &empty, 0))
    return;
  graph = call.own(empty, &Driver::destroyGraph);

  nodes.assign(next.size(), nullptr);
  for (size_t i = 0; i < next.size(); ++i) {
    Node node(call, module, next[i]);
    bool overlaps = i > 0 && (next[i].flags & kDependent) != 0;
    bool follows = i > 0 && !overlaps;
    call(&Driver::addKernelNode, &nodes[i], graph.get(),
         follows ? &nodes[i - 1] : nullptr, follows ? 1 : 0, &node.params);
    EdgeData early = {.fromPort = kProgrammaticPort, .type = kProgrammaticEdge};
    if (overlaps)
      call(&Driver::addEdges, graph.get(), &nodes[i - 1], &nodes[i], &early, 1);
  }
  GraphExec ready = nullptr;
  if (call(&Driver::instantiateGraph, &ready, graph.get(), 0))
    executable = call.own(ready, &Driver::destroyExecutable);
}

void LaunchGraph::launch(Calls &call, Module module, std::vector<Launch> next,
                         Stream stream) {
  if (next.empty())
    return;
  if (std::ranges::equal(next, launches, {}, &Launch::kernel,
                         &Launch::kernel)) {
    for (size_t i = 0; i < next.size(); ++i) {
      if (next[i] == launches[i])
        continue;
      Node node(call, module, next[i]);
      call(&Driver::updateKernelNode, executable.get(), nodes[i], &node.params);
    }
  } else {
    build(call, module, next);
  }
  launches = std::move(next);
  if (!call(&Driver::launchGraph, executable.get(), stream))
    launches.clear();
}

void qkit::cuda::launchEach(Calls &call, Module module,
                            std::span<Launch> launches, Stream stream) {
  for (Launch &launch : launches)
    Node(call, module, launch).launch(call, stream);
}

void qkit::cuda::timeLaunches(Calls &call, Module module,
                              std::span<Launch> launches, Stream stream,
                              double *stepSeconds) {
  Owned<Event> start = call.createEvent(0), end = call.createEvent(0);
  for (Launch &launch : launches) {
    Node node(call, module, launch);
    call(&Driver::recordEvent, start.get(), stream);
    node.launch(call, stream);
    call(&Driver::recordEvent, end.get(), stream);
    call(&Driver::waitForEvent, end.get());
    float milliseconds = 0;
    call(&Driver::getElapsedTime, &milliseconds, start.get(), end.get());
    stepSeconds[launch.step] += milliseconds / 1e3;
  }
}
