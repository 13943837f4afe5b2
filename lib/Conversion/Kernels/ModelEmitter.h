//===- ModelEmitter.h - The entry of a compiled model ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_MODELEMITTER_H
#define QKIT_CONVERSION_KERNELS_MODELEMITTER_H

#include "KernelContext.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace qkit::codegen {

/// Checks that a model is scheduled for a GPU or a CPU, and has a memory plan.
FailureOr<KernelSizes> verifyPlanned(FuncOp model, bool forGpu);

/// Replaces a planned model by `qkit_main`, which takes one chunk of samples
/// after another through the kernels, and by the module's `qkit.weights`. A
/// subclass emits each kernel's function and its launch.
class ModelEmitter {
public:
  ModelEmitter(FuncOp model, KernelSizes &sizes);
  ModelEmitter(const ModelEmitter &) = delete;
  ModelEmitter &operator=(const ModelEmitter &) = delete;
  virtual ~ModelEmitter() = default;

  LogicalResult replaceModel();

  /// The values of a `qkit::BagList`.
  struct List {
    Split split;
    ElementKind kind;
    Value segments;
    Index bags, indices, weights;
  };

protected:
  virtual void launch(const Phase &phase, const Frame &frame) = 0;
  /// Checks a list, and returns where each bag starts and the last one ends.
  virtual Value locateBags(int64_t step, const List &list) = 0;
  /// Returns the `faults` of a step's frames.
  virtual Value prepareFaults(int64_t step) = 0;
  /// Returns 0 as an `i32`, or the kind of a fault that is known by now.
  virtual Value getStatus() = 0;

  /// Erases `function` if an earlier one is the same, and returns the one to
  /// launch. A deep model repeats a few shapes.
  mlir::FunctionOpInterface deduplicate(mlir::FunctionOpInterface function);

  FuncOp model, entry;
  KernelSizes &sizes;
  /// Inserts into the entry.
  CodeBuilder b;
  Value runContext;

private:
  Value locateSegment(int64_t number);
  Value locate(Value tensor, Index firstSample);
  Value locate(BufferAttr buffer);
  Index skipSamples(const Size &bytes, Index firstSample);
  Index getLength(Value tensor) {
    return b.index(sizes.getSizes(tensor).front());
  }
  List describeList(KernelOp kernel, SparseLengthsReduceOp op);
  Frame makeFrame(KernelOp kernel, Index firstSample);
  void emitChunk(Index firstSample);

  WeightsBlob blob;
  Value weights, workspace, buffers, registers;
  /// The register of the first slot's offset.
  int64_t firstSlot = 1;
  Index batch, chunk;
  SmallVector<KernelOp> kernels;
  llvm::DenseMap<Value, int64_t> constantSegments;
  llvm::DenseMap<Operation *, Value> boundaries, faults;
  SmallVector<mlir::FunctionOpInterface> functions;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_MODELEMITTER_H
