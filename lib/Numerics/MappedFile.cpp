//===- MappedFile.cpp - A file that is read where it lies -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "MappedFile.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"

#include <sys/mman.h>

using namespace qkit;
namespace fs = llvm::sys::fs;

std::shared_ptr<MappedFile> MappedFile::open(StringRef path,
                                             size_t leastBytes) {
  // Opening a pipe and closing it again would end its writer.
  llvm::SmallString<128> absolute = path;
  if (!fs::is_regular_file(path) || fs::make_absolute(absolute))
    return nullptr;
  std::optional<fs::file_t> descriptor =
      llvm::expectedToOptional(fs::openNativeFileForRead(path));
  if (!descriptor)
    return nullptr;
  llvm::scope_exit close([&] { std::ignore = fs::closeFile(*descriptor); });
  fs::file_status status;
  if (fs::status(*descriptor, status) || status.getSize() < leastBytes)
    return nullptr;

  auto file = std::make_shared<MappedFile>();
  std::error_code code;
  file->region =
      fs::mapped_file_region(*descriptor, fs::mapped_file_region::readonly,
                             status.getSize(), /*offset=*/0, code);
  file->path = absolute.str();
  file->identity = status.getUniqueID();
  file->written = status.getLastModificationTime();
  return code ? nullptr : file;
}

/// Goes by the path, so that a process with many models holds no descriptors.
bool MappedFile::isIntact() {
  fs::file_status status;
  if (fs::status(path, status) || status.getUniqueID() != identity)
    return true;
  if (status.getSize() < region.size())
    return false;
  if (status.getLastModificationTime() == written.load())
    return true;
  for (auto [part, checksum] : watched)
    if (llvm::xxh3_128bits(llvm::arrayRefFromStringRef(part)) != checksum)
      return false;
  written = status.getLastModificationTime();
  return true;
}

llvm::Error MappedFile::check() {
  if (!isLost && isIntact())
    return llvm::Error::success();
  isLost = true;
  // If even this fails, the error is all that can be done.
  std::ignore = mmap(const_cast<char *>(region.const_data()), region.size(),
                     PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return makeError("'{0}' was overwritten while a model's weights were mapped "
                   "from it; load it again",
                   path);
}
