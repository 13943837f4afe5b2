//===- LaunchGraph.h - A model's launches as one CUDA graph ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_CUDA_LAUNCHGRAPH_H
#define QKIT_RUNTIME_CUDA_LAUNCHGRAPH_H

#include "qkit/Runtime/Cuda/Device.h"
#include "qkit/Runtime/Cuda/Recording.h"

#include <span>

namespace qkit::cuda {

/// A chain of kernels, kept from one call to the next.
class LaunchGraph {
public:
  /// Runs `next`, whose kernels are in `module`. If those are the ones that ran
  /// last, it only changes the nodes whose arguments or sizes differ.
  void launch(Calls &call, Module module, std::vector<Launch> next,
              Stream stream);

private:
  void build(Calls &call, Module module, std::span<Launch> next);

  std::vector<Launch> launches;
  std::vector<GraphNode> nodes;
  /// An update names its node in the original graph.
  Owned<Graph> graph;
  Owned<GraphExec> executable;
};

/// Runs `launches` one by one, which a stream can capture.
void launchEach(Calls &call, Module module, std::span<Launch> launches,
                Stream stream);

/// Does the same, and adds each time to its step's seconds.
void timeLaunches(Calls &call, Module module, std::span<Launch> launches,
                  Stream stream, double *stepSeconds);

} // namespace qkit::cuda

#endif // QKIT_RUNTIME_CUDA_LAUNCHGRAPH_H
