//===- Calibrator.h - Gathers statistics ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_CALIBRATOR_H
#define QKIT_QUANTIZER_CALIBRATOR_H

#include "qkit/Engine/Session.h"
#include "qkit/Numerics/Statistics.h"

namespace qkit {

/// Runs a compiled model on samples, and keeps only statistics of its tensors
/// and a bounded choice of the samples.
class Calibrator {
public:
  /// Observes every tensor that quantization may round.
  static Expected<Calibrator> create(const Model &model, int64_t threads);

  /// The same, on the threads of a session for the model that has this stage.
  static Expected<Calibrator> create(const Model &stage, const Session &whole);

  /// Runs nothing, and only keeps samples, for `quantizesLayerwise`.
  static Calibrator createForSamples(const Model &model);

  /// Takes a batch, as `Session::run` does. If the model has a state, the
  /// untied inputs of any later calls follow.
  llvm::Error observe(ArrayRef<Tensor> inputs);

  /// Returns what has been observed, and starts afresh. Errors count the
  /// samples from `nextSample` on.
  Statistics take(int64_t nextSample = 0);

  /// Returns what starts the keys of a stage's tensors.
  static std::string getPrefix(size_t stage) {
    return "stage" + std::to_string(stage) + "/";
  }

private:
  Calibrator() = default;
  static Expected<Calibrator> createForStages(const Model &model,
                                              int64_t threads);
  /// Returns the model that the session is to run.
  Expected<Model> chooseTensors(const Model &model);
  llvm::Error observeStages(ArrayRef<Tensor> sequence);
  llvm::Error observeSequence(ArrayRef<Tensor> sequence);
  llvm::Error observeSample(ArrayRef<Tensor> inputs);

  class Call;

  /// Its model returns every tensor to observe.
  std::unique_ptr<Session> session;

  /// Set instead of that if only samples are kept.
  std::optional<Model> sampled;
  std::vector<std::string> keys;
  std::vector<std::optional<Fingerprint>> layers;
  /// The tensors whose extremes keep their inputs.
  SmallVector<size_t> watched;
  /// For a model with stages. One that has no layers has none.
  std::vector<std::unique_ptr<Calibrator>> stages;
  Statistics statistics;
  int64_t firstSample = 0;
};

/// Returns whether a stage has anything for the quantizer.
bool hasLayers(const Model &stage);

/// Returns the float tensors that hold values which no earlier tensor does.
SmallVector<Value> getObservable(FuncOp function);

/// Returns that of the float layer which computes `tensor`, if one does.
std::optional<Fingerprint> getFingerprint(Value tensor);

/// Returns whether the first axis of `inputs` is a batch, whose samples may be
/// run one by one. Where the graph does not show it, this tries them both ways.
Expected<bool> hasSeparateSamples(const Model &model, ArrayRef<Tensor> inputs);

/// Returns the key of a tensor's statistics. It is the tensor's name, with a
/// mark of any equalization, whose statistics would be in other units.
std::string getStatisticsKey(Value tensor);

/// Returns the masks of attention, the scores that they were applied to,
/// probabilities that may be NaN, and tensors with infinities filled in. None
/// of these is ever rounded.
llvm::DenseSet<Value> findMasked(FuncOp function);

} // namespace qkit

#endif // QKIT_QUANTIZER_CALIBRATOR_H
