//===- SharedMatrix.cpp - An operand of wgmma -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "SharedMatrix.h"

#include "Error.h"

using namespace emulator;

SharedMatrix::SharedMatrix(Word descriptor, unsigned rows) : rows(rows) {
  auto getBytes = [=](unsigned bit) {
    return (descriptor >> bit & 0x3FFF) * 16;
  };
  unsigned swizzle = descriptor >> 62;
  start = getBytes(0);
  groupStride = getBytes(32);
  rowStride = swizzle ? 256 >> swizzle : 16;
  halfStride = swizzle ? 16 : getBytes(16);

  if (descriptor & ~Word(0xC000'3FFF'3FFF'3FFF))
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "descriptor 0x", std::hex, descriptor,
         " has reserved bits, or a base offset, which is not emulated");
  Word period = 8 * rowStride;
  if (swizzle &&
      (start % period + 32 > rowStride || (rows > 8 && groupStride % period)))
    fail(CUDA_ERROR_MISALIGNED_ADDRESS, "a matrix at ", start,
         " with a stride of ", groupStride, " is misaligned for a swizzle of ",
         rowStride, " bytes");
}
