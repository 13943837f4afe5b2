//===- Model.cpp - Models and their files ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Engine/Model.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/Control.h"
#include "qkit/Dialect/IR/Extents.h"
#include "qkit/Dialect/IR/SizeAnalysis.h"
#include "qkit/Support/Files.h"

#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace qkit;

static Port describePort(Type type, DictionaryAttr attributes) {
  auto tensor = cast<RankedTensorType>(type);
  Port port = {attributes.getAs<StringAttr>(kNameAttr).str(),
               getElementKind(tensor.getElementType()),
               Shape(tensor.getShape()),
               {}};
  port.dtype = describeDtype(tensor.getElementType());
  if (auto names = attributes.getAs<ArrayAttr>(kDimsAttr))
    for (Attribute name : names)
      port.dimNames.push_back(
          isa<StringAttr>(name) ? cast<StringAttr>(name).str() : "");
  if (auto quality = attributes.getAs<QualityAttr>(kQualityAttr))
    port.quality = quality.getValue();
  port.dimNames.resize(port.shape.size());
  return port;
}

/// An axis grows if its next size follows from its own, and is another.
static Shape findFirstShape(BlockArgument input, SizeAnalysis &analysis) {
  Shape shape(getShape(input));
  for (auto [stated, size, next] :
       llvm::zip_equal(shape, analysis.getSizes(input),
                       analysis.getSizes(getFeeder(input))))
    if (size.isStatic())
      stated = size.getStatic();
    else if (next != size &&
             llvm::any_of(next.getSymbols(), [&](unsigned symbol) {
               return size.dependsOn(symbol);
             }))
      stated = 0;
  return shape;
}

/// No analysis sees through control ops. So the first free axis is the batch if
/// the untied inputs have one, and any other grows.
static Shape guessFirstShape(BlockArgument input) {
  bool hasBatch =
      llvm::any_of(input.getOwner()->getArguments(), [](BlockArgument other) {
        return !getFeeder(other) && !getShape(other).empty() &&
               getShape(other).front() == kDynamic;
      });
  Shape shape(getShape(input));
  for (int64_t &size : shape)
    if (size == kDynamic && !std::exchange(hasBatch, false))
      size = 0;
  return shape;
}

static Tie describeTie(BlockArgument input, ArrayRef<int64_t> shape) {
  Tie tie = {static_cast<size_t>(
                 getAnnotation<IntegerAttr>(input, kFedByAttr).getInt()),
             Shape(shape)};
  auto concat = getFeeder(input).getDefiningOp<ConcatOp>();
  tie.appends =
      concat && concat.getAxis() == 0 && concat.getInputs().front() == input;
  if (auto elements = getAnnotation<DenseElementsAttr>(input, kInitialAttr)) {
    Tensor &initial = tie.initial.emplace(getElementKind(input), tie.shape);
    // A splat has just one element.
    ArrayRef<char> stored = elements.getRawData();
    for (size_t at = 0; at < initial.getBytes().size(); at += stored.size())
      llvm::copy(stored, reinterpret_cast<char *>(initial.data() + at));
  }
  return tie;
}

static void describeTies(FuncOp function, MutableArrayRef<Port> inputs) {
  if (llvm::none_of(function.getArguments(), getFeeder))
    return;
  // What is wrong with the sizes is for a run to report.
  ScopedDiagnosticHandler silence(function.getContext(), [](Diagnostic &) {});
  SizeAnalysis analysis({.assumesEqual = true});
  bool isStaged = hasControl(function);
  if (!isStaged)
    std::ignore = analysis.analyze(function);
  for (auto [port, input] : llvm::zip_equal(inputs, function.getArguments()))
    if (getFeeder(input))
      port.tie = describeTie(input, isStaged ? guessFirstShape(input)
                                             : findFirstShape(input, analysis));
}

