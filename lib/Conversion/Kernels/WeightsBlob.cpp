//===- WeightsBlob.cpp - The constants of a compiled model ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "WeightsBlob.h"

#include "qkit/Runtime/Abi.h"

#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

int64_t Segment::reserve(int64_t size, int64_t alignment) {
  size_t offset = llvm::alignTo(bytes.size(), alignment);
  bytes.resize(offset + size);
  return static_cast<int64_t>(offset);
}

int64_t WeightsBlob::addShared() {
  assert(constants.empty() && segments.empty() &&
         "shared resources come first");
  return count++;
}

int64_t WeightsBlob::addConstant(const Tensor &tensor) {
  assert(segments.empty() && "constants come first");
  constants.push_back(tensor);
  return count++;
}

Segment &WeightsBlob::addSegment() { return segments.emplace_back(count++); }

const Segment *WeightsBlob::findTwin(Segment &segment) {
  // A layer in a group is packed only when the group's last one is launched.
  ArrayRef<char> bytes = segment.getBytes();
  if (bytes.empty())
    return nullptr;
  // The map keeps the largest keys for itself.
  uint64_t hash = llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size())) >> 1;
  auto [found, isNew] = byHash.try_emplace(hash, &segment);
  if (isNew || !bytes.equals(found->second->getBytes()))
    return nullptr;
  segment.clear();
  return found->second;
}

LogicalResult WeightsBlob::attachTo(Operation *module) {
  SmallVector<ArrayRef<char>> parts;
  for (const Tensor &tensor : constants)
    parts.emplace_back(tensor.getBytes().data(), tensor.getBytes().size());
  for (Segment &segment : segments)
    parts.push_back(segment.getBytes());
  SmallVector<int64_t> sizes;
  for (ArrayRef<char> part : parts)
    sizes.push_back(llvm::alignTo(part.size(), kBufferAlignment));

  int64_t total = llvm::sum_of(sizes);
  Memory memory = allocateMemory(total);
  if (!memory)
    return module->emitError("not enough memory for the packed weights");
  auto *next = reinterpret_cast<char *>(memory.get());
  for (auto [part, size] : llvm::zip_equal(parts, sizes)) {
    char *end = llvm::copy(part, next);
    next += size;
    std::fill(end, next, 0);
  }
  Builder builder(module);
  module->setAttr(
      kWeightsAttr,
      createResource(RankedTensorType::get(total, builder.getI8Type()),
                     "weights", Tensor(ElementKind::U8, total, memory)));
  module->setAttr(kSegmentsAttr, builder.getDenseI64ArrayAttr(sizes));
  return success();
}
