//===- Program.h - A model, compiled --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_PROGRAM_H
#define QKIT_ENGINE_PROGRAM_H

#include "qkit/Dialect/IR/Extents.h"
#include "qkit/Engine/Model.h"
#include "qkit/Runtime/Cuda/Executor.h"

#include "mlir/IR/AsmState.h"

#include <mutex>

namespace qkit {

/// A model compiled for one target, and for inputs of one shape but for their
/// batch and their lists. Any number of threads may run it at once.
class Program {
public:
  /// One launch of a kernel, described for a profile.
  struct Step {
    std::string node, sourceType, ops, schedule;
    Shape shape;
    /// For each sample, if the shape has a batch.
    int64_t multiplies;
  };

  /// Takes the schedules of `target`, and the instructions of `machine`.
  static Expected<std::unique_ptr<Program>> compile(const Model &model,
                                                    const Target &target,
                                                    const Target &machine,
                                                    ArrayRef<Tensor> inputs);

  /// For a GPU: which tensors' addresses are the device's.
  struct Placement {
    /// One for each input, or none if all are on the host.
    ArrayRef<bool> inputsOnDevice;
    /// Where to leave the results. Without these they return to the host.
    ArrayRef<Tensor> outputs;
    uintptr_t stream;
  };
  struct RunOptions {
    /// If set, each step adds its time in seconds to its element.
    double *stepSeconds;
    /// If the inputs are a piece of a larger table, the position of its first
    /// row, for a fault.
    int64_t firstRow;
    std::optional<Placement> placement;
  };
  Expected<SmallVector<Tensor>> run(ArrayRef<Tensor> inputs, ThreadPool &pool,
                                    const RunOptions &options);

  bool accepts(ArrayRef<Tensor> inputs) const;
  /// Returns the types and shapes that the results of `inputs` have.
  std::vector<Port> getResults(ArrayRef<Tensor> inputs) const;
  const Signature &getSignature() const { return signature; }
  ArrayRef<Step> getSteps() const { return steps; }
  int64_t getWeightBytes() const { return weightBytes; }
  int64_t getWorkspaceBytes() const { return workspaceBytes; }

private:
  struct Call;
  void describe(FuncOp function);
  llvm::Error load(ModuleOp module, const Target &machine, StringRef ptx);
  Memory takeWorkspace();
  llvm::Error runOnCpu(const Call &call, ThreadPool &pool);
  llvm::Error runOnGpu(const Call &call);
  llvm::Error explain(Fault fault, int64_t step, int64_t firstRow) const;

  Signature signature;
  /// If set, the schedules suit only batches of this class.
  std::optional<int64_t> batchClass;
  std::vector<Port> results;
  std::vector<Step> steps;
  int64_t weightBytes = 0, workspaceBytes = 0;
  std::shared_ptr<void> code;

  /// For a GPU. All that follows is for a CPU.
  std::optional<cuda::Executor> executor;
  mlir::AsmResourceBlob weights;
  EntryFunction<RunContext> entry = nullptr;
  std::mutex mutex;
  SmallVector<Memory> idleWorkspaces;
};

/// Returns the PTX of a model's kernels. It needs no GPU. `shapes` is empty, or
/// has one for each input.
Expected<std::string> compileToPtx(const Model &model, const Target &target,
                                   ArrayRef<std::string> shapes);

/// Returns the first failure of `calls`, if there is one.
llvm::Error getError(const cuda::Calls &calls);

/// Returns the shapes of `inputs` as `qkit-specialize-shapes` takes them.
SmallVector<std::string> spellShapes(ArrayRef<Tensor> inputs);

} // namespace qkit

#endif // QKIT_ENGINE_PROGRAM_H
