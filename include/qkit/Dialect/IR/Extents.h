//===- Extents.h - The run-time sizes of a model's inputs -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_EXTENTS_H
#define QKIT_DIALECT_IR_EXTENTS_H

#include "qkit/Dialect/IR/QkitOps.h"

namespace qkit {

/// Returns what the first axis of an input counts, going by the ops that read
/// it. One that no op reads keeps its `qkit.extent`.
Extent inferExtent(mlir::BlockArgument input);

/// Returns the `qkit.extent` of an input. Any other tensor has the batch's.
Extent getExtent(Value tensor);
void setExtent(mlir::BlockArgument input, Extent extent);

/// The inputs that a specialized model takes.
class Signature {
public:
  Signature() = default;
  explicit Signature(FuncOp function);

  bool accepts(ArrayRef<Tensor> inputs) const;
  /// Returns the size of the batch in `inputs`, or 1 if the model has none.
  int64_t getBatch(ArrayRef<Tensor> inputs) const;
  /// Returns whether a batch can be cut into samples along the first axis of
  /// its inputs.
  bool isSeparable() const { return separable; }
  ArrayRef<std::pair<Shape, Extent>> getInputs() const { return slots; }

  /// Hands its fields to something that stores or restores them.
  template <typename Archive>
  void archive(Archive &fields) {
    fields(slots, separable);
  }

private:
  SmallVector<std::pair<Shape, Extent>, 0> slots;
  bool separable = false;
};

/// Returns `shape` with `batch` in the place of its unknown dimension.
Shape withBatch(ArrayRef<int64_t> shape, int64_t batch);

} // namespace qkit

#endif // QKIT_DIALECT_IR_EXTENTS_H
