//===- DiskCache.cpp - Compiled models that outlive a process -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "DiskCache.h"

#include "qkit/Schedule/Schedule.h"
#include "qkit/Support/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/xxhash.h"

#include <dlfcn.h>
#include <unistd.h>
#include <utime.h>

using namespace qkit;
namespace fs = llvm::sys::fs;

/// Only the binary that wrote an entry finds it, so this needs no new version.
static constexpr ContainerFormat kFormat = {"QKITCODE", 1, "compiled model",
                                            /*isDisposable=*/true};
static constexpr llvm::StringLiteral kPrefix = "program-";

namespace {
/// Walks nested fields, and hands the bytes of the plain ones to `Derived`.
template <typename Derived>
struct Archive {
  template <typename... Fields>
  void operator()(Fields &...fields) {
    (visit(fields), ...);
  }

  template <typename T>
  void visit(T &field) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      transfer(&field, sizeof(field));
    } else if constexpr (requires { field.archive(*this); }) {
      field.archive(*this);
    } else if constexpr (requires { field.second; }) {
      (*this)(field.first, field.second);
    } else {
      size_t size = field.size();
      visit(size);
      field.resize(size);
      if constexpr (std::is_scalar_v<typename T::value_type>)
        transfer(field.data(), size * sizeof(field[0]));
      else
        for (auto &element : field)
          visit(element);
    }
  }

  void transfer(void *data, size_t size) {
    static_cast<Derived *>(this)->transferBytes(static_cast<char *>(data),
                                                size);
  }
};

struct Writer : Archive<Writer> {
  void transferBytes(const char *data, size_t size) {
    bytes.append(data, size);
  }
  std::string bytes;
};

/// The checksum has shown that its bytes are a `Writer`'s.
struct Reader : Archive<Reader> {
  void transferBytes(char *data, size_t size) {
    llvm::copy(rest.take_front(size), data);
    rest = rest.substr(size);
  }
  StringRef rest;
};
} // namespace

static std::string nameFolder() {
  if (const char *given = std::getenv("QKIT_CACHE_DIR"))
    return given;
  // An empty or relative value would mean the working directory.
  for (auto [variable, rest] : {std::pair("XDG_CACHE_HOME", "/qkit"),
                                std::pair("HOME", "/.cache/qkit")})
    if (const char *base = std::getenv(variable); base && *base == '/')
      return std::string(base) + rest;
  return "";
}

/// Returns the folder, if it can be made and only this user can write there: it
/// holds code that will be run.
static std::string findFolder() {
  std::string folder = nameFolder();
  fs::file_status status;
  if (folder.empty() ||
      fs::create_directories(folder, /*IgnoreExisting=*/true, fs::owner_all) ||
      fs::status(folder, status) || status.getUser() != geteuid() ||
      status.permissions() & (fs::group_write | fs::others_write))
    return "";
  return folder;
}

static uint64_t getBound() {
  uint32_t megabytes = 2048;
  if (const char *given = std::getenv("QKIT_CACHE_MB"))
    llvm::to_integer(given, megabytes, /*Base=*/10);
  return uint64_t{megabytes} << 20;
}

/// Returns what tells this build of qkit from any other, or nothing. It is
/// found when the binary is loaded, as an upgrade may replace the file later.
static std::string identifyBinary() noexcept {
  Dl_info library;
  if (!dladdr(reinterpret_cast<void *>(&identifyBinary), &library))
    return "";
  // The main program is known here only by the name that it was called with.
  StringRef file = library.dli_fname;
  fs::file_status status;
  if (fs::status(file.ends_with(".so") ? file : "/proc/self/exe", status))
    return "";
  return llvm::formatv(
      "{0} {1} {2}", status.getUniqueID().getFile(), status.getSize(),
      status.getLastModificationTime().time_since_epoch().count());
}

static const std::string kBinary = identifyBinary();

static std::string hash(StringRef bytes) {
  auto [low, high] = llvm::xxh3_128bits(llvm::arrayRefFromStringRef(bytes));
  return llvm::formatv("{0:x-16}{1:x-16}", high, low);
}

