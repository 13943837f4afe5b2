//===- MatrixInstructions.cpp - ldmatrix and mma --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// A matrix is spread over the warp in tiles of 8 rows by 16 bytes, one tile to
// a register: lane `4 * row + i` holds word `i` of that row. With the tiles
// named by their register,
//
//     A (16 x K)    B (8 x K, transposed)
//     a0 a2         b0 b1
//     a1 a3
//
// The same lane holds columns `2 * i` and `2 * i + 1` of the 16 x 8 sums: of
// `row` in c0 and c1, and of `row + 8` in c2 and c3.
//
//===----------------------------------------------------------------------===//

#include "Instructions.h"
#include "StateSpace.h"

#include <cstring>

using namespace emulator;

static Action decodeLoadMatrix(Statement &statement) {
  statement.require("m8n8");
  statement.require("b16");
  bool transposes = statement.take("trans");
  Space space = statement.takeAny({"shared", "shared::cta"}) ? Space::Shared
                                                             : Space::Generic;
  std::vector<Register> results = statement.takeResults(
      size_t(1) << statement.requireAny({"x1", "x2", "x4"}));
  Address address = statement.takeAddress();
  Word window = space == Space::Generic ? getWindow(Space::Shared) : 0;
  return [=](Warp &warp, LaneMask) {
    // Lane `8 * tile + row` gives the address of that row.
    uint16_t rows[warpSize][8];
    warp.forEachLane(
        allLanes >> (warpSize - 8 * results.size()), [&](unsigned lane) {
          Word start = address.compute(warp[address.base][lane]) - window;
          std::memcpy(
              rows[lane],
              access(warp, lane, Space::Shared, start, 16, Access::Read), 16);
        });
    for (size_t tile = 0; tile < results.size(); ++tile) {
      auto get = [&](unsigned row, unsigned column) -> Word {
        return transposes ? rows[8 * tile + column][row]
                          : rows[8 * tile + row][column];
      };
      for (unsigned lane = 0; lane < warpSize; ++lane)
        warp[results[tile]][lane] =
            get(lane / 4, lane % 4 * 2) | get(lane / 4, lane % 4 * 2 + 1) << 16;
    }
  };
}

namespace {
/// Rows of 32 bytes. Those of m16n8k16 are half zeros.
template <size_t Rows>
using Fragment = std::array<std::array<uint32_t, 8>, Rows>;
using Products = std::array<std::array<int32_t, 8>, 16>;
} // namespace

template <size_t Rows>
static Fragment<Rows> gather(Warp &warp, const std::vector<Register> &tiles) {
  constexpr size_t tileRows = Rows / 8;
  Fragment<Rows> matrix = {};
  for (size_t tile = 0; tile < tiles.size(); ++tile)
    for (unsigned lane = 0; lane < warpSize; ++lane)
      matrix[tile % tileRows * 8 + lane / 4][tile / tileRows * 4 + lane % 4] =
          warp[tiles[tile]][lane];
  return matrix;
}

template <size_t Rows>
static std::array<int16_t, Rows * 32> widen(const Fragment<Rows> &matrix,
                                            bool isSigned) {
  auto bytes = std::bit_cast<std::array<uint8_t, Rows * 32>>(matrix);
  int16_t signBit = isSigned ? 128 : 0;
  std::array<int16_t, Rows * 32> values;
  for (size_t i = 0; i < bytes.size(); ++i)
    values[i] = (bytes[i] ^ signBit) - signBit;
  return values;
}

static Products multiplyBytes(const std::array<int16_t, 16 * 32> &a,
                              const std::array<int16_t, 8 * 32> &b) {
  Products products;
  for (unsigned row = 0; row < 16; ++row)
    for (unsigned column = 0; column < 8; ++column) {
      int32_t sum = 0;
      for (unsigned k = 0; k < 32; ++k)
        sum += a[32 * row + k] * b[32 * column + k];
      products[row][column] = sum;
    }
  return products;
}

static Products multiplyBits(const Fragment<16> &a, const Fragment<8> &b) {
  Products products = {};
  for (unsigned row = 0; row < 16; ++row)
    for (unsigned column = 0; column < 8; ++column)
      for (unsigned word = 0; word < 8; ++word)
        products[row][column] += std::popcount(a[row][word] & b[column][word]);
  return products;
}

template <typename Multiply>
static Action decodeAccumulation(Statement &statement, size_t tileColumns,
                                 bool saturates, Multiply multiply) {
  std::vector<Register> d = statement.takeResults(4),
                        a = statement.takeSources(2 * tileColumns),
                        b = statement.takeSources(tileColumns),
                        c = statement.takeSources(4);
  return [=](Warp &warp, LaneMask) {
    Products products = multiply(gather<16>(warp, a), gather<8>(warp, b));
    std::array<Lanes, 4> sums;
    for (unsigned i = 0; i < 4; ++i)
      for (unsigned lane = 0; lane < warpSize; ++lane)
        sums[i][lane] = s32.extend(warp[c[i]][lane]) +
                        products[i / 2 * 8 + lane / 4][lane % 4 * 2 + i % 2];
    for (unsigned i = 0; i < 4; ++i) {
      if (saturates)
        for (Word &sum : sums[i])
          sum = s32.saturate(static_cast<int64_t>(sum));
      warp[d[i]] = sums[i];
    }
  };
}

static Action decodeMultiplyAccumulate(Statement &statement) {
  for (std::string_view modifier : {"row", "col", "s32", "s32"})
    statement.require(modifier);
  if (statement.take("m16n8k256")) {
    for (std::string_view modifier : {"b1", "b1", "and", "popc"})
      statement.require(modifier);
    return decodeAccumulation(statement, 2, /*saturates=*/false, multiplyBits);
  }
  size_t tileColumns = 1 + statement.requireAny({"m16n8k16", "m16n8k32"});
  Type aType = statement.takeType(), bType = statement.takeType();
  if (aType.width != 8 || bType.width != 8)
    refuse("this mma is only emulated for u8 and s8");
  return decodeAccumulation(statement, tileColumns, statement.take("satfinite"),
                            [=](const Fragment<16> &a, const Fragment<8> &b) {
                              return multiplyBytes(widen(a, aType.isSigned()),
                                                   widen(b, bType.isSigned()));
                            });
}

Action emulator::decodeMatrix(Statement &statement) {
  if (!statement.is("mma") && !statement.is("ldmatrix"))
    return {};
  statement.require("sync");
  statement.require("aligned");
  return statement.is("mma") ? decodeMultiplyAccumulate(statement)
                             : decodeLoadMatrix(statement);
}
