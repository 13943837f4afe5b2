//===- Library.h - What a compiled library knows of its model -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_LIBRARY_H
#define QKIT_RUNTIME_LIBRARY_H

#include "qkit/Runtime/Abi.h"
#include "qkit/Runtime/CApi.h"

namespace qkit {

/// `qkit-compile` defines one of these for the C API to read. Every field has
/// 64 bits.
struct LibraryModel {
  struct Variant {
    const char *target;
    /// An `InstructionSet`.
    int64_t instructions;
    CpuProgram program;
    /// The bytes of the workspace, or 0 if it has slots.
    int64_t fixedWorkspace;
  };

  qkit_signature signature;
  /// The best comes first.
  const Variant *variants;
  size_t variantCount;
};

inline constexpr const char *kLibraryModelSymbol = "qkitLibraryModel";
extern "C" const LibraryModel qkitLibraryModel;

} // namespace qkit

#endif // QKIT_RUNTIME_LIBRARY_H
