//===- TensorMapApi.cpp - Encoding tensor maps ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Driver.h"
#include "TensorMap.h"

#include <cstring>
#include <utility>

using namespace emulator;

static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap));

/// Checks and returns what both kinds of map have.
static TensorMap describe(CUtensorMapDataType type, cuuint32_t rank,
                          void *address, const cuuint64_t *sizes,
                          const cuuint64_t *strides, const cuuint32_t *steps,
                          CUtensorMapInterleave interleave) {
  checkArgument(type == CU_TENSOR_MAP_DATA_TYPE_UINT8 &&
                    interleave == CU_TENSOR_MAP_INTERLEAVE_NONE,
                "only plain bytes are emulated");
  TensorMap map = {TensorMap::validTag, rank, reinterpret_cast<Word>(address)};
  checkArgument(map.address % 16 == 0, "the address is not a multiple of 16");
  for (unsigned axis = 0; axis < rank; ++axis) {
    checkArgument(sizes[axis] > 0 && sizes[axis] <= Word(1) << 32,
                  "a size is out of range");
    checkArgument(steps[axis] > 0 && steps[axis] <= 8,
                  "a step is out of range");
    map.sizes[axis] = sizes[axis];
    map.steps[axis] = static_cast<uint8_t>(steps[axis]);
    map.strides[axis] = axis > 0 ? strides[axis - 1] : 1;
    checkArgument(axis == 0 || (map.strides[axis] % 16 == 0 &&
                                map.strides[axis] >=
                                    map.strides[axis - 1] * sizes[axis - 1]),
                  "a stride is too short, or not a multiple of 16");
  }
  return map;
}

static void store(TensorMap map, uint32_t rows, uint32_t rowBytes,
                  CUtensorMapSwizzle swizzle, CUtensorMap *result) {
  checkArgument(rows > 0 && rows <= (map.isIm2col ? 1024 : 256),
                "the box has too many rows");
  checkArgument((swizzle == CU_TENSOR_MAP_SWIZZLE_64B && rowBytes == 64) ||
                    (swizzle == CU_TENSOR_MAP_SWIZZLE_128B && rowBytes == 128),
                "only rows as wide as a swizzle of 64 or 128 are emulated");
  checkArgument(reinterpret_cast<Word>(result) % 64 == 0,
                "the map is not aligned");
  map.rows = rows;
  map.rowBytes = rowBytes;
  std::memcpy(result, &map, sizeof(map));
}

CUresult cuTensorMapEncodeTiled(
    CUtensorMap *result, CUtensorMapDataType type, cuuint32_t rank,
    void *address, const cuuint64_t *sizes, const cuuint64_t *strides,
    const cuuint32_t *box, const cuuint32_t *steps,
    CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
    CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  return serve({"cuTensorMapEncodeTiled"}, [&](Driver &) {
    checkArgument(rank == 2 && steps[1] == 1,
                  "only whole matrices are emulated");
    store(describe(type, rank, address, sizes, strides, steps, interleave),
          box[1], box[0], swizzle, result);
  });
}

CUresult cuTensorMapEncodeIm2col(
    CUtensorMap *result, CUtensorMapDataType type, cuuint32_t rank,
    void *address, const cuuint64_t *sizes, const cuuint64_t *strides,
    const int *lower, const int *upper, cuuint32_t channels, cuuint32_t pixels,
    const cuuint32_t *steps, CUtensorMapInterleave interleave,
    CUtensorMapSwizzle swizzle, CUtensorMapL2promotion,
    CUtensorMapFloatOOBfill) {
  return serve({"cuTensorMapEncodeIm2col"}, [&](Driver &) {
    checkArgument(rank == 4, "only images are emulated");
    TensorMap map =
        describe(type, rank, address, sizes, strides, steps, interleave);
    map.isIm2col = true;
    for (unsigned axis : {1, 2}) {
      int first = lower[axis - 1], last = upper[axis - 1];
      checkArgument(std::in_range<int8_t>(first) &&
                        std::in_range<int8_t>(last) &&
                        first < static_cast<int64_t>(sizes[axis]) + last,
                    "a corner is out of range");
      map.lower[axis] = static_cast<int8_t>(first);
      map.upper[axis] = static_cast<int8_t>(last);
    }
    store(map, pixels, channels, swizzle, result);
  });
}
