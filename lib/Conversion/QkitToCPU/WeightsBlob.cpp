//===- WeightsBlob.cpp - The constants of a compiled model ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "WeightsBlob.h"

#include "qkit/Dialect/IR/QkitOps.h"
#include "qkit/Runtime/Abi.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::cpu;

int64_t WeightsBlob::reserve(int64_t size, int64_t alignment) {
  assert(last.empty() && "the end of the blob is taken");
  size_t offset = llvm::alignTo(bytes.size(), alignment);
  bytes.resize(offset + size);
  return static_cast<int64_t>(offset);
}

int64_t WeightsBlob::append(StringRef data, int64_t alignment) {
  int64_t offset = reserve(std::ssize(data), alignment);
  llvm::copy(data, bytes.begin() + offset);
  return offset;
}

int64_t WeightsBlob::getSize() const {
  return last.empty()
             ? std::ssize(bytes)
             : last.back().first + std::ssize(last.back().second.getBytes());
}

int64_t WeightsBlob::appendLast(const Tensor &tensor) {
  return last.emplace_back(llvm::alignTo(getSize(), kBufferAlignment), tensor)
      .first;
}

DenseResourceElementsAttr WeightsBlob::finish(MLIRContext *context) const {
  Memory memory = allocateMemory(getSize());
  if (!memory)
    return {};
  auto *data = reinterpret_cast<char *>(memory.get());
  char *end = llvm::copy(bytes, data);
  for (const auto &[offset, tensor] : last) {
    std::fill(end, data + offset, 0);
    end = llvm::copy(tensor.getBytes(), data + offset);
  }
  return createResource(
      RankedTensorType::get(getSize(), IntegerType::get(context, 8)), "weights",
      Tensor(ElementKind::U8, getSize(), memory));
}
