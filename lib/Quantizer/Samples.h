//===- Samples.h - Running models on samples ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_SAMPLES_H
#define QKIT_QUANTIZER_SAMPLES_H

#include "qkit/Engine/Session.h"

#include <set>

namespace qkit {

/// Each element has a tensor for each of a model's inputs.
using Samples = ArrayRef<ArrayRef<Tensor>>;

/// Returns a session for a few runs on this host, or passes on the failure to
/// make `model`.
Expected<std::unique_ptr<Session>> startSession(Expected<Model> model,
                                                int64_t threads);

/// Returns the first dimension of the first input that counts samples.
int64_t countSamples(const Model &model, ArrayRef<Tensor> inputs);

/// Calls `visit(inputs, number of samples)` for one sample of a batch at a
/// time, since all of its tensors will be in memory at once. A batch that the
/// model cannot take apart is visited whole.
llvm::Error
forEachSample(Session &session, ArrayRef<Tensor> inputs,
              function_ref<llvm::Error(ArrayRef<Tensor>, int64_t)> visit);

/// Returns each sample of a batch as a call, or if the graph does not show that
/// they stay apart, the whole. It compiles nothing.
std::vector<SmallVector<Tensor>> splitBatch(const Model &model,
                                            ArrayRef<Tensor> inputs);

/// Limits the shapes among some samples, since each takes a compile for each
/// attempt. Only the sizes that kernels must know matter to that, such as an
/// image's height.
class ShapeFilter {
public:
  /// Finds those sizes with the first of the `samples`.
  ShapeFilter(const Model &model, Samples samples);

  /// Admits the commonest shapes until they have `enough` of the samples, and
  /// returns all that they have, in order.
  std::vector<ArrayRef<Tensor>> takeCommonest(Samples samples, size_t enough);
  /// The same, for the first few shapes that are not admitted yet.
  std::vector<ArrayRef<Tensor>> takeFirst(Samples samples, size_t newShapes);

private:
  /// Samples with the same key share a program.
  using Key = Shape;
  Key getKey(ArrayRef<Tensor> sample) const;

  /// Those of the inputs, with `kDynamic` for what a program leaves free.
  SmallVector<Shape> compiled;
  std::set<Key> admitted;
};

} // namespace qkit

#endif // QKIT_QUANTIZER_SAMPLES_H
