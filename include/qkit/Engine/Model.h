//===- Model.h - Models and their files -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_MODEL_H
#define QKIT_ENGINE_MODEL_H

#include "qkit/Dialect/IR/ModelFunction.h"
#include "qkit/Numerics/ModelFile.h"

#include "mlir/IR/OwningOpRef.h"
#include "mlir/Pass/PassManager.h"

namespace qkit {

/// What makes an input part of a model's state.
struct Tie {
  /// The output that is its value in the next call.
  size_t output;
  /// Its shape at the start, with `kDynamic` for the batch. An axis that grows
  /// from call to call, as a cache's does, is 0.
  Shape shape;
  /// Its elements at the start, unless they are zeros.
  std::optional<Tensor> initial;

  /// Whether its next value is itself with more rows at the end. Those can be
  /// written in place.
  bool appends = false;
};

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
  std::optional<Tie> tie = std::nullopt;
};

/// An immutable model, held as bytecode and blobs. Copies share it, and any
/// thread may use it. To work on its graph, open it as a `ModelIR`.
class Model {
public:
  /// Reads a `.qkit` file, or MLIR text if the name ends in `.mlir`.
  static Expected<Model> load(StringRef path);
  llvm::Error save(StringRef path) const { return stored->save(path); }
  /// Reads MLIR text. Errors call it `name`.
  static Expected<Model> fromText(StringRef text, StringRef name);

  /// The same, with the bytes of a `.qkit` file.
  static Expected<Model> fromBytes(StringRef bytes, StringRef name = "<bytes>");
  Expected<std::string> toBytes() const { return stored->toBytes(); }
  const StoredModel &getStored() const { return *stored; }

  ArrayRef<Port> getInputs() const { return inputs; }
  ArrayRef<Port> getOutputs() const { return outputs; }

  /// Returns whether it has branches, loops, or sizes that depend on elements.
  bool hasStages() const { return isStaged; }

  /// Returns the number of tied inputs.
  size_t countTies() const {
    return llvm::count_if(
        inputs, [](const Port &port) { return port.tie.has_value(); });
  }

  /// Fails, saying why, unless `tensors` have the types and shapes of the
  /// inputs.
  llvm::Error checkInputs(ArrayRef<Tensor> tensors) const;

private:
  friend class ModelIR;
  Model(StoredModel stored, FuncOp function);
  static Expected<Model> fromStored(Expected<StoredModel> stored,
                                    StringRef name);

  std::shared_ptr<const StoredModel> stored;
  std::vector<Port> inputs, outputs;
  bool isStaged;
};

/// A model's graph, in an MLIR context of its own. A context keeps every blob
/// that a pass has made, so each job gets one and drops it when it is done.
/// It shares blobs with the model that it opens, and with those that it gives.
class ModelIR {
public:
  /// Starts with an empty module.
  ModelIR();
  explicit ModelIR(const Model &model);

  MLIRContext *getContext() { return &context; }
  ModuleOp getModule() { return *module; }
  /// In a model with stages, this is the one that calls them.
  FuncOp getFunction() { return *module->getOps<FuncOp>().begin(); }

  /// Runs the pipeline that `build` fills in. Like `freeze`, it can also work
  /// on another module of this context.
  llvm::Error run(function_ref<void(mlir::PassManager &)> build,
                  ModuleOp other = {});

  /// Verifies and names the graph, and returns it as a model.
  Expected<Model> freeze(ModuleOp other = {});

  /// Returns the first error that was emitted, with the node or the line that
  /// it is about.
  llvm::Error takeError();

  /// Fails if the weights are mapped from a file that has been overwritten. A
  /// job that reads them needs this, unless it calls `run` or `freeze`.
  llvm::Error checkWeights() const { return checkMappedFile(blobs); }

  /// Returns text that `Model::load` reads back.
  Expected<std::string> print();

private:
  friend class Model;
  llvm::Error parseText(StringRef text, StringRef path);
  FailureOr<FuncOp> verifyAsModel(ModuleOp subject);
  llvm::Error parseStored(const StoredModel &stored);
  Blobs collectBlobs(ModuleOp subject);

  /// Those of the context's resources that are or have been part of a model.
  Blobs blobs;
  MLIRContext context;
  std::string firstError;
  mlir::OwningOpRef<ModuleOp> module;
};

} // namespace qkit

#endif // QKIT_ENGINE_MODEL_H
