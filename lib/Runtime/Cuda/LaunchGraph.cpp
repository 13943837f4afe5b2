//===- LaunchGraph.cpp - A model's launches as one CUDA graph -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Runtime/Cuda/LaunchGraph.h"

#include <algorithm>
#include <bit>

using namespace qkit::cuda;

static void encode(Calls &call, const PixelMap &map, TensorMap &encoded) {
  auto narrow = [](uint64_t word) { return static_cast<uint32_t>(word); };
  auto *address = std::bit_cast<void *>(map.address);
  int swizzle = map.rowBytes == 128 ? kSwizzle128 : kSwizzle64;
  std::array<uint32_t, 4> steps = {1, narrow(map.steps[0]),
                                   narrow(map.steps[1]), 1};
  std::array box = {narrow(map.rowBytes), narrow(map.rows)};
  // A window may start anywhere that leaves room for its last tap.
  std::array first = {0, 0};
  std::array last = {-static_cast<int>(map.reach[0]),
                     -static_cast<int>(map.reach[1])};
  if (map.rank == 2)
    call(&Driver::mapMatrix, &encoded, kMapOfBytes, 2, address,
         map.sizes.data(), map.strides.data(), box.data(), steps.data(),
         kNoInterleave, swizzle, kPromote128, kZeroFill);
  else
    call(&Driver::mapImages, &encoded, kMapOfBytes, 4, address,
         map.sizes.data(), map.strides.data(), first.data(), last.data(),
         box[0], box[1], steps.data(), kNoInterleave, swizzle, kPromote128,
         kZeroFill);
}

namespace {
/// A launch as the driver takes it. It points into the `Launch`.
struct Node {
  Node(Calls &call, Module module, Launch &launch)
      : arguments(launch.arguments.size()) {
    std::ranges::transform(launch.arguments, arguments.begin(),
                           [](uint64_t &word) { return &word; });
    if ((launch.flags & kHasPixelMap) != 0) {
      encode(call, launch.pixelMap, tensorMap);
      arguments.push_back(&tensorMap);
    }
    params = {nullptr, launch.blocks,      1,
              1,       launch.threads,     1,
              1,       launch.sharedBytes, arguments.data()};
    call(&Driver::getFunction, &params.function, module, launch.kernel);
    constexpr unsigned kDefaultSharedBytes = 48 << 10;
    if (launch.sharedBytes > kDefaultSharedBytes)
      call(&Driver::setFunctionAttribute, params.function,
           kMostDynamicSharedBytes, static_cast<int>(launch.sharedBytes));
    if (int resident = 0;
        (launch.flags & kPersistent) != 0 &&
        call(&Driver::countResidentBlocks, &resident, params.function,
             static_cast<int>(launch.threads), launch.sharedBytes))
      params.gridX = std::min<unsigned>(
          launch.blocks, resident * call.getDevice()->multiprocessors);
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

void qkit::cuda::timeLaunches(Calls &call, Module module,
                              std::span<Launch> launches, Stream stream,
                              double *stepSeconds) {
  Owned<Event> start = call.createEvent(0), end = call.createEvent(0);
  for (Launch &launch : launches) {
    Node node(call, module, launch);
    call(&Driver::recordEvent, start.get(), stream);
    call(&Driver::launchKernel, node.params.function, node.params.gridX, 1, 1,
         launch.threads, 1, 1, launch.sharedBytes, stream,
         node.params.arguments, nullptr);
    call(&Driver::recordEvent, end.get(), stream);
    call(&Driver::waitForEvent, end.get());
    float milliseconds = 0;
    call(&Driver::getElapsedTime, &milliseconds, start.get(), end.get());
    stepSeconds[launch.step] += milliseconds / 1e3;
  }
}
