//===- TableFile.cpp - Tables on disk -------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Numerics/TableFile.h"

#include "qkit/Support/Interruption.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/xxhash.h"

#include <cstring>

using namespace qkit;
namespace fs = llvm::sys::fs;

static constexpr ContainerFormat kFormat = {"QKITTABL", 1, "qkit table"};

namespace {
struct Description {
  llvm::support::ulittle64_t bits, width, rows, checksum;
  std::array<char, 32> zeros;
};
} // namespace

static constexpr size_t kHeaderBytes =
    ContainerFormat::kHeaderBytes + sizeof(Description);

static uint64_t addToChecksum(uint64_t checksum, StringRef rows,
                              RowFormat format) {
  for (size_t size = format.getRowBytes(); !rows.empty();
       rows = rows.drop_front(size))
    checksum = 3 * checksum + llvm::xxh3_64bits(rows.take_front(size));
  return checksum;
}

/// Fills `bytes` from `offset` on, and returns those that the file had.
static Expected<StringRef> readAt(fs::file_t file, uint64_t offset,
                                  MutableArrayRef<char> bytes) {
  size_t done = 0;
  for (size_t count = 1; count > 0 && done < bytes.size(); done += count)
    if (llvm::Error error =
            fs::readNativeFileSlice(file, bytes.drop_front(done), offset + done)
                .moveInto(count))
      return error;
  return StringRef(bytes.data(), done);
}

static Expected<Tensor> mapRows(fs::file_t file, ArrayRef<int64_t> shape) {
  std::error_code code;
  auto region = std::make_shared<fs::mapped_file_region>(
      file, fs::mapped_file_region::priv, kHeaderBytes + countElements(shape),
      /*offset=*/0, code);
  if (code)
    return llvm::errorCodeToError(code);
  auto *rows = reinterpret_cast<std::byte *>(region->data()) + kHeaderBytes;
  return Tensor(ElementKind::U8, shape, Memory(region, rows));
}

static Expected<Tensor> readRows(fs::file_t file, ArrayRef<int64_t> shape) {
  Expected<Tensor> rows = Tensor::tryCreate(ElementKind::U8, shape);
  if (rows)
    if (llvm::Error error =
            readAt(file, kHeaderBytes, rows->getValues<char>()).takeError())
      return error;
  return rows;
}

/// Returns what `header` says, once a file of `size` bytes is known to hold it.
static Expected<Description> parseHeader(StringRef header, uint64_t size,
                                         StringRef path) {
  if (size < kHeaderBytes && header.starts_with(kFormat.magic))
    return makeError(
        "'{0}' is cut short: it ends at byte {1}, inside its header", path,
        size);
  Expected<StringRef> payload = kFormat.unwrap(header, path);
  if (!payload)
    return payload.takeError();
  Description table = {};
  if (payload->size() == sizeof(table))
    std::memcpy(&table, payload->data(), sizeof(table));
  RowFormat format(table.bits, table.width);
  if (llvm::errorToBool(checkRowBits(format.bits, /*searches=*/false)) ||
      table.width == 0 || table.width > UINT32_MAX)
    return makeError("'{0}' is damaged: it describes no table", path);

  auto rowBytes = static_cast<uint64_t>(format.getRowBytes());
  uint64_t held = size - kHeaderBytes;
  if (held / rowBytes < table.rows)
    return makeError(
        "'{0}' is cut short: it ends at byte {1}, in row {2} of {3}", path,
        size, held / rowBytes, table.rows.value());
  if (held != table.rows * rowBytes)
    return makeError("'{0}' is damaged: it has {1} bytes after its last row",
                     path, held - table.rows * rowBytes);
  return table;
}

static llvm::Error verifyRows(StringRef rows, RowFormat format,
                              uint64_t expected, StringRef path) {
  size_t piece = llvm::alignTo(1 << 20, format.getRowBytes());
  uint64_t checksum = 0;
  for (; !rows.empty(); rows = rows.substr(piece)) {
    if (llvm::Error error = checkInterruption())
      return error;
    checksum = addToChecksum(checksum, rows.take_front(piece), format);
  }
  if (checksum != expected)
    return makeError(
        "'{0}' is damaged: the checksum of its rows does not match", path);
  return llvm::Error::success();
}

Expected<StoredTable> StoredTable::load(StringRef path, bool isMapped,
                                        bool verifies) {
  auto unreadable = [&](llvm::Error error) {
    return makeError("cannot read '{0}': {1}", path,
                     llvm::toString(std::move(error)));
  };
  // Opening a pipe would wait for a writer.
  if (bool isOther = false; !fs::is_other(path, isOther) && isOther)
    return unreadable(makeError("it is not a regular file"));
  Expected<fs::file_t> file = fs::openNativeFileForRead(path);
  if (!file)
    return unreadable(file.takeError());
  llvm::scope_exit close([&] { std::ignore = fs::closeFile(*file); });
  fs::file_status status;
  if (std::error_code code = fs::status(*file, status))
    return unreadable(llvm::errorCodeToError(code));

  std::array<char, kHeaderBytes> buffer = {};
  Expected<StringRef> header = readAt(*file, 0, buffer);
  if (!header)
    return unreadable(header.takeError());
  Expected<Description> table = parseHeader(*header, status.getSize(), path);
  if (!table)
    return table.takeError();

  RowFormat format(table->bits, table->width);
  Shape shape = {static_cast<int64_t>(table->rows), format.getRowBytes()};
  Expected<Tensor> rows = (isMapped ? mapRows : readRows)(*file, shape);
  if (!rows)
    return unreadable(rows.takeError());
  if (verifies)
    if (llvm::Error error =
            verifyRows(rows->getBytes(), format, table->checksum, path))
      return error;
  return StoredTable{format, std::move(*rows)};
}

std::string TableWriter::makeHeader() const {
  Description table = {};
  table.bits = format.bits;
  table.width = format.width;
  table.rows = rowCount;
  table.checksum = checksum;
  return kFormat.wrap({reinterpret_cast<char *>(&table), sizeof(table)});
}

Expected<std::unique_ptr<TableWriter>> TableWriter::create(StringRef path,
                                                           RowFormat format) {
  Expected<std::unique_ptr<OutputFile>> file = OutputFile::create(path);
  if (!file)
    return file.takeError();
  // Until the real header is known, this marks the file as no table.
  if (llvm::Error error = (*file)->append(std::string(kHeaderBytes, '\0')))
    return error;
  return std::unique_ptr<TableWriter>(
      new TableWriter(std::move(*file), format));
}

llvm::Error TableWriter::append(StringRef rows) {
  assert(rows.size() % format.getRowBytes() == 0 && "expected whole rows");
  rowCount += rows.size() / format.getRowBytes();
  checksum = addToChecksum(checksum, rows, format);
  return file->append(rows);
}

llvm::Error TableWriter::commit() { return file->commit(makeHeader()); }
