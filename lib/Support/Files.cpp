//===- Files.cpp - Reading and writing whole files ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Support/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/xxhash.h"

#include <array>
#include <climits>
#include <cstring>
#include <fcntl.h>
#include <filesystem>
#include <unistd.h>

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

/// Unlike `realpath`, follows a link to a file that is yet to be made.
static std::string followLinks(StringRef path) {
  constexpr int kMostLinks = 40;
  std::filesystem::path place = path.str();
  for (int i = 0; i < kMostLinks; ++i) {
    std::error_code isNoLink;
    std::filesystem::path next = std::filesystem::read_symlink(place, isNoLink);
    if (isNoLink)
      break;
    place = place.parent_path() / next;
  }
  return place;
}

static std::string getFolder(StringRef path) {
  StringRef folder = llvm::sys::path::parent_path(path);
  return folder.empty() ? "." : folder.str();
}

/// Returns the status of the file at `path`, which need not exist.
static Expected<fs::file_status> checkReplaceable(StringRef path) {
  fs::file_status old;
  if (std::error_code code = fs::status(path, old)) {
    if (code != std::errc::no_such_file_or_directory || path.empty())
      return describeUnwritable(path, code.message());
    return old;
  }
  if (fs::is_directory(old))
    return describeUnwritable(path, "it is a folder");
  // A rename would replace a device or a pipe, and ignore a write protection.
  if (!fs::is_regular_file(old))
    return describeUnwritable(path, "it is not a regular file");
  if (std::error_code code = fs::access(path, fs::AccessMode::Write))
    return describeUnwritable(path, code.message());
  return old;
}

/// Only root may give a file away. If even the group cannot be kept, its rights
/// must not pass to another.
static void copyRights(const fs::file_status &old, int descriptor) {
  bool keepsGroup = fchown(descriptor, old.getUser(), old.getGroup()) == 0 ||
                    fchown(descriptor, geteuid(), old.getGroup()) == 0;
  fs::perms mode = old.permissions() & fs::all_all;
  // Some file systems have no modes.
  std::ignore =
      fs::setPermissions(descriptor, keepsGroup ? mode : mode & ~fs::group_all);
}

Expected<std::unique_ptr<OutputFile>> OutputFile::create(StringRef path,
                                                         bool isDisposable) {
  Expected<fs::file_status> old = checkReplaceable(path);
  if (!old)
    return old.takeError();
  std::unique_ptr<OutputFile> file(new OutputFile);
  file->path = path;
  file->destination = followLinks(path);
  file->isDisposable = isDisposable;

  // Not `fs::TempFile`, which installs signal handlers in the host process.
  llvm::SmallString<16> suffix;
  fs::createUniquePath(".%%%%%%%%.tmp", suffix, /*MakeAbsolute=*/false);
  StringRef name = llvm::sys::path::filename(file->destination);
  file->temporary = (getFolder(file->destination) + "/" +
                     name.take_front(NAME_MAX - suffix.size()) + suffix)
                        .str();
  bool replaces = fs::exists(*old);
  if (std::error_code code = fs::openFileForWrite(
          file->temporary, file->descriptor, fs::CD_CreateNew, fs::OF_None,
          replaces ? 0600 : 0666))
    return describeUnwritable(path, code.message());
  file->stream.emplace(file->descriptor, /*shouldClose=*/true);
  if (replaces)
    copyRights(*old, file->descriptor);
  return file;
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

/// Makes a rename last. The file is in place whether or not this works.
static void syncFolder(const std::string &folder) {
  int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0)
    return;
  fsync(descriptor);
  close(descriptor);
}

llvm::Error OutputFile::commit(StringRef header) {
  if (llvm::Error error = check())
    return error;
  stream->seek(0);
  (*stream << header).flush();
  std::error_code code;
  // A file system that cannot sync answers with EINVAL.
  if (!isDisposable && fsync(descriptor) != 0 && errno != EINVAL)
    code = llvm::errnoAsErrorCode();
  stream->close();
  if (stream->has_error())
    code = stream->error();
  stream->clear_error();
  stream.reset();
  if (!code)
    code = fs::rename(temporary, destination);
  if (code) {
    std::ignore = fs::remove(temporary);
    return describeUnwritable(path, code.message());
  }
  if (!isDisposable)
    syncFolder(getFolder(destination));
  return llvm::Error::success();
}

void OutputFile::discard() {
  if (!stream)
    return;
  stream->close();
  stream->clear_error();
  stream.reset();
  std::ignore = fs::remove(temporary);
}

llvm::Error qkit::writeFiles(ArrayRef<FileToWrite> files) {
  SmallVector<std::unique_ptr<OutputFile>> pending;
  for (auto [path, contents] : files) {
    if (llvm::Error error =
            OutputFile::create(path).moveInto(pending.emplace_back()))
      return error;
    if (llvm::Error error = pending.back()->append(contents))
      return error;
  }
  for (std::unique_ptr<OutputFile> &file : pending)
    if (llvm::Error error = file->commit())
      return error;
  return llvm::Error::success();
}

/// Neither file need exist.
static bool isSameDestination(StringRef first, StringRef second) {
  std::string one = followLinks(first), other = followLinks(second);
  return llvm::sys::path::filename(one) == llvm::sys::path::filename(other) &&
         fs::equivalent(getFolder(one), getFolder(other));
}

llvm::Error qkit::checkOutputPaths(ArrayRef<std::string> outputs,
                                   ArrayRef<std::string> inputs) {
  for (auto [index, output] : llvm::enumerate(outputs)) {
    for (const std::string &input : inputs)
      if (fs::equivalent(output, input))
        return describeUnwritable(output, "it is the input '" + input + "'");
    for (const std::string &earlier : outputs.take_front(index))
      if (isSameDestination(output, earlier))
        return describeUnwritable(output, "it is named for two outputs");
    if (llvm::Error error = OutputFile::create(output).takeError())
      return error;
  }
  return llvm::Error::success();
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

uint64_t ContainerFormat::getVersion(StringRef bytes) {
  Header header;
  std::memcpy(&header, bytes.data(), sizeof(header));
  return header.version;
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
  if (hasTrailer)
    payload = payload.take_front(header.length);
  if (header.version == 0 || header.zeros != Header().zeros ||
      payload.size() != header.length ||
      llvm::xxh3_64bits(payload) != header.checksum)
    return makeError("'{0}' is damaged: its checksum does not match", name);
  return payload;
}

llvm::Error ContainerFormat::write(StringRef path, StringRef payload) const {
  Expected<std::unique_ptr<OutputFile>> file =
      OutputFile::create(path, isDisposable);
  if (!file)
    return file.takeError();
  if (llvm::Error error = (*file)->append(makeHeader(*this, payload)))
    return error;
  if (llvm::Error error = (*file)->append(payload))
    return error;
  return (*file)->commit();
}
