//===- Compiler.h - From a model to machine code --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_COMPILER_H
#define QKIT_ENGINE_COMPILER_H

#include "qkit/Engine/Model.h"
#include "qkit/Engine/Signature.h"
#include "qkit/Schedule/Schedule.h"

namespace qkit {

/// One kernel, described for a profile.
struct Step {
  std::string node, sourceType, ops, schedule;
  Shape shape;
  /// Those of a layer's input.
  int inputBits;
  /// Whether it is a layer with a schedule, and so has a rank.
  bool isScheduled;

  /// Whether it runs inside the next step, whose time then includes its own.
  bool isStreamed;

  template <typename Archive>
  void archive(Archive &fields) {
    fields(node, sourceType, ops, schedule, shape, inputBits, isScheduled,
           isStreamed);
  }
};

/// The names of layers' nodes, and their schedules.
using NamedSchedules = std::vector<std::pair<std::string, Schedule>>;

/// What running a compiled model takes, besides its code and weights.
struct ProgramInfo {
  Signature signature;
  std::vector<Step> steps;
  NamedSchedules schedules;
  /// For each result, the last step that writes or reads it.
  std::vector<int64_t> lastUses;
  /// The sizes of the parts of the weights, which `qkit.segments` gave.
  std::vector<int64_t> segmentBytes;

  /// The names of the model's blobs whose addresses come before those.
  std::vector<std::string> sharedBlobs;
  int64_t threadBytes = 0;

  template <typename Archive>
  void archive(Archive &fields) {
    fields(signature, steps, schedules, lastUses, segmentBytes, sharedBlobs,
           threadBytes);
  }
};

/// A compiled model as plain data.
struct ProgramImage {
  /// Returns the parts of `weights`, not copied.
  SmallVector<Tensor, 0> getSegments() const;

  /// Returns the segments that come before those, which are the model's own.
  SmallVector<Tensor, 0> getShared(const Model &model) const;

  ProgramInfo info;
  /// The host's relocatable object, and for a GPU the kernels.
  std::string object, ptx;
  Tensor weights;
};

struct CompileRequest {
  /// The schedules are those of `target`, and the instructions of `machine`.
  const Target &target, &machine;
  /// Empty, or one for each input, as `qkit-specialize-shapes` takes them.
  SmallVector<std::string> shapes;
  /// Whether kernels may be fused through rings of rows.
  bool streamsRows = true;
  /// For a program that will run only a few times.
  bool isHasty = false;
  /// Those of other programs, whose packed weights this one should share.
  NamedSchedules preferred = {};
  /// Whether it need serve only those shapes, but for their batch and lists.
  bool fixesLengths = false;

  /// As `qkit-schedule` takes them.
  SmallVector<unsigned> ranks = {};
};

/// Needs no more of the host than its architecture.
Expected<ProgramImage> compileModel(const Model &model,
                                    const CompileRequest &request);

/// Returns the size of the batch in inputs of these shapes, or 1.
int64_t findBatch(const Model &model, ArrayRef<std::string> shapes);

SmallVector<std::string> spellShapes(ArrayRef<Tensor> inputs);

} // namespace qkit

#endif // QKIT_ENGINE_COMPILER_H
