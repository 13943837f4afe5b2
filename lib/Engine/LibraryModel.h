//===- LibraryModel.h - Describes a model to the C API --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_LIBRARYMODEL_H
#define QKIT_ENGINE_LIBRARYMODEL_H

#include "qkit/Engine/Compiler.h"

#include "llvm/IR/Module.h"

namespace qkit {

/// A model, compiled for one of a library's targets.
struct LibraryVariant {
  const Target *target;
  ProgramInfo info;
  /// The name of its `EntryFunction`.
  std::string entry;
  SmallVector<Tensor, 0> segments;
  std::string ptx;
};

/// Defines the `LibraryModel` that `code` declares, and the weights.
void defineLibraryModel(llvm::Module &code, ArrayRef<Port> inputs,
                        ArrayRef<Port> outputs,
                        ArrayRef<LibraryVariant> variants);

} // namespace qkit

#endif // QKIT_ENGINE_LIBRARYMODEL_H
