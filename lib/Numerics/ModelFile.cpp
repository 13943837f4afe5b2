//===- ModelFile.cpp - The container of a model ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Numerics/ModelFile.h"

#include "MappedFile.h"

#include "qkit/Runtime/Abi.h"
#include "qkit/Support/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"

#include <array>
#include <cstring>

using namespace qkit;
using llvm::support::ulittle64_t;

static constexpr ContainerFormat kFormat = {.magic = "QKITMODL",
                                            .version = StoredModel::kVersion,
                                            .description = "qkit model",
                                            .hasTrailer = true};

/// Smaller blobs are copied. So a small model needs its file no longer, and nor
/// does a quantized one that has kept only the biases of its source.
static constexpr size_t kLeastMappedBytes = size_t{256} << 10;
/// In a large file, the copies would add up.
static constexpr size_t kLargeFileBytes = size_t{64} << 20,
                        kLeastMappedOfLarge = size_t{32} << 10;

namespace {
/// Describes a blob in the payload, where its name follows.
struct Entry {
  ulittle64_t size, checksumLow, checksumHigh, nameLength;
};
} // namespace

static size_t countPadding(size_t offset) {
  return llvm::offsetToAlignment(offset, llvm::Align(kBufferAlignment));
}

Blob::Blob(Tensor bytes, std::shared_ptr<MappedFile> file)
    : bytes(std::move(bytes)),
      checksum(llvm::xxh3_128bits(this->bytes.getValues<uint8_t>())),
      file(std::move(file)) {}

llvm::Error qkit::checkMappedFile(const Blobs &blobs) {
  // Nothing joins the weights of two files.
  for (const Blob &blob : llvm::make_second_range(blobs))
    if (blob.file)
      return blob.file->check();
  return llvm::Error::success();
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

template <typename T>
static bool consume(StringRef &bytes, T &value) {
  if (bytes.size() < sizeof(T))
    return false;
  std::memcpy(&value, bytes.begin(), sizeof(T));
  bytes = bytes.drop_front(sizeof(T));
  return true;
}

using Entries = std::vector<std::pair<StringRef, Entry>>;

/// Leaves only the bytecode in `payload`.
static std::optional<Entries> consumeEntries(StringRef &payload) {
  Entries entries;
  ulittle64_t count;
  if (!consume(payload, count))
    return std::nullopt;
  while (entries.size() < count) {
    Entry entry;
    if (!consume(payload, entry) || entry.nameLength > payload.size())
      return std::nullopt;
    StringRef name = payload.take_front(entry.nameLength);
    if (!entries.empty() && name <= entries.back().first)
      return std::nullopt;
    entries.emplace_back(name, entry);
    payload = payload.drop_front(name.size());
  }
  return entries;
}

static Tensor share(StringRef part, const std::shared_ptr<MappedFile> &file) {
  Tensor bytes = Tensor::borrow(ElementKind::U8, std::ssize(part), part.data());
  return {bytes.getKind(), bytes.getShape(), Memory(file, bytes.data())};
}

static Blob readBlob(StringRef part, const std::shared_ptr<MappedFile> &file) {
  if (!file || part.size() < (file->getBytes().size() < kLargeFileBytes
                                  ? kLeastMappedBytes
                                  : kLeastMappedOfLarge))
    return Blob(Tensor::copyBytes(part));
  Blob blob(share(part, file), file);
  file->watch(part, blob.checksum);
  return blob;
}

/// If there is a `file`, `bytes` are its own.
static Expected<StoredModel> read(StringRef bytes, StringRef name,
                                  const std::shared_ptr<MappedFile> &file) {
  Expected<StringRef> payload = kFormat.unwrap(bytes, name);
  if (!payload)
    return payload.takeError();
  uint64_t version = ContainerFormat::getVersion(bytes);
  size_t offset = ContainerFormat::kHeaderBytes + payload->size();
  std::optional<Entries> entries =
      version == 1 ? Entries() : consumeEntries(*payload);
  if (!entries)
    return makeError("'{0}' is damaged: its list of weights is malformed",
                     name);

  auto damaged = [&] {
    return makeError("'{0}' is damaged: its checksum does not match", name);
  };
  Blobs blobs;
  for (const auto &[key, entry] : *entries) {
    size_t start = offset + countPadding(offset);
    if (start > bytes.size() || entry.size > bytes.size() - start)
      return makeError("'{0}' is cut short: it ends at byte {1}, inside its "
                       "weights",
                       name, bytes.size());
    Blob blob = readBlob(bytes.substr(start, entry.size), file);
    if (!bytes.slice(offset, start).ltrim('\0').empty() ||
        blob.checksum.low64 != entry.checksumLow ||
        blob.checksum.high64 != entry.checksumHigh)
      return damaged();
    blobs.emplace(key, std::move(blob));
    offset = start + entry.size;
  }
  if (offset != bytes.size())
    return damaged();
  // The bytecode of version 1 is large, and is dropped once it is upgraded.
  return StoredModel{file && version == 1 ? share(*payload, file)
                                          : Tensor::copyBytes(*payload),
                     std::move(blobs), version};
}

Expected<StoredModel> StoredModel::load(StringRef path) {
  if (auto file = MappedFile::open(path, kLeastMappedBytes))
    return read(file->getBytes(), path, file);
  Expected<FileContents> contents = readFile(path);
  if (!contents)
    return contents.takeError();
  return fromBytes((*contents)->getBuffer(), path);
}

Expected<StoredModel> StoredModel::fromBytes(StringRef bytes, StringRef name) {
  return read(bytes, name, /*file=*/nullptr);
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

std::string StoredModel::getPayload() const {
  assert(version == kVersion && "an old model must be upgraded first");
  std::string payload;
  auto append = [&](const auto &value) {
    payload.append(reinterpret_cast<const char *>(&value), sizeof(value));
  };
  append(ulittle64_t(blobs.size()));
  for (const auto &[name, blob] : blobs) {
    append(Entry{ulittle64_t(blob.bytes.getBytes().size()),
                 ulittle64_t(blob.checksum.low64),
                 ulittle64_t(blob.checksum.high64), ulittle64_t(name.size())});
    payload += name;
  }
  payload += bytecode.getBytes();
  return payload;
}

/// Returns the pieces of a file that starts with `head`, in order.
static SmallVector<StringRef> listPieces(StringRef head, const Blobs &blobs) {
  static constexpr std::array<char, kBufferAlignment> kZeros = {};
  SmallVector<StringRef> pieces = {head};
  for (const Blob &blob : llvm::make_second_range(blobs)) {
    pieces.emplace_back(kZeros.data(), countPadding(pieces.back().size()));
    pieces.push_back(blob.bytes.getBytes());
  }
  return pieces;
}

Expected<std::string> StoredModel::toBytes() const {
  if (llvm::Error error = checkMappedFile(blobs))
    return error;
  return llvm::join(listPieces(kFormat.wrap(getPayload()), blobs), "");
}

llvm::Error StoredModel::save(StringRef path) const {
  if (llvm::Error error = checkMappedFile(blobs))
    return error;
  Expected<std::unique_ptr<OutputFile>> file = OutputFile::create(path);
  if (!file)
    return file.takeError();
  std::string head = kFormat.wrap(getPayload());
  for (StringRef piece : listPieces(head, blobs))
    if (llvm::Error error = (*file)->append(piece))
      return error;
  return (*file)->commit();
}
