//===- CHeader.cpp - The header of a compiled library ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "CHeader.h"

#include "qkit/Engine/Library.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

using namespace qkit;

static constexpr unsigned char kCApi[] = {
#include "CApi.inc"
};
static constexpr unsigned char kCTypes[] = {
#include "CTypes.inc"
};
static constexpr unsigned char kCudaApi[] = {
#include "CudaApi.inc"
};

static StringRef getDeclarations(ArrayRef<unsigned char> header) {
  return llvm::toStringRef(header)
      .split("// NOLINTBEGIN\n")
      .second.split("// NOLINTEND\n")
      .first;
}

/// Spells a name as a C string, with nothing that could end or extend a
/// comment.
static std::string quote(StringRef name) {
  std::string text = "\"";
  llvm::raw_string_ostream stream(text);
  for (unsigned char c : name.bytes()) {
    if (llvm::isPrint(c) && !StringRef("\"\\?*").contains(c))
      stream << c;
    else
      stream << llvm::format("\\%03o", c);
  }
  return text + '"';
}

static void listPorts(llvm::raw_ostream &stream, StringRef kind,
                      ArrayRef<Port> ports) {
  for (auto [index, port] : llvm::enumerate(ports))
    stream << llvm::formatv("//   {0} {1}: {2}, {3}{4}\n", kind, index,
                            quote(port.name), port.dtype,
                            formatShape(port.shape));
}

std::string qkit::writeCHeader(StringRef name, ArrayRef<Port> inputs,
                               ArrayRef<Port> outputs, bool isForGpu) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  stream << kHeaderMark
         << (isForGpu ? " Link with -ldl.\n//\n"
                      : " Link with -lm and -pthread.\n//\n");
  listPorts(stream, "input", inputs);
  listPorts(stream, "output", outputs);
  for (auto [index, port] : llvm::enumerate(inputs))
    if (port.tie)
      stream << llvm::formatv("//   state: output {0} feeds input {1}\n",
                              port.tie->output, index);
  stream << llvm::formatv(
      "\n#ifndef QKIT_MODEL_{0}\n#define QKIT_MODEL_{0}\n\n", name);

  stream << getDeclarations(kCTypes) << '\n';
  StringRef declarations =
      isForGpu ? getDeclarations(kCudaApi) : getDeclarations(kCApi);
  llvm::interleave(llvm::split(declarations, kPlaceholderPrefix), stream,
                   (name + "_").str());
  stream << "\n#endif\n";
  return text;
}
