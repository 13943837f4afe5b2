//===- Files.cpp - Reading and writing whole files ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Support/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/xxhash.h"

#include <array>
#include <cstring>

using namespace qkit;
namespace fs = llvm::sys::fs;

Expected<FileContents> qkit::readFile(StringRef path) {
  // A volatile file is read and not mapped, so that no later change reaches us.
  auto contents = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                              /*RequiresNullTerminator=*/true,
                                              /*IsVolatile=*/true);
  if (!contents)
    return makeError("cannot read '{0}': {1}", path,
                     contents.getError().message());
  return std::move(*contents);
}

static llvm::Error describeUnwritable(StringRef path, StringRef reason) {
  return makeError("cannot write '{0}': {1}", path, reason);
}

Expected<std::unique_ptr<OutputFile>> OutputFile::create(StringRef path) {
  // Renaming over a device or a pipe would replace it.
  if (bool isOther = false; !fs::is_other(path, isOther) && isOther)
    return describeUnwritable(path, "it is not a regular file");

  // Not `fs::TempFile`, which installs signal handlers in the host process.
  llvm::SmallString<128> temporary;
  fs::createUniquePath("%%%%%%%%", temporary, /*MakeAbsolute=*/false);
  temporary = (path + "." + temporary + ".tmp").str();
  int descriptor = -1;
  if (std::error_code code =
          fs::openFileForWrite(temporary, descriptor, fs::CD_CreateNew))
    return describeUnwritable(path, code.message());
  return std::unique_ptr<OutputFile>(
      new OutputFile(path, temporary, descriptor));
}

llvm::Error OutputFile::check() {
  if (!stream)
    return describeUnwritable(path, "it is closed");
  return stream->has_error()
             ? describeUnwritable(path, stream->error().message())
             : llvm::Error::success();
}

llvm::Error OutputFile::append(StringRef bytes) {
  if (stream)
    (*stream << bytes).flush();
  return check();
}

llvm::Error OutputFile::commit(StringRef header) {
  if (llvm::Error error = check())
    return error;
  stream->seek(0);
  *stream << header;
  stream->close();
  std::error_code code = stream->error();
  stream->clear_error();
  stream.reset();
  if (!code)
    code = fs::rename(temporary, path);
  if (!code)
    return llvm::Error::success();
  std::ignore = fs::remove(temporary);
  return describeUnwritable(path, code.message());
}

void OutputFile::discard() {
  if (!stream)
    return;
  stream->close();
  stream->clear_error();
  stream.reset();
  std::ignore = fs::remove(temporary);
}

llvm::Error qkit::writeFile(StringRef path, ArrayRef<StringRef> pieces) {
  Expected<std::unique_ptr<OutputFile>> file = OutputFile::create(path);
  if (!file)
    return file.takeError();
  for (StringRef piece : pieces)
    if (llvm::Error error = (*file)->append(piece))
      return error;
  return (*file)->commit();
}

namespace {
struct Header {
  std::array<char, 8> magic;
  llvm::support::ulittle64_t version, length, checksum;
  std::array<char, 32> zeros;
};
} // namespace
static_assert(sizeof(Header) == ContainerFormat::kHeaderBytes);

static std::string makeHeader(const ContainerFormat &format,
                              StringRef payload) {
  Header header = {};
  llvm::copy(format.magic, header.magic.begin());
  header.version = format.version;
  header.length = payload.size();
  header.checksum = llvm::xxh3_64bits(payload);
  return {reinterpret_cast<char *>(&header), sizeof(header)};
}

std::string ContainerFormat::wrap(StringRef payload) const {
  std::string bytes = makeHeader(*this, payload);
  bytes += payload;
  return bytes;
}

Expected<StringRef> ContainerFormat::unwrap(StringRef bytes,
                                            StringRef name) const {
  if (bytes.empty())
    return makeError("'{0}' is empty", name);
  if (!magic.starts_with(bytes.take_front(magic.size())))
    return makeError("'{0}' is not a {1}", name, description);
  if (bytes.size() < sizeof(Header))
    return makeError("'{0}' is cut short: it ends inside its header", name);

  Header header;
  std::memcpy(&header, bytes.data(), sizeof(header));
  StringRef payload = bytes.drop_front(sizeof(header));
  if (header.version > version)
    return makeError("'{0}' has format version {1}, but this qkit reads only "
                     "up to version {2}",
                     name, header.version.value(), version);
  if (payload.size() < header.length)
    return makeError("'{0}' is cut short: it holds {1} of its {2} bytes", name,
                     payload.size(), header.length.value());
  if (header.version == 0 || header.zeros != Header().zeros ||
      payload.size() != header.length ||
      llvm::xxh3_64bits(payload) != header.checksum)
    return makeError("'{0}' is damaged: its checksum does not match", name);
  return payload;
}

llvm::Error ContainerFormat::write(StringRef path, StringRef payload) const {
  return writeFile(path, {makeHeader(*this, payload), payload});
}
