//===- Linking.cpp - From an object to a library --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Linking.h"

#include "qkit/Support/Files.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Object/ArchiveWriter.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Program.h"

using namespace qkit;
namespace fs = llvm::sys::fs;

Expected<std::string> qkit::archiveObject(StringRef object, StringRef name) {
  llvm::NewArchiveMember member(llvm::MemoryBufferRef(object, name));
  Expected<FileContents> archive = llvm::writeArchiveToBuffer(
      member, llvm::SymtabWritingMode::NormalSymtab,
      llvm::object::Archive::K_GNU, /*Deterministic=*/true, /*Thin=*/false);
  if (!archive)
    return archive.takeError();
  return (*archive)->getBuffer().str();
}

Expected<std::string> qkit::linkShared(StringRef object, StringRef name,
                                       StringRef driver) {
  llvm::ErrorOr<std::string> program = llvm::sys::findProgramByName(driver);
  if (!program || !fs::can_execute(*program))
    return makeError("a shared library needs a C compiler to link it, and "
                     "there is no '{0}'; name one with --cc",
                     driver);

  llvm::SmallString<128> folder;
  if (std::error_code code = fs::createUniqueDirectory("qkit", folder))
    return makeError("cannot make a temporary folder: {0}", code.message());
  llvm::scope_exit cleanUp(
      [&] { std::ignore = fs::remove_directories(folder); });
  std::string input = (folder + "/model.o").str(),
              output = (folder + "/model.so").str(),
              log = (folder + "/log").str();
  if (llvm::Error error = writeFiles({{input, object}}))
    return error;

  int status = llvm::sys::ExecuteAndWait(
      *program,
      {driver, "-shared", input, "-o", output, "-lm", "-ldl", "-pthread",
       "-Xlinker", "-soname", "-Xlinker", name},
      /*Env=*/std::nullopt, /*Redirects=*/{"", log, log});
  Expected<FileContents> contents = readFile(status == 0 ? output : log);
  if (!contents)
    return contents.takeError();
  if (status != 0)
    return makeError(
        "'{0}' cannot link the library; --cc must name a C compiler "
        "for its architecture: {1}",
        driver, (*contents)->getBuffer().split('\n').first);
  return (*contents)->getBuffer().str();
}
