//===- Model.h - Models and their files -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_MODEL_H
#define QKIT_ENGINE_MODEL_H

#include "qkit/Dialect/IR/ModelFunction.h"

#include "mlir/IR/OwningOpRef.h"
#include "mlir/Pass/PassManager.h"

namespace qkit {

/// An input or output of a model.
struct Port {
  std::string name;
  ElementKind kind;
  Shape shape;
  /// One for each axis; empty where it has no name.
  std::vector<std::string> dimNames;
  Extent extent = Extent::Batch;
  /// The name of the element type, of which `kind` may be only the storage.
  std::string dtype;
  /// What the quantizer measured, for an output.
  std::optional<Quality> quality = std::nullopt;
};

/// An immutable model, held as bytecode. Copies share it, and any thread may
/// use it. To work on its graph, open it as a `ModelIR`.
class Model {
public:
  /// Reads a `.qkit` file, or MLIR text if the name ends in `.mlir`.
  static Expected<Model> load(StringRef path);
  llvm::Error save(StringRef path) const;
  /// Reads MLIR text. Errors call it `name`.
  static Expected<Model> fromText(StringRef text, StringRef name);

  /// The same, with the bytes of a `.qkit` file.
  static Expected<Model> fromBytes(StringRef bytes, StringRef name = "<bytes>");
  std::string toBytes() const;
  StringRef getBytecode() const { return bytecode.getBytes(); }

  ArrayRef<Port> getInputs() const { return inputs; }
  ArrayRef<Port> getOutputs() const { return outputs; }

  /// Fails, saying why, unless `tensors` have the types and shapes of the
  /// inputs.
  llvm::Error checkInputs(ArrayRef<Tensor> tensors) const;

private:
  friend class ModelIR;
  Model(Tensor bytecode, FuncOp function);

  /// A tensor, for its alignment: weights are used where they lie.
  Tensor bytecode;
  std::vector<Port> inputs, outputs;
};

/// A model's graph, in an MLIR context of its own. A context keeps every blob
/// that a pass has made, so each job gets one and drops it when it is done.
class ModelIR {
public:
  /// Starts with an empty module.
  ModelIR();
  explicit ModelIR(const Model &model);

  MLIRContext *getContext() { return &context; }
  ModuleOp getModule() { return *module; }
  FuncOp getFunction() { return *module->getOps<FuncOp>().begin(); }

  /// Runs the pipeline that `build` fills in. Like `freeze`, it can also work
  /// on another module of this context.
  llvm::Error run(function_ref<void(mlir::OpPassManager &)> build,
                  ModuleOp other = {});

  /// Verifies and names the graph, and returns it as a model.
  Expected<Model> freeze(ModuleOp other = {});

  /// Returns the first error that was emitted, with the node or the line that
  /// it is about.
  llvm::Error takeError();

  /// Returns text that `Model::load` reads back.
  std::string print();

private:
  friend class Model;
  llvm::Error parseText(StringRef text, StringRef path);
  llvm::Error parseBytecode(Tensor bytes);

  std::optional<Tensor> bytecode;
  MLIRContext context;
  std::string firstError;
  mlir::OwningOpRef<ModuleOp> module;
};

} // namespace qkit

#endif // QKIT_ENGINE_MODEL_H
