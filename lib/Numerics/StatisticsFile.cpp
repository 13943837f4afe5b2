//===- StatisticsFile.cpp - Saving and loading statistics -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// The payload is `statistics` in this grammar. A number is in ULEB128, a float
// takes four little-endian bytes, and `x*` is a number and then as many `x`.
//
//   statistics ::= sample-count tensor* hash-ceiling call* record*
//   tensor     ::= name range range* bin* bin* bin* layer* float*
//   range      ::= float float
//   bin        ::= key count sum squares-low squares-high
//   layer      ::= float float
//   record     ::= float call
//   call       ::= input*
//   input      ::= kind-name size* byte*
//
// A tensor's last floats are its runners-up. Version 2 lacks those, and version
// 1 also layers and records.
//
//===----------------------------------------------------------------------===//

#include "qkit/Numerics/Reductions.h"
#include "qkit/Numerics/Statistics.h"
#include "qkit/Support/Files.h"

#include "llvm/Support/DataExtractor.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/LEB128.h"

#include <bit>
#include <cmath>
#include <cstring>

using namespace qkit;

static constexpr ContainerFormat kFormat = {"QKITSTAT", 3,
                                            "qkit statistics file"};

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

namespace {
class Writer {
public:
  explicit Writer(std::string &payload) : stream(payload) {}

  void write(const Statistics &statistics) {
    write(statistics.sampleCount);
    writeList(statistics.tensors);
    write(statistics.kept.getCeiling());
    writeList(statistics.getKept());
    writeList(statistics.extremes.getRecords());
  }

private:
  template <typename List>
  void writeList(const List &list) {
    write(list.size());
    for (const auto &element : list)
      write(element);
  }

  void write(uint64_t number) { llvm::encodeULEB128(number, stream); }

  void write(StringRef bytes) {
    write(bytes.size());
    stream << bytes;
  }

  void writeFloats(ArrayRef<float> values) {
    llvm::support::endian::write_array(stream, values,
                                       llvm::endianness::little);
  }

  void write(Range range) { writeFloats({range.min, range.max}); }

  void write(const ExtremeInputs::Record &record) {
    writeFloats(record.measure);
    writeList(record.inputs);
  }

  void write(const Histogram::Bin &bin) {
    write(static_cast<uint16_t>(bin.key));
    write(bin.count);
    write(bin.sum);
    write(static_cast<uint64_t>(bin.sumOfSquares));
    write(static_cast<uint64_t>(bin.sumOfSquares >> 64));
  }

  void write(const std::pair<const std::string, TensorStatistics> &entry) {
    const auto &[name, tensor] = entry;
    write(name);
    write(tensor.range);
    writeList(tensor.channels);
    writeList(tensor.values.getBins());
    writeList(tensor.minima.getBins());
    writeList(tensor.maxima.getBins());
    write(uint64_t{tensor.layer.has_value()});
    if (tensor.layer)
      writeFloats({tensor.layer->norm, tensor.layer->sum});
    write(tensor.runnersUp.size());
    writeFloats(tensor.runnersUp);
  }

  void write(const Tensor &input) {
    write(stringifyKind(input.getKind()));
    writeList(input.getShape());
    write(input.getBytes());
  }

  void write(ArrayRef<Tensor> call) { writeList(call); }

  llvm::raw_string_ostream stream;
};
} // namespace

static std::string encode(const Statistics &statistics) {
  std::string payload;
  Writer(payload).write(statistics);
  return payload;
}

llvm::Error Statistics::save(StringRef path) const {
  return kFormat.write(path, encode(*this));
}

std::string Statistics::toBytes() const { return kFormat.wrap(encode(*this)); }

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

namespace {
/// Remembers the first fault, and ends every list there. Memory is taken only
/// for what has been read, so a false length costs none.
class Reader {
public:
  Reader(StringRef payload, uint64_t version)
      : data(payload, /*IsLittleEndian=*/true, /*AddressSize=*/0),
        version(version) {}

  Expected<Statistics> readStatistics();

private:
  bool require(bool condition, StringRef otherwise) {
    if (!condition && fault.empty())
      fault = otherwise;
    return condition;
  }

  void readList(llvm::function_ref<void()> readElement) {
    for (uint64_t left = readNumber(); left && cursor && fault.empty(); --left)
      readElement();
  }

  uint64_t readNumber(uint64_t limit = UINT64_MAX) {
    uint64_t number = data.getULEB128(cursor);
    return require(number <= limit, "a number is too large") ? number : 0;
  }

  StringRef readBytes() { return data.getBytes(cursor, readNumber()); }

  float readFloat() {
    auto value = std::bit_cast<float>(data.getU32(cursor));
    require(std::isfinite(value), "a float is not finite");
    return value;
  }

  Range readRange();
  Histogram readHistogram();
  TensorStatistics readTensor();
  std::vector<Tensor> readCall();
  InputSample readSample();

  llvm::DataExtractor data;
  uint64_t version;
  llvm::DataExtractor::Cursor cursor{0};
  StringRef fault;
};
} // namespace

