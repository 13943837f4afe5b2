//===- InputSample.cpp - A bounded sample of a model's inputs -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Numerics/InputSample.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

using namespace qkit;

static uint64_t hashContent(ArrayRef<Tensor> inputs) {
  std::string digest;
  for (const Tensor &input : inputs)
    digest += llvm::formatv("{0}{1}{2};", stringifyKind(input.getKind()),
                            formatShape(input.getShape()),
                            llvm::xxh3_64bits(input.getBytes()));
  return llvm::xxh3_64bits(digest);
}

void InputSample::offer(ArrayRef<Tensor> inputs) {
  uint64_t hash = hashContent(inputs);
  if (hash > ceiling || calls.contains(hash))
    return;
  std::vector<Tensor> &copies = calls[hash];
  for (const Tensor &input : inputs) {
    Tensor &copy = copies.emplace_back(input.getKind(), input.getShape());
    std::copy_n(input.data(), input.getBytes().size(), copy.data());
  }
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
    if (count > kMaxCalls || (count > 1 && bytes > kMaxBytes)) {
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
