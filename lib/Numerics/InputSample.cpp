//===- InputSample.cpp - A bounded sample of a model's inputs -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Numerics/InputSample.h"

#include "llvm/ADT/SmallSet.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

using namespace qkit;

uint64_t qkit::hashContent(ArrayRef<Tensor> inputs) {
  std::string digest;
  for (const Tensor &input : inputs)
    digest += llvm::formatv("{0}{1}{2};", stringifyKind(input.getKind()),
                            formatShape(input.getShape()),
                            llvm::xxh3_64bits(input.getBytes()));
  return llvm::xxh3_64bits(digest);
}

static std::vector<Tensor> copy(ArrayRef<Tensor> inputs) {
  std::vector<Tensor> copies;
  for (const Tensor &input : inputs)
    std::copy_n(input.data(), input.getBytes().size(),
                copies.emplace_back(input.getKind(), input.getShape()).data());
  return copies;
}

void InputSample::offer(ArrayRef<Tensor> inputs) {
  uint64_t hash = hashContent(inputs);
  if (hash > ceiling || calls.contains(hash))
    return;
  calls[hash] = copy(inputs);
  trim();
}

void InputSample::merge(const InputSample &other) {
  for (const auto &call : other.calls)
    calls.insert(call);
  ceiling = std::min(ceiling, other.ceiling);
  trim();
}

void InputSample::trim() {
  size_t count = 0, bytes = 0;
  for (const auto &[hash, inputs] : calls) {
    ++count;
    for (const Tensor &input : inputs)
      bytes += input.getBytes().size();
    size_t room = count <= kFewCalls ? kMaxBytesOfFew : kMaxBytes;
    if (count > kMaxCalls || (count > 1 && bytes > room)) {
      ceiling = std::min(ceiling, hash - 1);
      break;
    }
  }
  calls.erase(calls.upper_bound(ceiling), calls.end());
}

std::vector<ArrayRef<Tensor>> InputSample::getCalls() const {
  auto inputs = llvm::make_second_range(calls);
  return {inputs.begin(), inputs.end()};
}

bool ExtremeInputs::isBeaten(size_t record, float measure,
                             ArrayRef<Tensor> inputs) const {
  const auto &[best, holder] = records[record];
  return measure > best ||
         (measure == best && hashContent(inputs) < hashContent(holder));
}

void ExtremeInputs::offer(ArrayRef<float> measures, ArrayRef<Tensor> inputs) {
  // Records share one copy.
  std::vector<Tensor> copies;
  for (auto [index, measure] : llvm::enumerate(measures)) {
    if (index < records.size() && !isBeaten(index, measure, inputs))
      continue;
    if (copies.empty())
      copies = copy(inputs);
    records.resize(std::max(records.size(), index + 1));
    // Adding 0 leaves no zero with a sign.
    records[index] = {measure + 0.0F, copies};
  }
}

void ExtremeInputs::merge(const ExtremeInputs &other) {
  for (auto [index, record] : llvm::enumerate(other.records)) {
    if (index == records.size())
      records.push_back(record);
    else if (isBeaten(index, record.measure, record.inputs))
      records[index] = record;
  }
}

std::vector<ArrayRef<Tensor>> ExtremeInputs::getCalls() const {
  llvm::SmallSet<uint64_t, 16> hashes;
  std::vector<ArrayRef<Tensor>> calls;
  for (const Record &record : records)
    if (hashes.insert(hashContent(record.inputs)).second)
      calls.emplace_back(record.inputs);
  return calls;
}
