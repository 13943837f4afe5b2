//===- Program.h - A model, compiled --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_PROGRAM_H
#define QKIT_ENGINE_PROGRAM_H

#include "qkit/Dialect/IR/Extents.h"
#include "qkit/Engine/Model.h"
#include "qkit/Runtime/Abi.h"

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

  struct RunOptions {
    /// If set, each step adds its time in seconds to its element.
    double *stepSeconds;
    /// The position of the first sample, for a fault of a row.
    int64_t firstRow;
  };
  Expected<SmallVector<Tensor>> run(ArrayRef<Tensor> inputs, ThreadPool &pool,
                                    RunOptions options);

  const Signature &getSignature() const { return signature; }
  ArrayRef<Step> getSteps() const { return steps; }
  int64_t getWeightBytes() const { return std::ssize(weights.getData()); }
  int64_t getWorkspaceBytes() const { return workspaceBytes; }

private:
  void describe(FuncOp function);
  Memory takeWorkspace();

  Signature signature;
  std::vector<Port> results;
  std::vector<Step> steps;
  int64_t workspaceBytes = 0;
  mlir::AsmResourceBlob weights;
  EntryFunction entry = nullptr;
  std::shared_ptr<void> code;

  std::mutex mutex;
  SmallVector<Memory> idleWorkspaces;
};

/// Returns the shapes of `inputs` as `qkit-specialize-shapes` takes them.
SmallVector<std::string> spellShapes(ArrayRef<Tensor> inputs);

} // namespace qkit

#endif // QKIT_ENGINE_PROGRAM_H
