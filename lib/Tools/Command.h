//===- Command.h - What the tools' main functions share -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TOOLS_COMMAND_H
#define QKIT_TOOLS_COMMAND_H

#include "qkit/Support/LLVM.h"

#include "llvm/Support/CommandLine.h"

namespace qkit {

struct Command {
  StringRef name, overview;
  llvm::cl::OptionCategory &options;
};

/// Parses the arguments, calls `work`, and returns the exit status.
int runCommand(const Command &command, int argc, char **argv,
               llvm::function_ref<llvm::Error()> work);

/// Reports `error`, or a failure of the standard output, and returns the exit
/// status.
int finishCommand(StringRef name, llvm::Error error);

/// Returns the status of `work`. If memory runs out, the process says so and
/// exits with 1. A limit on the size of files makes a write fail, and not the
/// process.
int runWithinLimits(llvm::function_ref<int()> work);

} // namespace qkit

#endif // QKIT_TOOLS_COMMAND_H
