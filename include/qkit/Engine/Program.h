//===- Program.h - A model, compiled --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_PROGRAM_H
#define QKIT_ENGINE_PROGRAM_H

#include "qkit/Engine/Compiler.h"
#include "qkit/Engine/WeightPool.h"
#include "qkit/Runtime/Cuda/Executor.h"

#include <mutex>

namespace qkit {

/// A model compiled for one target, and for the inputs that its signature
/// takes. Any number of threads may run it at once.
class Program {
public:
  /// Links an image of `model`, and uploads it if it is for a GPU. It shares
  /// the weights that `pool` knows.
  static Expected<std::unique_ptr<Program>>
  load(const Model &model, const ProgramImage &image, WeightPool &pool);

  /// For a GPU: which tensors' addresses are the device's.
  struct Placement {
    /// One for each input, or none if all are on the host.
    ArrayRef<bool> inputsOnDevice;
    /// Where to leave the results. Without these they return to the host.
    ArrayRef<Tensor> outputs;
    uintptr_t stream;

    /// Without checks, a bad index or row goes unreported.
    bool checks = true;
  };
  struct RunOptions {
    /// If set, each step adds its time in seconds to its element.
    double *stepSeconds;
    /// If the inputs are a piece of a larger table, the position of its first
    /// row, for a fault.
    int64_t firstRow;
    std::optional<Placement> placement;
    /// If set, it gives the memory of each output. That of a tie which
    /// `appends` may start with the tied input.
    function_ref<Expected<Tensor>(size_t number, ElementKind kind,
                                  ArrayRef<int64_t> shape)>
        allocate;
    /// If set, a CPU shows it each output once, as soon as no later step needs
    /// that. It may use the run's threads, and spoil the output.
    function_ref<void(size_t number, const Tensor &output)> consume;
  };
  /// All calls must have pools of one size.
  Expected<SmallVector<Tensor>> run(ArrayRef<Tensor> inputs, ThreadPool &pool,
                                    const RunOptions &options);

  /// Returns the types and shapes that the results of `inputs` have.
  std::vector<Port> getResults(ArrayRef<Tensor> inputs) const;
  bool accepts(ArrayRef<Tensor> inputs) const {
    return info.signature.measure(inputs).has_value();
  }
  /// Returns the registers for inputs that it accepts.
  Signature::Registers measure(ArrayRef<Tensor> inputs) const {
    return *info.signature.measure(inputs);
  }

  /// Runs for about that many `seconds`, and returns the best time of each
  /// step.
  Expected<std::vector<double>> profile(ArrayRef<Tensor> inputs,
                                        ThreadPool &pool, double seconds);

  const ProgramInfo &getInfo() const { return info; }
  int64_t getWeightBytes() const { return weightBytes; }

private:
  struct Call;
  struct Workspace {
    Memory memory;
    size_t bytes;
  };

  Workspace takeWorkspace(size_t bytes);
  llvm::Error runOnCpu(const Call &call, ThreadPool &pool);
  llvm::Error runOnGpu(const Call &call);
  llvm::Error explain(Fault fault, int64_t step, int64_t firstRow) const;

  ProgramInfo info;
  std::vector<Port> results;
  int64_t weightBytes = 0;
  std::shared_ptr<void> code;

  /// For a GPU. All that follows is for a CPU.
  std::optional<cuda::Executor> executor;
  std::vector<Memory> weights;

  /// Set if kernels read some of its blobs, which may be mapped from a file.
  std::optional<Model> source;
  std::vector<const void *> weightAddresses;
  CpuProgram cpuProgram = {};
  std::mutex mutex;
  SmallVector<Workspace> idleWorkspaces;
};

/// Returns the first failure of `calls`, if there is one.
llvm::Error getError(const cuda::Calls &calls);

} // namespace qkit

#endif // QKIT_ENGINE_PROGRAM_H
