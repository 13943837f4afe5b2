//===- Command.cpp - How a tool starts and fails --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Command.h"

#include "qkit/Support/Text.h"

#include <cstdio>
#include <new>

using namespace qkit;

int qkit::runCommand(const Command &command, int argc, char **argv,
                     llvm::function_ref<llvm::Error()> work) {
  llvm::cl::HideUnrelatedOptions(command.options);
  if (!llvm::cl::ParseCommandLineOptions(argc, argv, command.overview,
                                         &llvm::errs()))
    return 1;
  return runWithinMemory([&] {
    llvm::Error error = work();
    llvm::outs().flush();
    if (!error)
      return 0;
    llvm::errs() << command.name << ": error: "
                 << makePrintable(llvm::toString(std::move(error))) << '\n';
    return 1;
  });
}

[[noreturn]] static void exitWithoutMemory() {
  std::fputs("error: not enough memory\n", stderr);
  std::_Exit(1);
}

int qkit::runWithinMemory(llvm::function_ref<int()> work) {
  // LLVM cannot unwind, so its allocations must not throw.
  std::set_new_handler(exitWithoutMemory);
  llvm::install_bad_alloc_error_handler(
      [](void *, const char *, bool) { exitWithoutMemory(); });
  try {
    return work();
  } catch (const std::bad_alloc &) {
    exitWithoutMemory();
  }
}
