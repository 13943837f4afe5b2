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

/// Always takes the latest node that is ready, so that one with too few
/// dependencies overtakes the nodes added before it.
static std::vector<size_t> schedule(const Graph &graph) {
  std::vector<bool> hasRun(graph.size());
  auto isReady = [&](size_t index) {
    return !hasRun[index] &&
           std::ranges::all_of(graph[index].dependencies,
                               [&](size_t other) { return hasRun[other]; });
  };
  std::vector<size_t> order;
  while (order.size() < graph.size()) {
    size_t index = graph.size() - 1;
    for (; !isReady(index); --index)
      checkArgument(index > 0, "the graph has a cycle");
    order.push_back(index);
    hasRun[index] = true;
  }
  return order;
}

static bool hasProgrammaticEdge(const Graph &graph) {
  return std::ranges::any_of(graph, &GraphNode::startsEarly);
}

static void checkEdges(const Graph &graph) {
  std::vector<size_t> order = schedule(graph);
  if (hasProgrammaticEdge(graph))
    for (size_t i = 1; i < order.size(); ++i)
      checkArgument(graph[order[i]].dependencies == std::set{order[i - 1]},
                    "programmatic edges are emulated only in a single chain");
}

static void runGraph(const Graph &graph, DeviceMemory &memory) {
  WrittenBytes written;
  WrittenBytes *watched = hasProgrammaticEdge(graph) ? &written : nullptr;
  for (size_t index : schedule(graph)) {
    if (const GraphNode &node = graph[index]; node.copy)
      node.copy->action();
    else
      node.launch->run(memory, {watched, node.startsEarly});
  }
}

/// Checks the edge, and returns whether its target may start early.
static bool isProgrammatic(const CUgraphEdgeData &edge) {
  checkArgument(edge.to_port == 0 &&
                    std::ranges::all_of(edge.reserved, std::logical_not<>()),
                "the edge's target port and reserved bytes must be 0");
  if (edge.type == CU_GRAPH_DEPENDENCY_TYPE_DEFAULT &&
      edge.from_port == CU_GRAPH_KERNEL_NODE_PORT_DEFAULT)
    return false;
  checkArgument(edge.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC &&
                    (edge.from_port == CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC ||
                     edge.from_port == CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER),
                "the edge's type does not suit its port");
  return true;
}

CUresult cuGraphCreate(CUgraph *result, unsigned flags) {
  return serve({"cuGraphCreate"}, [&](Driver &driver) {
    checkArgument(result && flags == 0,
                  "the flags must be 0, and the result's pointer must not be");
    *result = driver.graphs.add({});
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return serve({"cuGraphDestroy"}, [&](Driver &driver) {
    driver.graphs.remove(graph);
    driver.objectsOfGraphs.erase(graph);
  });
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

CUresult cuGraphAddDependencies_v2(CUgraph handle, const CUgraphNode *from,
                                   const CUgraphNode *to,
                                   const CUgraphEdgeData *edges, size_t count) {
  return serve({"cuGraphAddDependencies"}, [&](Driver &driver) {
    if (driver.controls.driverVersion < 12030)
      fail(CUDA_ERROR_NOT_SUPPORTED, "edge data came with CUDA 12.3");
    Graph &graph = driver.graphs.get(handle);
    checkArgument((from && to) || count == 0, "the nodes are null");
    for (size_t i = 0; i < count; ++i) {
      bool startsEarly = edges && isProgrammatic(edges[i]);
      GraphNode &node = graph[findNode(graph, to[i])];
      checkArgument(from[i] != to[i], "a node cannot depend on itself");
      checkArgument(node.dependencies.insert(findNode(graph, from[i])).second,
                    "a dependency is given twice");
      node.startsEarly |= startsEarly;
    }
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
      if (node.launch)
        driver.functions.get(node.function, context.get());
    checkEdges(graph);
    *result = driver.executableGraphs.add(
        {handle, graph, nullptr, driver.objectsOfGraphs[handle]}, context);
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
                                kept = executable.userObjects,
                                &context] { runGraph(nodes, context.memory); },
                     .prerequisites = {executable.lastLaunch}};
        for (const GraphNode &node : executable.nodes) {
          if (node.copy) {
            work.addresses.insert(work.addresses.end(),
                                  node.copy->addresses.begin(),
                                  node.copy->addresses.end());
            continue;
          }
          work.kernels.push_back(
              driver.functions.get(node.function).kernel.get());
          for (Word address : node.launch->getPossibleAddresses())
            work.addresses.push_back(address);
        }
        executable.lastLaunch =
            context.submit(driver.getStream(stream), std::move(work));
      });
}
