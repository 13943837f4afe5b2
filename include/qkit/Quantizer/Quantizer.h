//===- Quantizer.h - From a float model to an integer one -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_QUANTIZER_H
#define QKIT_QUANTIZER_QUANTIZER_H

#include "qkit/Engine/Session.h"
#include "qkit/Numerics/Statistics.h"

namespace qkit {

/// Runs a compiled model on samples, and keeps only statistics of its tensors.
class Calibrator {
public:
  static Expected<Calibrator> create(const Model &model, int64_t threads);

  /// Takes a batch, as `Session::run` does.
  llvm::Error observe(ArrayRef<Tensor> inputs);

  /// Fails if there were no samples.
  Expected<Statistics> getStatistics() const;

private:
  explicit Calibrator(std::unique_ptr<Session> session)
      : session(std::move(session)) {}
  llvm::Error observeTogether(ArrayRef<Tensor> inputs, int64_t sampleCount);

  /// Its model returns every tensor to observe, under that tensor's name.
  std::unique_ptr<Session> session;
  Statistics statistics;
};

struct QuantizeOptions;

/// Attaches `statistics` to the model, and runs `qkit-to-int8`.
Expected<Model> quantize(const Model &model, const Statistics &statistics,
                         const QuantizeOptions &options);

} // namespace qkit

#endif // QKIT_QUANTIZER_QUANTIZER_H
