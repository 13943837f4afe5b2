//===- InputOptions.cpp - Options that give something for each input ------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "InputOptions.h"

#include "llvm/ADT/StringExtras.h"

using namespace qkit;

Expected<SmallVector<std::optional<std::string>>>
qkit::matchInputs(const Model &model, StringRef flag,
                  ArrayRef<std::string> values) {
  ArrayRef<Port> inputs = model.getInputs();
  SmallVector<std::optional<std::string>> matched(inputs.size());
  SmallVector<StringRef> unnamed;
  for (StringRef value : values) {
    const Port *port = llvm::find_if(inputs, [&](const Port &each) {
      return value.starts_with(each.name + "=");
    });
    // In `2=1,1` the start is a shape, even if an input has that name.
    if (port == inputs.end() || (flag == "input" && parseShape(port->name))) {
      unnamed.push_back(value);
      continue;
    }
    std::optional<std::string> &own = matched[port - inputs.begin()];
    if (own)
      return makeError("--{0} names '{1}' twice", flag, port->name);
    own = value.drop_front(port->name.size() + 1);
  }
  if (unnamed.empty())
    return matched;
  if (unnamed.size() < values.size())
    return makeError("--{0} {1} names no input, but another --{0} does", flag,
                     unnamed.front());
  if (values.size() != inputs.size())
    return makeError("the model needs {0} of --{1}, but got {2}", inputs.size(),
                     flag, values.size());
  matched.assign(values.begin(), values.end());
  return matched;
}

static bool isFree(StringRef size) {
  return size == "?" || size == "-1" ||
         (!size.empty() && llvm::isAlpha(size.front()));
}

static Expected<std::string> readShape(const Port &port,
                                       const std::optional<std::string> &text) {
  if (!text) {
    Shape shape = port.shape;
    if (isBatch(shape))
      shape.front() = 1;
    if (llvm::is_contained(shape, kDynamic))
      return makeError("input '{0}' has shape {1}, so it needs a --shape",
                       port.name, formatShape(shape));
    return llvm::formatv("{0:$[x]}", llvm::iterator_range(shape)).str();
  }
  if (text->find('=') != std::string::npos)
    return makeError("--shape {0} names no input of the model", *text);
  SmallVector<StringRef> sizes;
  StringRef(*text).split(sizes, llvm::is_contained(*text, ',') ? ',' : 'x');
  for (StringRef &size : sizes)
    size = size.trim();
  // A shape of another rank stays as it was written, for the message.
  if (sizes.size() == port.shape.size() && port.shape.front() == kDynamic &&
      isFree(sizes.front()))
    sizes.front() = "1";
  return llvm::join(sizes, "x");
}

Expected<SmallVector<std::string>>
qkit::readShapes(const Model &model, ArrayRef<std::string> values) {
  SmallVector<std::string> shapes;
  if (values.empty())
    return shapes;
  auto texts = matchInputs(model, "shape", values);
  if (!texts)
    return texts.takeError();
  for (auto [port, text] : llvm::zip_equal(model.getInputs(), *texts))
    if (llvm::Error error =
            readShape(port, text).moveInto(shapes.emplace_back()))
      return error;
  return shapes;
}
