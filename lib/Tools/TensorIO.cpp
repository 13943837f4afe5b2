//===- TensorIO.cpp - Tensors on the command line -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "TensorIO.h"
#include "Npy.h"

#include "llvm/ADT/StringExtras.h"

#include <charconv>

using namespace qkit;

/// Halves are read and written as floats.
template <typename T>
using Printed = std::conditional_t<std::is_same_v<T, Half>, float, T>;

/// The standard's distributions differ between libraries; its engines do not.
static void fillRandomly(const Tensor &tensor, std::mt19937 &random) {
  visitKind(tensor.getKind(), [&]<typename T>(T) {
    for (T &element : tensor.getValues<T>()) {
      auto value = static_cast<Printed<T>>(static_cast<int32_t>(random()));
      if constexpr (!std::is_integral_v<T>)
        value *= 0x1p-31F;
      element = static_cast<T>(value);
    }
  });
}

static llvm::Error fillFromText(const Tensor &tensor, StringRef text) {
  SmallVector<StringRef> words;
  text.split(words, ',');
  if (tensor.size() > 0 && words.size() != 1 &&
      std::ssize(words) != tensor.size())
    return makeError("shape {0} needs 1 or {1} values, but got {2}",
                     formatShape(tensor.getShape()), tensor.size(),
                     words.size());
  return visitKind(tensor.getKind(), [&]<typename T>(T) -> llvm::Error {
    for (auto [index, element] : llvm::enumerate(tensor.getValues<T>())) {
      StringRef word = words[index % words.size()].trim();
      Printed<T> value = 0;
      auto [end, code] = std::from_chars(word.begin(), word.end(), value);
      if (code != std::errc() || end != word.end())
        return makeError("'{0}' is not a number that {1} can hold", word,
                         stringifyKind(tensor.getKind()));
      element = static_cast<T>(value);
    }
    return llvm::Error::success();
  });
}

Expected<Tensor> qkit::makeInput(const Port &port,
                                 std::optional<StringRef> text,
                                 std::mt19937 &random) {
  Shape shape = port.shape;
  if (text) {
    std::optional<Shape> given = parseShape(text->split('=').first);
    if (!given && text->contains('=') && !text->ends_with_insensitive(".npy"))
      return makeError("'{0}' is not a shape such as 2x3",
                       text->split('=').first);
    if (!given)
      return readNpy(*text, port.dtype);
    shape = *given;
  } else if (isBatch(shape)) {
    shape.front() = 1;
  } else if (llvm::is_contained(shape, kDynamic)) {
    return makeError("input '{0}' has shape {1}, so it needs an --input",
                     port.name, formatShape(shape));
  }

  Expected<Tensor> tensor = Tensor::tryCreate(port.kind, shape);
  if (!tensor)
    return tensor;
  if (!text || !text->contains('='))
    fillRandomly(*tensor, random);
  else if (llvm::Error error = fillFromText(*tensor, text->split('=').second))
    return error;
  return tensor;
}

std::string qkit::formatElement(const Port &port, const Tensor &tensor,
                                int64_t position) {
  if (port.dtype == "uint32")
    return std::to_string(tensor.getAs<uint32_t>(position));
  if (port.dtype == "uint64")
    return std::to_string(tensor.getAs<uint64_t>(position));
  return visitKind(tensor.getKind(), [&]<typename T>(T) {
    std::array<char, 32> text = {};
    char *end = std::to_chars(text.begin(), text.end(),
                              tensor.getAs<Printed<T>>(position))
                    .ptr;
    return std::string(text.begin(), end);
  });
}
