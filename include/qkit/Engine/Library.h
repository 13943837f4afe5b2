//===- Library.h - A model, compiled ahead of time ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_LIBRARY_H
#define QKIT_ENGINE_LIBRARY_H

#include "qkit/Engine/Model.h"
#include "qkit/Schedule/Target.h"

namespace qkit {

/// How each header starts.
inline constexpr StringRef kHeaderMark = "// Written by qkit-compile.";

struct LibraryRequest {
  enum class Format { Object, Assembly, LlvmIr };

  /// The start of every symbol.
  std::string name;
  /// For CPUs or for GPUs, in any order.
  SmallVector<const Target *> targets;
  /// `x86_64` or `aarch64`. If empty, that of the targets, or else the host's.
  std::string architecture;
  /// Empty, or one for each input, as `qkit-specialize-shapes` takes them.
  SmallVector<std::string> shapes;
  Format format = Format::Object;
};

struct Library {
  std::string code, header;
};

/// Compiles a model for each target, and joins them with their weights and the
/// runtime into one object. Only the functions of its header are visible, so a
/// program can have any number of them, from any versions of qkit.
Expected<Library> compileLibrary(const Model &model,
                                 const LibraryRequest &request);

/// Returns targets with which a library runs on any CPU of `architecture`, or
/// if that is empty, of the host's.
SmallVector<StringRef> getDefaultTargets(StringRef architecture);

} // namespace qkit

#endif // QKIT_ENGINE_LIBRARY_H
