//===- Samples.h - Running models on samples ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_SAMPLES_H
#define QKIT_QUANTIZER_SAMPLES_H

#include "qkit/Engine/Session.h"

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

/// Returns the samples of the most common shapes, so that a model compiles
/// once. The length of a list does not matter to that.
std::vector<ArrayRef<Tensor>> keepCommonestShape(const Model &model,
                                                 Samples samples);

} // namespace qkit

#endif // QKIT_QUANTIZER_SAMPLES_H