/// For a model with stages: a free first axis is no batch if an earlier one has
/// another name.
static void findListsByName(MutableArrayRef<Port> inputs) {
  std::optional<StringRef> batch;
  for (Port &port : inputs) {
    if (port.tie || port.shape.empty() || port.shape.front() != kDynamic)
      continue;
    batch = batch.value_or(port.dimNames.front());
    if (port.dimNames.front() != batch)
      port.extent = Extent::Own;
  }
}

Model::Model(StoredModel stored, FuncOp function)
    : stored(std::make_shared<StoredModel>(std::move(stored))),
      isStaged(hasControl(function)) {
  for (auto [index, input] : llvm::enumerate(function.getArguments())) {
    inputs.push_back(
        describePort(input.getType(), function.getArgAttrDict(index)));
    inputs.back().extent = inferExtent(input);
  }
  describeTies(function, inputs);
  if (isStaged)
    findListsByName(inputs);
  for (auto [index, type] : llvm::enumerate(function.getResultTypes()))
    outputs.push_back(describePort(type, function.getResultAttrDict(index)));
}

Expected<Model> Model::load(StringRef path) {
  if (path.ends_with_insensitive(".mlir")) {
    Expected<FileContents> text = readFile(path);
    if (!text)
      return text.takeError();
    return fromText((*text)->getBuffer(), path);
  }
  if (path.ends_with_insensitive(".onnx") ||
      path.ends_with_insensitive(".tflite"))
    return makeError("'{0}' needs the importer, which is in Python; use "
                     "'qkit run' or 'qkit compile'",
                     path);
  if (path.ends_with_insensitive(".qtable"))
    return makeError(
        "'{0}' is a table, not a model; open it with qkit.Table.load", path);
  return fromStored(StoredModel::load(path), path);
}

Expected<Model> Model::fromText(StringRef text, StringRef name) {
  ModelIR ir;
  if (llvm::Error error = ir.parseText(text, name))
    return error;
  return ir.freeze();
}

Expected<Model> Model::fromBytes(StringRef bytes, StringRef name) {
  return fromStored(StoredModel::fromBytes(bytes, name), name);
}

Expected<Model> Model::fromStored(Expected<StoredModel> stored,
                                  StringRef name) {
  if (!stored)
    return stored.takeError();
  ModelIR ir;
  llvm::Error error = ir.parseStored(*stored);
  if (!error && failed(verify(ir.getModule())))
    error = ir.takeError();
  if (error)
    return makeError("'{0}' holds no valid model: {1}", name,
                     llvm::toString(std::move(error)));
  return ir.freeze();
}

llvm::Error Model::checkInputs(ArrayRef<Tensor> tensors) const {
  if (tensors.size() != inputs.size())
    return makeError("the model takes {0} inputs, but got {1}", inputs.size(),
                     tensors.size());
  llvm::StringMap<std::pair<StringRef, int64_t>> batchSizes;
  for (auto [port, tensor] : llvm::zip_equal(inputs, tensors)) {
    if (tensor.getKind() != port.kind)
      return makeError("input '{0}' must be {1}, but is {2}", port.name,
                       stringifyKind(port.kind),
                       stringifyKind(tensor.getKind()));
    if (failed(verifyCompatibleShape(port.shape, tensor.getShape())))
      return makeError("input '{0}' must have shape {1}, but has {2}",
                       port.name, formatShape(port.shape),
                       formatShape(tensor.getShape()));
    if (port.extent == Extent::BatchAndOne && tensor.size() == 0)
      return makeError(
          "input '{0}' is empty, but must end in the number of indices",
          port.name);

    // Only the batch is compared: some exporters give all unknown sizes one
    // name. Stages compare what they need for themselves.
    if (isStaged || inputs.size() == 1 || port.shape.empty() ||
        port.extent != Extent::Batch || port.dimNames.front().empty())
      continue;
    int64_t size = tensor.getShape().front();
    auto [first, earlier] =
        batchSizes.try_emplace(port.dimNames.front(), port.name, size)
            .first->second;
    if (size != earlier)
      return makeError("input '{0}' has {1} = {2}, but input '{3}' has {4}",
                       port.name, port.dimNames.front(), size, first, earlier);
  }
  return llvm::Error::success();
}
