//===- Command.h - What the tools' main functions share -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TOOLS_COMMAND_H
#define QKIT_TOOLS_COMMAND_H

#include "qkit/Support/Text.h"

#include "llvm/Support/CommandLine.h"

namespace qkit {

struct Command {
  StringRef name, overview;
  llvm::cl::OptionCategory &options;
};

/// Parses the arguments, calls `work`, and returns the exit status.
inline int runCommand(const Command &command, int argc, char **argv,
                      llvm::function_ref<llvm::Error()> work) {
  llvm::cl::HideUnrelatedOptions(command.options);
  if (!llvm::cl::ParseCommandLineOptions(argc, argv, command.overview,
                                         &llvm::errs()))
    return 1;
  llvm::Error error = work();
  llvm::outs().flush();
  if (!error)
    return 0;
  llvm::errs() << command.name
               << ": error: " << makePrintable(llvm::toString(std::move(error)))
               << '\n';
  return 1;
}

} // namespace qkit

#endif // QKIT_TOOLS_COMMAND_H
