//===- WeightsBlob.cpp - The constants of a compiled model ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "WeightsBlob.h"

#include "qkit/Runtime/Abi.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

static int64_t getAlignedSize(const Tensor &tensor) {
  return llvm::alignTo(tensor.getBytes().size(), kBufferAlignment);
}

int64_t WeightsBlob::appendConstant(const Tensor &tensor) {
  assert(bytes.empty() && "constants come first");
  constants.push_back(tensor);
  return std::exchange(constantBytes, constantBytes + getAlignedSize(tensor));
}

int64_t WeightsBlob::reserve(int64_t size, int64_t alignment) {
  size_t offset = llvm::alignTo(bytes.size(), alignment);
  bytes.resize(offset + size);
  return constantBytes + static_cast<int64_t>(offset);
}

int64_t WeightsBlob::append(StringRef data, int64_t alignment) {
  int64_t offset = reserve(std::ssize(data), alignment);
  llvm::copy(data, getBytes(offset).begin());
  return offset;
}

DenseResourceElementsAttr WeightsBlob::finish(MLIRContext *context) const {
  int64_t size = constantBytes + std::ssize(bytes);
  Memory memory = allocateMemory(size);
  if (!memory)
    return {};
  auto *next = reinterpret_cast<char *>(memory.get());
  for (const Tensor &tensor : constants) {
    char *end = llvm::copy(tensor.getBytes(), next);
    next += getAlignedSize(tensor);
    std::fill(end, next, 0);
  }
  llvm::copy(bytes, next);
  return createResource(
      RankedTensorType::get(size, IntegerType::get(context, 8)), "weights",
      Tensor(ElementKind::U8, size, memory));
}
