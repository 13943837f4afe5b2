//===- Signature.h - The shapes that a program takes and gives ------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_SIGNATURE_H
#define QKIT_ENGINE_SIGNATURE_H

#include "qkit/Dialect/Transforms/KernelSizes.h"
#include "qkit/Runtime/SizeProgram.h"

#include <vector>

namespace qkit {

/// The inputs that a compiled model takes, and all that follows from their
/// shapes. It is plain data, and holds the model's `SizeProgram`.
class Signature {
public:
  Signature() = default;
  /// Describes a planned model.
  Signature(FuncOp function, KernelSizes &sizes);

  /// The program's registers, after it has run.
  using Registers = SmallVector<int64_t, 32>;
  /// Returns nothing if the model was not compiled for such inputs.
  std::optional<Registers> measure(ArrayRef<Tensor> inputs) const;

  SmallVector<Shape> getResultShapes(const Registers &registers) const;
  int64_t getWorkspaceBytes(const Registers &registers) const {
    return registers[workspaceRegister];
  }
  /// Returns the products in each kernel's layer or batch matmul.
  Shape countMultiplies(Registers registers) const;

  /// Returns whether a batch can be cut into samples along the first axis of
  /// its inputs.
  bool isSeparable() const { return separable; }
  /// These have `kDynamic` for each free size.
  ArrayRef<Shape> getInputs() const { return inputs; }
  ArrayRef<Shape> getResults() const { return results; }
  /// Returns the bytes of the workspace, or 0 if they depend on the inputs.
  int64_t getFixedWorkspace() const { return fixedWorkspace; }
  SizeProgram getProgram() const {
    return {instructions.data(), runInstructions, registerCount,
            workspaceRegister};
  }

  /// Hands its fields to something that stores or restores them.
  template <typename Archive>
  void archive(Archive &fields) {
    fields(inputs, results, separable, instructions, multiplies,
           runInstructions, registerCount, workspaceRegister, fixedWorkspace);
  }

private:
  std::vector<Shape> inputs, results;
  bool separable = false;
  /// Those after the first `runInstructions` compute `multiplies`.
  std::vector<SizeInstruction> instructions;
  std::vector<SizeInstruction::Operand> multiplies;
  int64_t runInstructions = 0, registerCount = 0, workspaceRegister = 0,
          fixedWorkspace = 0;
};

} // namespace qkit

#endif // QKIT_ENGINE_SIGNATURE_H
