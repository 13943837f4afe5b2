//===- Tools.h - The main functions of the tools --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TOOLS_TOOLS_H
#define QKIT_TOOLS_TOOLS_H

#include "qkit/Engine/Model.h"

namespace qkit {

/// Reads the model that a command names. Python's also imports other formats.
using ModelLoader = llvm::function_ref<Expected<Model>(StringRef path)>;

/// Registers every dialect that qkit's passes read or write.
void registerToolDialects(mlir::DialectRegistry &registry);

// They are in a library so that the wheel holds LLVM once, for both the tools
// and the Python module. A process may call one of them, once.

int runOpt(int argc, char **argv);
int runRunner(int argc, char **argv, ModelLoader load = Model::load);
int runCompiler(int argc, char **argv, ModelLoader load = Model::load);

} // namespace qkit

#endif // QKIT_TOOLS_TOOLS_H