CacheEntry::CacheEntry(const Model &model, const CompileRequest &request)
    : folder(kBinary.empty() ? "" : findFolder()) {
  if (folder.empty())
    return;
  SmallVector<std::string> parts = {kBinary,
                                    hash(model.getStored().getPayload()),
                                    request.target.name.str(),
                                    request.machine.name.str(),
                                    request.streamsRows ? "streams" : "",
                                    request.isHasty ? "hasty" : ""};
  // Such a program may be a little slower, so it is not for a session's first.
  // Which programs it followed decides only how much of its weights it shares.
  parts.emplace_back(request.preferred.empty() ? "" : "follows");
  // A GPU's program runs any batch, but is scheduled for one class.
  if (request.target.isGpu())
    parts.push_back(
        std::to_string(getBatchClass(findBatch(model, request.shapes))));
  auto addPath = [&] {
    paths.push_back(
        (folder + "/" + kPrefix + hash(llvm::join(parts, "\n"))).str());
  };
  // Most programs serve all shapes, and nearly all others any first axis.
  addPath();
  for (StringRef shape : request.shapes)
    parts.push_back(shape.split('x').second.str());
  addPath();
  parts.append(request.shapes);
  addPath();
}

static std::optional<ProgramImage> readImage(const std::string &path) {
  std::optional<FileContents> file = llvm::expectedToOptional(readFile(path));
  if (!file)
    return std::nullopt;
  std::optional<StringRef> payload =
      llvm::expectedToOptional(kFormat.unwrap((*file)->getBuffer(), path));
  StringRef name = llvm::sys::path::filename(path);
  if (!payload || !payload->consume_front(name))
    return std::nullopt;

  Reader reader = {{}, *payload};
  ProgramInfo info;
  std::string object, ptx;
  reader(info, object, ptx);
  // Pruning goes by this time.
  utime(path.c_str(), nullptr);
  // Unlike `Tensor::copyBytes`, this asks for huge pages.
  Tensor weights(ElementKind::U8, std::ssize(reader.rest));
  llvm::copy(reader.rest, weights.getValues<char>().begin());
  return ProgramImage{std::move(info), std::move(object), std::move(ptx),
                      std::move(weights)};
}

std::optional<ProgramImage> CacheEntry::load(ArrayRef<Tensor> inputs) {
  for (const std::string &candidate : paths) {
    path = candidate;
    std::optional<ProgramImage> image = readImage(path);
    if (!image || image->info.signature.measure(inputs))
      return image;
  }
  return std::nullopt;
}

static bool hasMagic(const std::string &path) {
  auto start = llvm::MemoryBuffer::getFileSlice(
      path, kFormat.magic.size(), /*Offset=*/0, /*IsVolatile=*/true);
  return start && (*start)->getBuffer() == kFormat.magic;
}

/// The folder may hold the user's files too, so only one with both the name and
/// the magic of an entry is removed, or of an entry that was never finished.
///
/// Not `llvm::pruneCache`, which ends the process if the folder goes away.
static void prune(StringRef folder, uint64_t bound) {
  SmallVector<std::tuple<llvm::sys::TimePoint<>, uint64_t, std::string>, 0>
      files;
  llvm::Regex entry(
      ("^" + kPrefix + R"([0-9a-f]{32}(\.[0-9a-f]{8}\.tmp)?$)").str());
  std::error_code error;
  for (fs::directory_iterator file(folder, error, /*follow_symlinks=*/false),
       end;
       !error && file != end; file.increment(error)) {
    if (!entry.match(llvm::sys::path::filename(file->path())))
      continue;
    if (auto status = file->status(); status && fs::is_regular_file(*status))
      files.emplace_back(status->getLastModificationTime(), status->getSize(),
                         file->path());
  }

  llvm::sort(files, std::greater());
  auto oldest = std::chrono::system_clock::now() - std::chrono::days(30);
  uint64_t total = 0;
  for (const auto &[used, size, path] : files) {
    total += size;
    if ((total > bound || used < oldest) && hasMagic(path))
      std::ignore = fs::remove(path);
  }
}

/// Listing a large folder takes longer than a compile. So that is left to
/// chance: on average, once for each sixteenth of the bound that is written.
static bool isTimeToPrune(StringRef folder, StringRef entry, uint64_t bound) {
  constexpr uint64_t kSmallFolderBytes = 64 << 10, kParts = 16;
  uint64_t folderBytes = 0;
  return fs::file_size(folder, folderBytes) ||
         folderBytes <= kSmallFolderBytes ||
         llvm::xxh3_64bits(entry) % bound < kParts * entry.size();
}

void CacheEntry::store(ProgramImage &image) const {
  // A huge table would push all else out.
  uint64_t bound = getBound();
  if (path.empty() || image.weights.getBytes().size() >= bound / 2)
    return;
  Writer writer = {{}, llvm::sys::path::filename(path).str()};
  writer(image.info, image.object, image.ptx);
  writer.bytes += image.weights.getBytes();
  llvm::consumeError(kFormat.write(path, writer.bytes));
  if (isTimeToPrune(folder, writer.bytes, bound))
    prune(folder, bound);
}
