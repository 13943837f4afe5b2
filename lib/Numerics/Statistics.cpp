//===- Statistics.cpp - What calibration has seen -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Numerics/Statistics.h"

#include "qkit/Support/Files.h"

#include "llvm/Support/DataExtractor.h"
#include "llvm/Support/EndianStream.h"

#include <bit>
#include <cmath>

using namespace qkit;

/// Maps a float's bits to an integer of the same order, and back. Integer
/// extremes vectorize, order the zeros, and put NaN beyond the infinities.
static int32_t flipNegative(int32_t bits) {
  return bits ^ ((bits >> 31) & INT32_MAX);
}

std::optional<Range> qkit::findRange(ArrayRef<float> values) {
  int32_t least = INT32_MAX, greatest = INT32_MIN;
  for (float value : values) {
    int32_t key = flipNegative(std::bit_cast<int32_t>(value));
    least = std::min(least, key);
    greatest = std::max(greatest, key);
  }
  // Adding 0 turns -0 into +0, so that merging cannot depend on the order.
  Range range = {std::bit_cast<float>(flipNegative(least)) + 0.0F,
                 std::bit_cast<float>(flipNegative(greatest)) + 0.0F};
  if (!std::isfinite(range.min) || !std::isfinite(range.max))
    return std::nullopt;
  return range;
}

void Statistics::include(const std::string &tensor, Range range) {
  Range &known = ranges.try_emplace(tensor, range).first->second;
  known = known.unite(range);
}

llvm::Error Statistics::merge(const Statistics &other) {
  if (!llvm::equal(llvm::make_first_range(ranges),
                   llvm::make_first_range(other.ranges)))
    return makeError(
        "cannot merge statistics that are about different tensors");
  sampleCount += other.sampleCount;
  for (const auto &[tensor, range] : other.ranges)
    include(tensor, range);
  return llvm::Error::success();
}

/// The payload is the sample count, and then for each tensor
/// the length of its name, its name, its minimum and its maximum.
static constexpr ContainerFormat kFormat = {"QKITSTAT", 1,
                                            "qkit statistics file"};

llvm::Error Statistics::save(StringRef path) const {
  std::string payload;
  llvm::raw_string_ostream stream(payload);
  llvm::support::endian::Writer writer(stream, llvm::endianness::little);
  writer.write(sampleCount);
  for (const auto &[tensor, range] : ranges) {
    writer.write<uint64_t>(tensor.size());
    stream << tensor;
    writer.write(range.min);
    writer.write(range.max);
  }
  return kFormat.write(path, payload);
}

Expected<Statistics> Statistics::load(StringRef path) {
  Expected<std::string> payload = kFormat.read(path);
  if (!payload)
    return payload.takeError();
  llvm::DataExtractor reader(*payload, /*IsLittleEndian=*/true,
                             /*AddressSize=*/0);
  llvm::DataExtractor::Cursor cursor(0);
  Statistics statistics;
  statistics.sampleCount = static_cast<int64_t>(reader.getU64(cursor));
  while (cursor && !reader.eof(cursor)) {
    StringRef tensor = reader.getBytes(cursor, reader.getU64(cursor));
    auto min = std::bit_cast<float>(reader.getU32(cursor));
    auto max = std::bit_cast<float>(reader.getU32(cursor));
    statistics.include(tensor.str(), {min, max});
  }
  if (llvm::Error error = cursor.takeError())
    return makeError("'{0}' is damaged: {1}", path,
                     llvm::toString(std::move(error)));
  return statistics;
}
