//===- InputSample.h - A bounded sample of a model's inputs ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_INPUTSAMPLE_H
#define QKIT_NUMERICS_INPUTSAMPLE_H

#include "qkit/Numerics/Tensor.h"

#include <map>
#include <vector>

namespace qkit {

/// Returns a hash of the types, shapes and elements of a call's inputs.
uint64_t hashContent(ArrayRef<Tensor> inputs);

/// Keeps the inputs of some calls of a model: the longest run of them, in the
/// order of their content's hash, that fits the limits. The first is kept
/// whatever its size, and equal calls count once.
///
/// The choice looks random, yet depends only on the set of calls. For that, a
/// call that did not fit bars all later ones in that order, even small ones
/// that would: otherwise a part of the set could keep what the whole does not.
class InputSample {
public:
  static constexpr size_t kMaxCalls = 128;
  static constexpr size_t kMaxBytes = 40'000'000;
  /// Fewer calls than this leave too few to judge by, so they may take more.
  static constexpr size_t kFewCalls = 32, kMaxBytesOfFew = 4 * kMaxBytes;

  InputSample() = default;
  /// Starts a sample that bars every hash above `ceiling`.
  explicit InputSample(uint64_t ceiling) : ceiling(ceiling) {}

  /// Copies the inputs if they are kept.
  void offer(ArrayRef<Tensor> inputs);
  void merge(const InputSample &other);

  /// Returns the inputs of each kept call, in the order of their hashes.
  std::vector<ArrayRef<Tensor>> getCalls() const;
  uint64_t getCeiling() const { return ceiling; }

private:
  void trim();

  std::map<uint64_t, std::vector<Tensor>> calls;
  uint64_t ceiling = UINT64_MAX;
};

/// Keeps, for each of a few measures, the inputs of the call that had the
/// greatest. A rare input that matters is then among those to judge by. Of
/// equals, the lower hash wins, so that the choice depends only on the set of
/// calls.
class ExtremeInputs {
public:
  struct Record {
    float measure;
    std::vector<Tensor> inputs;
  };

  ExtremeInputs() = default;
  explicit ExtremeInputs(std::vector<Record> records)
      : records(std::move(records)) {}

  /// Copies the inputs if they set a record.
  void offer(ArrayRef<float> measures, ArrayRef<Tensor> inputs);
  void merge(const ExtremeInputs &other);

  ArrayRef<Record> getRecords() const { return records; }
  /// Returns the inputs of each such call once, in the order of the records.
  std::vector<ArrayRef<Tensor>> getCalls() const;

private:
  bool isBeaten(size_t record, float measure, ArrayRef<Tensor> inputs) const;

  std::vector<Record> records;
};

} // namespace qkit

#endif // QKIT_NUMERICS_INPUTSAMPLE_H
