//===- Bags.cpp - Checking where bags start and end -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Runtime/Abi.h"

#include "Linux.h"

using namespace qkit;
using enum Fault::Kind;

template <typename T>
static Fault addUpLengths(const T *lengths, const BagList &list,
                          int64_t *boundaries) {
  for (int64_t bag = 0, end = 0; bag < list.bags; ++bag) {
    int64_t length = lengths[bag];
    if (length < 0 || length > list.indices - end)
      return {length < 0 ? NegativeLength : LengthTooLong, bag, length,
              list.indices};
    boundaries[bag + 1] = end += length;
  }
  return {};
}

template <typename T>
static Fault copyOffsets(const T *offsets, const BagList &list,
                         int64_t *boundaries) {
  if (list.bags > 0)
    boundaries[list.bags] = list.indices;
  for (int64_t i = 0, previous = 0; i < list.bags + list.hasEnd; ++i) {
    int64_t offset = offsets[i];
    if (i == 0 && offset != 0)
      return {FirstOffsetNotZero, i, offset};
    if (offset < previous)
      return {OffsetGoesBack, i, offset, previous};
    if (offset > list.indices)
      return {OffsetTooLarge, i, offset, list.indices};
    boundaries[i] = previous = offset;
  }
  return {};
}

template <typename T>
static Fault locateBags(const BagList &list, int64_t *boundaries) {
  if (list.weights != list.indices)
    return {WeightsMiscounted, 0, list.weights, list.indices};
  const auto *segments = static_cast<const T *>(list.segments);
  Fault fault = list.areOffsets ? copyOffsets(segments, list, boundaries)
                                : addUpLengths(segments, list, boundaries);
  if (fault.kind == None && boundaries[list.bags] != list.indices)
    return {BagsFallShort, list.bags, boundaries[list.bags], list.indices};
  return fault;
}

const int64_t *qkit::qkitLocateBags(RunContext *context, int64_t step,
                                    const BagList *list) {
  context->step = step;
  void *block = calloc(list->bags + 2, sizeof(int64_t));
  if (!block) {
    qkitReport(context, NoMemory, 0, list->bags, 0);
    return nullptr;
  }
  *static_cast<void **>(block) = context->lastBlock;
  context->lastBlock = block;
  int64_t *boundaries = static_cast<int64_t *>(block) + 1;
  auto [kind, position, value, limit] =
      list->segmentSize == 4 ? locateBags<int32_t>(*list, boundaries)
                             : locateBags<int64_t>(*list, boundaries);
  if (kind != None)
    qkitReport(context, kind, position, value, limit);
  return boundaries;
}
