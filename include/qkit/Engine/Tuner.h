//===- Tuner.h - Trials of a GPU's schedules ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_TUNER_H
#define QKIT_ENGINE_TUNER_H

#include "qkit/Engine/Compiler.h"

namespace qkit {

class ThreadPool;

/// The times are sums over the layers, each of which was timed by itself.
struct Tuning {
  int64_t layers, changedLayers;
  double secondsBefore, secondsAfter;
};

/// Times the first `trials` schedules of each layer on the device, and leaves
/// the best in the request's `ranks`. One compile tries a schedule of every
/// layer. It fails if any trial changes a bit.
Expected<Tuning> tuneSchedules(const Model &model, CompileRequest &request,
                               ArrayRef<Tensor> inputs, ThreadPool &pool,
                               unsigned trials);

} // namespace qkit

#endif // QKIT_ENGINE_TUNER_H
