//===- Npy.cpp - NumPy's file format --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Npy.h"

#include "qkit/Support/Files.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/DataExtractor.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/Regex.h"

#include <cstring>

using namespace qkit;

static constexpr llvm::StringLiteral kMagic = "\x93NUMPY";
static constexpr size_t kLargestNumpyRank = 64;

/// Returns NumPy's code, such as `f4`, for `dtype` if `kind` stores that type
/// under another name, and else for `kind`.
static std::string getTypeCode(ElementKind kind, StringRef dtype) {
  if (dtype == "bool" && kind == ElementKind::U8)
    return "b1";
  if (dtype == "uint32" && kind == ElementKind::I32)
    return "u4";
  if (dtype == "uint64" && kind == ElementKind::I64)
    return "u8";
  return stringifyKind(kind).front() + std::to_string(getElementSize(kind));
}

namespace {
struct Header {
  StringRef type;
  bool isBigEndian, isColumnMajor;
  Shape shape;
};
} // namespace

/// The header is a Python dictionary with these three keys.
static std::optional<Header> parseHeader(StringRef text) {
  SmallVector<StringRef, 3> type, order, shape;
  if (!llvm::Regex("'descr': *'([<>|=])([a-zA-Z][0-9]*)'").match(text, &type) ||
      !llvm::Regex("'fortran_order': *(True|False)").match(text, &order) ||
      !llvm::Regex("'shape': *\\(([0-9, ]*)\\)").match(text, &shape))
    return std::nullopt;
  Header header = {type[2], type[1] == ">", order[1] == "True", {}};
  for (StringRef size : llvm::split(shape[1], ','))
    if (!size.trim().empty() &&
        size.trim().getAsInteger(10, header.shape.emplace_back()))
      return std::nullopt;
  return header;
}

Expected<Tensor> qkit::readNpy(StringRef path, StringRef dtype) {
  Expected<FileContents> contents = readFile(path);
  if (!contents)
    return contents.takeError();
  StringRef bytes = (*contents)->getBuffer();
  if (!bytes.consume_front(kMagic))
    return makeError("'{0}' is not a .npy file", path);

  llvm::DataExtractor reader(bytes, /*IsLittleEndian=*/true, /*AddressSize=*/0);
  llvm::DataExtractor::Cursor cursor(0);
  bool isVersion1 = reader.getU16(cursor) == 1;
  uint64_t length = reader.getUnsigned(cursor, isVersion1 ? 2 : 4);
  std::optional<Header> header = parseHeader(reader.getBytes(cursor, length));
  if (llvm::errorToBool(cursor.takeError()) || !header ||
      header->shape.size() > kLargestNumpyRank)
    return makeError("'{0}' has a damaged header, or is no plain array", path);

  const auto *kind = llvm::find_if(kElementKinds, [&](ElementKind next) {
    return getTypeCode(next, dtype) == header->type ||
           getTypeCode(next, "") == header->type;
  });
  if (kind == kElementKinds.end())
    return makeError(
        "'{0}' holds NumPy's type '{1}', which the model does not take", path,
        header->type);
  StringRef data = bytes.drop_front(cursor.tell());
  int64_t elementSize = getElementSize(*kind);
  if (std::ssize(data) != countElements(header->shape) * elementSize)
    return makeError(
        "'{0}' is cut short or damaged: it has {1} bytes for shape {2}", path,
        data.size(), formatShape(header->shape));

  auto axes = llvm::to_vector(llvm::seq<int64_t>(std::ssize(header->shape)));
  if (header->isColumnMajor) {
    std::ranges::reverse(header->shape);
    std::ranges::reverse(axes);
  }
  Tensor tensor(*kind, header->shape);
  std::memcpy(tensor.data(), data.data(), data.size());
  if (header->isBigEndian)
    for (int64_t i = 0; i < std::ssize(data); i += elementSize)
      std::reverse(tensor.data() + i, tensor.data() + i + elementSize);
  return tensor.transpose(axes);
}

std::string qkit::encodeNpy(const Tensor &tensor, StringRef dtype) {
  std::string header = "{'descr': '<" + getTypeCode(tensor.getKind(), dtype) +
                       "', 'fortran_order': False, 'shape': (";
  for (int64_t size : tensor.getShape())
    header += std::to_string(size) + ", ";
  header += ")}";

  // Version 1.0 and the header's length, padded so that the data is aligned.
  std::array<char, 4> prefix = {1, 0};
  size_t start = kMagic.size() + prefix.size();
  header.resize(llvm::alignTo(start + header.size() + 1, 64) - start, ' ');
  header.back() = '\n';
  llvm::support::endian::write16le(&prefix[2], header.size());
  return (kMagic + StringRef(prefix.data(), prefix.size()) + header +
          tensor.getBytes())
      .str();
}
