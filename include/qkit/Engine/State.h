//===- State.h - What a model keeps from call to call ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_STATE_H
#define QKIT_ENGINE_STATE_H

#include "qkit/Engine/Session.h"

namespace qkit {

/// The values of a model's tied inputs, for one stream of calls. It belongs to
/// no session, and serves one call at a time. Copies share their elements,
/// and no call writes to memory that is shared.
class State {
public:
  /// Returns the state in which `model` starts. For `run`, that must be the
  /// model of `Session::getStateful`.
  static Expected<State> create(const Model &model, int64_t batch);
  /// Takes one tensor for each tied input, in order.
  explicit State(ArrayRef<Tensor> tensors)
      : tensors(tensors), rooms(tensors.size()) {}

  ArrayRef<Tensor> getTensors() const { return tensors; }

  /// Returns all inputs of `model`, given those that are not tied.
  Expected<SmallVector<Tensor>> complete(const Model &model,
                                         ArrayRef<Tensor> given) const;
  /// Takes its next values from all `outputs` of a call.
  void advance(const Model &model, ArrayRef<Tensor> outputs);

  /// Takes and returns the tensors that are not tied. If it fails, the state
  /// stays as it was.
  Expected<SmallVector<Tensor>> run(Session &session, ArrayRef<Tensor> given);

private:
  Expected<Tensor> grow(size_t number, ArrayRef<int64_t> shape);

  SmallVector<Tensor> tensors;

  /// For each of those that grows in place, the bytes that it has room for.
  SmallVector<size_t> rooms;

  /// The other tied outputs of the last two calls, whose memory takes turns.
  SmallVector<Tensor> last, spare;
};

/// Returns `model` as `qkit-round-caches` leaves it, if that changes anything.
Expected<std::optional<Model>> roundCaches(const Model &model);

/// Returns `model` with more ties, by the numbers of their inputs. The shapes
/// in `ties` are not read.
Expected<Model> tieInputs(const Model &model,
                          const std::map<size_t, Tie> &ties);

} // namespace qkit

#endif // QKIT_ENGINE_STATE_H
