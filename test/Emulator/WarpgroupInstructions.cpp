//===- WarpgroupInstructions.cpp - wgmma ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// Warp `w` of four holds rows `16 * w` to `16 * w + 15` of the 64 x N sums.
// Each four registers hold eight more columns, laid out like the sums of mma.
//
//===----------------------------------------------------------------------===//

#include "Instructions.h"

#include <cstring>

using namespace emulator;

constexpr unsigned depth = 32, maxColumns = 256;

/// Returns the value of an operand, which all lanes must agree on.
static Word getUniform(Warp &warp, Register index, Word mask) {
  Word value = warp[index][0] & mask;
  warp.forEachLane(allLanes, [&](unsigned lane) {
    if ((warp[index][lane] & mask) != value)
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
           "an operand of wgmma differs within the warp");
  });
  warp.products.sign(value);
  return value;
}

/// Starts to read all the matrix, and widens `rows` rows from `firstRow` on.
static void load(Warp &warp, const SharedMatrix &matrix, Type type,
                 unsigned firstRow, unsigned rows, int16_t *values) {
  constexpr unsigned size = SharedMemory::chunkSize;
  int16_t signBit = type.signBit;
  int offset = -int(firstRow * depth);
  matrix.forEachChunk([&](Word address) {
    const std::byte *chunk =
        warp.block.shared.startAsyncRead(address, warp.index);
    if (unsigned(offset) < rows * depth) {
      uint8_t bytes[size];
      std::memcpy(bytes, chunk, size);
      for (unsigned i = 0; i < size; ++i)
        values[offset + i] = (bytes[i] ^ signBit) - signBit;
    }
    offset += size;
  });
}

static void accumulate(Warp &warp, const std::vector<Register> &accumulators,
                       const int16_t *a, const int16_t *b, bool adds,
                       bool saturates) {
  for (size_t i = 0; i < accumulators.size(); ++i) {
    const int16_t *rows = a + i / 2 % 2 * 8 * depth;
    const int16_t *columns = b + (i / 4 * 8 + i % 2) * depth;
    Lanes &sums = warp[accumulators[i]];
    if (!adds)
      sums.fill(0);
    for (size_t column = 0; column < 4; ++column)
      for (size_t row = 0; row < 8; ++row) {
        int32_t product = 0;
        for (size_t k = 0; k < depth; ++k)
          product += rows[row * depth + k] * columns[2 * column * depth + k];
        Word &sum = sums[4 * row + column];
        sum = int64_t(int32_t(sum)) + product;
      }
    if (saturates)
      for (Word &sum : sums)
        sum = s32.saturate(static_cast<int64_t>(sum));
  }
}

static unsigned takeColumns(Statement &statement) {
  for (unsigned columns = 8; columns <= maxColumns;
       columns += columns < 32 ? 8 : 16)
    if (statement.take("m64n" + std::to_string(columns) + "k32"))
      return columns;
  refuse("this wgmma lacks a shape for 8-bit integers, such as .m64n8k32");
}

static Action decodeMultiply(Statement &statement) {
  unsigned columns = takeColumns(statement);
  bool saturates = statement.take("satfinite");
  statement.require("s32");
  Type aType = statement.takeType(), bType = statement.takeType();
  if (aType.width != 8 || bType.width != 8)
    refuse("wgmma is only emulated for u8 and s8");
  std::vector<Register> accumulators = statement.takeResults(columns / 2);
  Register aDescriptor = statement.takeSource(),
           bDescriptor = statement.takeSource(), adds = statement.takeSource();
  return [=](Warp &warp, LaneMask) {
    if ((warp.index / 4 + 1) * 4 * warpSize > warp.block.shape.count())
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "wgmma needs a whole warpgroup");
    SharedMatrix a(getUniform(warp, aDescriptor, ~Word(0)), 64),
        b(getUniform(warp, bDescriptor, ~Word(0)), columns);
    warp.products.start(accumulators, a, b);
    alignas(32) int16_t aValues[16 * depth], bValues[maxColumns * depth];
    load(warp, a, aType, warp.index % 4 * 16, 16, aValues);
    load(warp, b, bType, 0, columns, bValues);
    accumulate(warp, accumulators, aValues, bValues, getUniform(warp, adds, 1),
               saturates);
  };
}

/// A warp starts with all the registers that the kernel's directives allow.
static Action decodeRegisterTrade(Statement &statement) {
  statement.requireSpecificTarget(90);
  statement.require("sync");
  statement.require("aligned");
  statement.require("u32");
  bool increases = statement.requireAny({"dec", "inc"});
  Word count = statement.takeLiteral();
  if (count < 24 || count > 256 || count % 8 != 0)
    refuse("a thread cannot have ", count, " registers");
  return [=](Warp &warp, LaneMask) {
    const Kernel &kernel = warp.block.kernel;
    if (!kernel.maxBlock || !kernel.residentBlocks)
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
           "setmaxnreg needs .maxntid and .minnctapersm");
    Word first =
        (64 << 10) / (kernel.maxBlock->count() * kernel.residentBlocks) / 8 * 8;
    if (increases ? count < first : count > first)
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
           "setmaxnreg goes the wrong way from ", first, " registers");
    warp.products.sign(count);
    warp.block.borrowedRegisters += static_cast<int>(count - first);
  };
}

Action emulator::decodeWarpgroup(Statement &statement) {
  if (statement.is("setmaxnreg"))
    return decodeRegisterTrade(statement);
  if (!statement.is("wgmma"))
    return {};
  statement.requireSpecificTarget(90);
  statement.require("sync");
  statement.require("aligned");
  if (statement.take("fence"))
    return [](Warp &warp, LaneMask) { warp.products.fence(); };
  if (statement.take("commit_group"))
    return [](Warp &warp, LaneMask) { warp.products.commit(); };
  if (statement.take("wait_group"))
    return [keptGroups = statement.takeLiteral()](Warp &warp, LaneMask) {
      warp.products.wait(keptGroups);
    };
  statement.require("mma_async");
  return decodeMultiply(statement);
}
