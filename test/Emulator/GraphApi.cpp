//===- GraphApi.cpp - Graphs of kernel launches ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Driver.h"

#include <algorithm>

using namespace emulator;

static size_t findNode(const Graph &graph, CUgraphNode handle) {
  auto found = std::ranges::find(graph, handle, &GraphNode::handle);
  checkArgument(found != graph.end(), "the node is not in this graph");
  return found - graph.begin();
}

static void setParameters(Driver &driver, GraphNode &node,
                          const CUDA_KERNEL_NODE_PARAMS *given) {
  const Context &context = *driver.getContext();
  checkArgument(given, "the node's parameters are null");
  checkArgument(!given->extra, "extra options are not emulated");
  node.launch = std::make_shared<Launch>(
      driver.functions.get(given->func, &context),
      Shape{given->gridDimX, given->gridDimY, given->gridDimZ},
      Shape{given->blockDimX, given->blockDimY, given->blockDimZ},
      given->sharedMemBytes, given->kernelParams);
  node.function = given->func;
}

/// Always runs the latest node that is ready, so that one with too few
/// dependencies overtakes the nodes added before it.
static void runGraph(const Graph &graph, DeviceMemory &memory) {
  std::vector<bool> hasRun(graph.size());
  auto isReady = [&](size_t index) {
    return !hasRun[index] &&
           std::ranges::all_of(graph[index].dependencies,
                               [&](size_t other) { return hasRun[other]; });
  };
  for (size_t count = 0; count < graph.size(); ++count) {
    size_t index = graph.size() - 1;
    while (!isReady(index))
      --index;
    graph[index].launch->run(memory);
    hasRun[index] = true;
  }
}

CUresult cuGraphCreate(CUgraph *result, unsigned flags) {
  return serve({"cuGraphCreate"}, [&](Driver &driver) {
    checkArgument(result && flags == 0,
                  "the flags must be 0, and the result's pointer must not be");
    *result = driver.graphs.add({});
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return serve({"cuGraphDestroy"},
               [&](Driver &driver) { driver.graphs.remove(graph); });
}

CUresult cuGraphAddKernelNode(CUgraphNode *result, CUgraph handle,
                              const CUgraphNode *dependencies,
                              size_t dependencyCount,
                              const CUDA_KERNEL_NODE_PARAMS *parameters) {
  return serve({"cuGraphAddKernelNode"}, [&](Driver &driver) {
    Graph &graph = driver.graphs.get(handle);
    checkArgument(dependencies || dependencyCount == 0,
                  "the dependencies are null");
    GraphNode node = {std::bit_cast<CUgraphNode>(makeHandleValue())};
    for (size_t i = 0; i < dependencyCount; ++i)
      checkArgument(
          node.dependencies.insert(findNode(graph, dependencies[i])).second,
          "a dependency is given twice");
    setParameters(driver, node, parameters);
    getOutput(result) = node.handle;
    graph.push_back(std::move(node));
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *result, CUgraph handle,
                                     unsigned long long flags) {
  return serve({"cuGraphInstantiateWithFlags"}, [&](Driver &driver) {
    const ContextRef &context = driver.getContext();
    checkArgument(result, "the pointer to the result is null");
    checkArgument(flags == 0, "flags are not emulated");
    const Graph &graph = driver.graphs.get(handle);
    for (const GraphNode &node : graph)
      driver.functions.get(node.function, context.get());
    *result = driver.executableGraphs.add({handle, graph}, context);
  });
}

CUresult
cuGraphExecKernelNodeSetParams(CUgraphExec handle, CUgraphNode node,
                               const CUDA_KERNEL_NODE_PARAMS *parameters) {
  return serve({"cuGraphExecKernelNodeSetParams"}, [&](Driver &driver) {
    ExecutableGraph &executable =
        driver.executableGraphs.get(handle, driver.getContext().get());
    // The node must still exist in the original graph.
    driver.graphs.get(executable.source);
    setParameters(driver, executable.nodes[findNode(executable.nodes, node)],
                  parameters);
  });
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
  return serve({"cuGraphExecDestroy"},
               [&](Driver &driver) { driver.executableGraphs.remove(handle); });
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream) {
  return serve(
      {.name = "cuGraphLaunch", .stream = stream}, [&](Driver &driver) {
        Context &context = *driver.getContext();
        ExecutableGraph &executable =
            driver.executableGraphs.get(handle, &context);
        // The nodes are copied, so that later changes affect only later
        // launches.
        Work work = {.action = [nodes = executable.nodes,
                                &context] { runGraph(nodes, context.memory); },
                     .prerequisites = {executable.lastLaunch}};
        for (const GraphNode &node : executable.nodes) {
          work.kernels.push_back(driver.functions.get(node.function).get());
          for (Word address : node.launch->getPossibleAddresses())
            work.addresses.push_back(address);
        }
        executable.lastLaunch =
            context.submit(driver.getStream(stream), std::move(work));
      });
}
