//===- FuzzReaders.cpp - libFuzzer's entry to the file readers ------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// `qkit-fuzz --reader=NAME` hands each input to one reader, and uses what that
// accepts. No fuzzer can guess a checksum, so a payload gets a header that
// fits.
//
//===----------------------------------------------------------------------===//

#include "Tools/Npy.h"

#include "qkit/Numerics/ModelFile.h"
#include "qkit/Numerics/Statistics.h"
#include "qkit/Numerics/TableFile.h"

#include "llvm/ADT/StringSwitch.h"

#include <cmath>
#include <sys/mman.h>
#include <unistd.h>

using namespace qkit;

static constexpr size_t kHeaderBytes = ContainerFormat::kHeaderBytes;

static void require(bool condition, const char *otherwise) {
  if (!condition)
    llvm::report_fatal_error(otherwise);
}

/// Returns the value, or nothing for a refusal, which must name its file.
template <typename T>
static std::optional<T> unlessRefused(Expected<T> result, StringRef name) {
  if (result)
    return std::move(*result);
  require(StringRef(llvm::toString(result.takeError())).contains(name),
          "an error does not name its file");
  return std::nullopt;
}

/// Returns the path of a file in memory that now holds `bytes`.
static std::string toFile(StringRef bytes) {
  static int file = memfd_create("input", 0);
  require(pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes) &&
              ftruncate(file, std::ssize(bytes)) == 0,
          "cannot write the input to a file");
  return "/proc/self/fd/" + std::to_string(file);
}

/// The bytecode inside the container of a model is MLIR's to read.
static void readContainer(StringRef bytes) {
  constexpr ContainerFormat kFormat = {"QKITMODL", StoredModel::kVersion,
                                       "qkit model"};
  // The payload keeps the length that the input's header gives it.
  uint64_t length = 0;
  llvm::copy(bytes.substr(16, sizeof(length)),
             reinterpret_cast<char *>(&length));
  StringRef rest = bytes.substr(kHeaderBytes);
  std::string sealed =
      kFormat.wrap(rest.take_front(length)) + rest.substr(length).str();
  for (StringRef contents : {bytes, StringRef(sealed)}) {
    std::string path = toFile(contents);
    auto model = unlessRefused(StoredModel::load(path), path);
    if (model && model->version == StoredModel::kVersion)
      require(llvm::cantFail(model->toBytes()) == contents,
              "a damaged file was accepted");
  }
}

static void clipTensor(const TensorStatistics &tensor) {
  Distribution distribution = tensor.getDistribution();
  // The searches are slow, so an input takes one method, chosen by its counts.
  uint64_t choice = tensor.values.getCount();
  ClipMethod method = kClipMethods[choice % kClipMethods.size()];
  Range range = chooseRange(method, tensor.range, distribution, /*bits=*/8,
                            /*symmetric=*/choice % 2 == 0);
  require(std::isfinite(range.min) && std::isfinite(range.max) &&
              range.min <= 0 && range.max >= 0,
          "a clipped range is not finite, or does not hold 0");
}

static void readStatistics(StringRef bytes) {
  constexpr ContainerFormat kFormat = {"QKITSTAT", 1, "qkit statistics file"};
  std::optional<Statistics> statistics = unlessRefused(
      Statistics::fromBytes(kFormat.wrap(bytes.substr(kHeaderBytes))), "bytes");
  if (!statistics)
    return;
  for (const auto &[name, tensor] : statistics->tensors)
    clipTensor(tensor);

  Statistics merged = *statistics;
  llvm::consumeError(merged.merge(*statistics));
  std::string saved = merged.toBytes();
  require(llvm::cantFail(Statistics::fromBytes(saved)).toBytes() == saved,
          "statistics came back changed");
}

static void readTable(StringRef bytes) {
  constexpr ContainerFormat kFormat = {"QKITTABL", 1, "qkit table"};
  constexpr size_t kRowsStart = 2 * kHeaderBytes;
  StringRef rows = bytes.substr(kRowsStart);
  std::string sealed =
      kFormat.wrap(bytes.slice(kHeaderBytes, kRowsStart)) + rows.str();
  for (StringRef contents : {bytes, StringRef(sealed)}) {
    std::string path = toFile(contents);
    // Rows that are not verified get through whatever they hold.
    for (bool isMapped : {false, true})
      if (auto table = unlessRefused(
              StoredTable::load(path, isMapped, /*verifies=*/!isMapped), path))
        require(table->rows.getBytes() == rows &&
                    table->rows.getShape()[1] == table->format.getRowBytes(),
                "a table's rows are not those of its file");
  }
}

static void readArray(StringRef bytes) {
  std::string path = toFile(bytes);
  std::optional<Tensor> array = unlessRefused(readNpy(path), path);
  if (!array)
    return;
  // The order of axes and of bytes only permutes the end of the file.
  auto sorted = [](StringRef text) {
    std::string copy = text.str();
    llvm::sort(copy);
    return copy;
  };
  StringRef elements = array->getBytes();
  require(sorted(elements) == sorted(bytes.take_back(elements.size())),
          "an array's elements are not those of its file");
}

using Reader = void (*)(StringRef bytes);
static Reader reader = nullptr;

// NOLINTBEGIN(readability-identifier-naming)
/// libFuzzer leaves alone the arguments that start with two dashes.
extern "C" int LLVMFuzzerInitialize(const int *argc, char ***argv) {
  reader = llvm::StringSwitch<Reader>(*argc > 1 ? (*argv)[1] : "")
               .Case("--reader=container", readContainer)
               .Case("--reader=statistics", readStatistics)
               .Case("--reader=table", readTable)
               .Case("--reader=npy", readArray)
               .Default(nullptr);
  if (!reader)
    llvm::reportFatalUsageError("the first argument must be --reader= and "
                                "container, statistics, table or npy");
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  reader({reinterpret_cast<const char *>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
