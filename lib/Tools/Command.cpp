//===- Command.cpp - How a tool starts and fails --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Command.h"

#include "qkit/Support/Text.h"

#include <csignal>
#include <cstdio>
#include <new>

using namespace qkit;

int qkit::runCommand(const Command &command, int argc, char **argv,
                     llvm::function_ref<llvm::Error()> work) {
  llvm::cl::HideUnrelatedOptions(command.options);
  if (!llvm::cl::ParseCommandLineOptions(argc, argv, command.overview,
                                         &llvm::errs()))
    return 1;
  return runWithinLimits([&] { return finishCommand(command.name, work()); });
}

int qkit::finishCommand(StringRef name, llvm::Error error) {
  llvm::raw_fd_ostream &out = llvm::outs();
  out.flush();
  // LLVM would abort at exit over a stream that is left with an error.
  if (!error && out.has_error())
    error = makeError("cannot write the output: {0}", out.error().message());
  out.clear_error();
  if (!error)
    return 0;
  llvm::errs() << name
               << ": error: " << makePrintable(llvm::toString(std::move(error)))
               << '\n';
  llvm::errs().clear_error();
  return 1;
}

[[noreturn]] static void exitWithoutMemory() {
  std::fputs("error: not enough memory\n", stderr);
  std::_Exit(1);
}

int qkit::runWithinLimits(llvm::function_ref<int()> work) {
  std::signal(SIGXFSZ, SIG_IGN);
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