Range Reader::readRange() {
  auto min = std::bit_cast<float>(data.getU32(cursor));
  auto max = std::bit_cast<float>(data.getU32(cursor));
  require(std::isfinite(min) && std::isfinite(max) && min <= max,
          "a range is reversed or not finite");
  return {min, max};
}

Histogram Reader::readHistogram() {
  std::vector<Histogram::Bin> bins;
  readList([&] {
    Histogram::Bin &bin = bins.emplace_back();
    bin.key = static_cast<int16_t>(readNumber(UINT16_MAX));
    bin.count = readNumber();
    bin.sum = readNumber();
    bin.sumOfSquares = readNumber();
    bin.sumOfSquares |= __uint128_t{readNumber()} << 64;
  });
  std::optional<Histogram> histogram = Histogram::fromBins(std::move(bins));
  require(histogram.has_value(), "a histogram has impossible bins");
  return std::move(histogram).value_or(Histogram());
}

static bool isConsistent(const TensorStatistics &tensor) {
  uint64_t samples = tensor.minima.getCount();
  if (samples != tensor.maxima.getCount() || samples > tensor.values.getCount())
    return false;
  if (!tensor.runnersUp.empty() &&
      !llvm::equal(tensor.runnersUp, tensor.channels,
                   [](float second, Range range) {
                     return second >= 0 && second <= getMaxAbs(range);
                   }))
    return false;
  if (samples == 0)
    return tensor.values.empty() && tensor.channels.empty();

  auto isLowest = [&](const Histogram &histogram) {
    return histogram.getBins().front().key ==
           Histogram::getKey(tensor.range.min);
  };
  auto isHighest = [&](const Histogram &histogram) {
    return histogram.getBins().back().key ==
           Histogram::getKey(tensor.range.max);
  };
  auto isInside = [&](Range channel) {
    return channel.min >= tensor.range.min && channel.max <= tensor.range.max;
  };
  return isLowest(tensor.values) && isLowest(tensor.minima) &&
         isHighest(tensor.values) && isHighest(tensor.maxima) &&
         std::ssize(tensor.channels) <= TensorStatistics::kMaxChannels &&
         llvm::all_of(tensor.channels, isInside);
}

TensorStatistics Reader::readTensor() {
  TensorStatistics tensor;
  tensor.range = readRange();
  readList([&] { tensor.channels.push_back(readRange()); });
  tensor.values = readHistogram();
  tensor.minima = readHistogram();
  tensor.maxima = readHistogram();
  if (version > 1 && readNumber(/*limit=*/1) == 1)
    tensor.layer = Fingerprint{readFloat(), readFloat()};
  if (version > 2)
    readList([&] { tensor.runnersUp.push_back(readFloat()); });
  require(isConsistent(tensor), "a tensor's ranges and histograms disagree");
  return tensor;
}

std::vector<Tensor> Reader::readCall() {
  std::vector<Tensor> inputs;
  readList([&] {
    std::optional<ElementKind> kind = symbolizeKind(readBytes());
    Shape shape;
    readList(
        [&] { shape.push_back(static_cast<int64_t>(readNumber(INT64_MAX))); });
    StringRef bytes = readBytes();
    if (!cursor ||
        !require(kind && std::ssize(bytes) ==
                             countElements(shape) * getElementSize(*kind),
                 "an input does not match its type"))
      return;
    std::memcpy(inputs.emplace_back(*kind, shape).data(), bytes.data(),
                bytes.size());
  });
  return inputs;
}

InputSample Reader::readSample() {
  InputSample sample(readNumber());
  size_t count = 0;
  readList([&] {
    sample.offer(readCall());
    require(sample.getCalls().size() == ++count,
            "it holds an input that would not have been kept");
  });
  return sample;
}

Expected<Statistics> Reader::readStatistics() {
  Statistics statistics;
  statistics.sampleCount =
      static_cast<int64_t>(readNumber(Histogram::kCapacity));
  readList([&] {
    StringRef name = readBytes();
    require(statistics.tensors.emplace(name, readTensor()).second,
            "a tensor is listed twice");
  });
  statistics.kept = readSample();
  std::vector<ExtremeInputs::Record> records;
  if (version > 1)
    readList([&] { records.push_back({readFloat(), readCall()}); });
  statistics.extremes = ExtremeInputs(std::move(records));
  require(data.eof(cursor), "it goes on past its end");

  if (llvm::Error error = cursor.takeError())
    return error;
  if (!fault.empty())
    return makeError("{0}", fault);
  return statistics;
}

static Expected<Statistics> decode(StringRef bytes, StringRef name) {
  Expected<StringRef> payload = kFormat.unwrap(bytes, name);
  if (!payload)
    return payload.takeError();
  Expected<Statistics> statistics =
      Reader(*payload, ContainerFormat::getVersion(bytes)).readStatistics();
  if (!statistics)
    return makeError("'{0}' is damaged: {1}", name,
                     llvm::toString(statistics.takeError()));
  return statistics;
}

Expected<Statistics> Statistics::load(StringRef path) {
  Expected<FileContents> contents = readFile(path);
  if (!contents)
    return contents.takeError();
  return decode((*contents)->getBuffer(), path);
}

Expected<Statistics> Statistics::fromBytes(StringRef bytes) {
  return decode(bytes, "<bytes>");
}
