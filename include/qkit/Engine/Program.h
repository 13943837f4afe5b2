//===- Program.h - A model, compiled --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_PROGRAM_H
#define QKIT_ENGINE_PROGRAM_H

#include "qkit/Engine/Model.h"
#include "qkit/Runtime/Abi.h"

#include "mlir/IR/AsmState.h"

#include <mutex>

namespace qkit {

/// A model compiled for one target, and for inputs of one shape but for their
/// batch. Any number of threads may run it at once.
class Program {
public:
  /// One launch of a kernel, described for a profile.
  struct Step {
    std::string node, ops, schedule;
    Shape shape;
    /// For each sample, if the shape has a batch.
    int64_t multiplies;
  };

  static Expected<std::unique_ptr<Program>>
  compile(const Model &model, const Target &target, ArrayRef<Tensor> inputs);

  bool accepts(ArrayRef<Tensor> inputs) const;
  Expected<SmallVector<Tensor>> run(ArrayRef<Tensor> inputs,
                                    RunContext context);

  /// Returns whether it takes a batch of any size, whose samples are
  /// independent.
  bool isBatched() const { return isBatch(results.front().shape); }
  /// Returns the size of that batch in `inputs`, or 1.
  int64_t getBatch(ArrayRef<Tensor> inputs) const;
  ArrayRef<Step> getSteps() const { return steps; }
  int64_t getWeightBytes() const { return std::ssize(weights.getData()); }
  int64_t getWorkspaceBytes() const { return workspaceBytes; }

private:
  void describe(FuncOp function);
  Memory takeWorkspace();

  std::vector<Shape> inputShapes;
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
