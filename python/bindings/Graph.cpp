//===- Graph.cpp - Reading a model's graph --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/ModelFunction.h"
#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/IR/QkitOps.h"
#include "qkit/Dialect/Transforms/Folding.h"
#include "qkit/Engine/GraphBuilder.h"
#include "qkit/Engine/Stages.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::python;

using Quantization = GraphBuilder::Quantization;

namespace {
/// An input, a constant, a size or the first result of an op, as `GraphBuilder`
/// would take it.
struct GraphNode {
  std::string op, node, sourceType, tensor;
  /// Positions in the list of nodes.
  std::vector<size_t> operands, sizeOperands;
  /// Those of a `SizedOp`. Each that is unknown takes the next size operand.
  Dimensions sizes;
  GraphBuilder::Attributes attributes;
  std::string dtype;
  Dimensions shape;
  std::optional<Quantization> quantization;
  std::optional<std::pair<int32_t, int32_t>> codeRange;
  std::optional<std::pair<float, float>> unrounded;
  std::optional<Tensor> values;
};
} // namespace

static GraphBuilder::AttributeValue convert(Attribute attribute) {
  return llvm::TypeSwitch<Attribute, GraphBuilder::AttributeValue>(attribute)
      .Case([](IntegerAttr number) { return number.getInt(); })
      .Case([](FloatAttr number) {
        return static_cast<float>(number.getValueAsDouble());
      })
      .Case([](DenseI64ArrayAttr list) { return list.asArrayRef().vec(); })
      .Case<DenseElementsAttr, UnitAttr>([](Attribute) { return true; })
      .Default(
          [](Attribute choice) { return stringifyEnumAttr(choice).str(); });
}

static void describeType(Value tensor, GraphNode &node) {
  Type element = getElementType(tensor);
  node.dtype = isBits(tensor) ? "bool" : describeDtype(element);
  node.shape = toDimensions(getShape(tensor));
  if (!isa<quant::QuantizedType>(element))
    return;
  std::optional<int64_t> axis = getQuantizedAxis(element);
  node.quantization = {getElementKind(tensor), {}, {}, axis};
  for (int64_t i = 0; i < (axis ? getShape(tensor)[*axis] : 1); ++i) {
    QuantParams params = getQuantParams(element, i);
    node.quantization->scales.push_back(params.scale);
    node.quantization->zeroPoints.push_back(params.zeroPoint);
    node.codeRange = {params.min, params.max};
  }
}

/// Returns the nodes in order, the inputs first, and the outputs' positions.
static std::pair<std::vector<GraphNode>, std::vector<size_t>>
readGraph(const Model &model) {
  check(refuseStages(model, "export"));
  ModelIR ir(model);
  check(ir.checkWeights());
  FuncOp function = ir.getFunction();
  std::vector<GraphNode> nodes;
  DenseMap<Value, size_t> positions;
  auto add = [&](Value tensor) -> GraphNode & {
    positions[tensor] = nodes.size();
    GraphNode &node = nodes.emplace_back();
    if (isTensor(tensor))
      describeType(tensor, node);
    return node;
  };
  auto find = [&](ValueRange tensors) {
    std::vector<size_t> found;
    for (Value tensor : tensors) {
      if (!positions.contains(tensor))
        throw UserError(makeError("an op with several results cannot be read"));
      found.push_back(positions[tensor]);
    }
    return found;
  };

  for (auto [input, port] :
       llvm::zip_equal(function.getArguments(), model.getInputs())) {
    GraphNode &node = add(input);
    node.op = "input";
    node.tensor = port.name;
  }
  for (Operation &op : function.front().without_terminator()) {
    if (isa<RequireOp>(op))
      continue;
    GraphNode &node = add(op.getResult(0));
    Origin origin = Origin::get(op.getLoc());
    node.op = op.getName().stripDialect();
    node.node = origin.node;
    node.sourceType = origin.type;
    node.tensor = origin.tensor;
    node.operands = find(getDataOperands(&op));
    if (auto sized = dyn_cast<SizedOp>(op)) {
      node.sizeOperands = find(sized.getSizes());
      node.sizes = toDimensions(sized.getStaticSizes());
    }
    if (auto range = getRange(op.getResult(0), kUnroundedAttr))
      node.unrounded = {range->min, range->max};
    if (auto constant = dyn_cast<ConstantOp>(op)) {
      Tensor values = constant.getTensor();
      llvm::copy(
          values.getBytes(),
          reinterpret_cast<char *>(
              node.values.emplace(values.getKind(), values.getShape()).data()));
      continue;
    }
    if (auto unpack = dyn_cast<UnpackOp>(op))
      if (FailureOr<Tensor> values = evaluateConstant(unpack);
          succeeded(values))
        node.values = *values;
    for (StringAttr name : op.getName().getAttributeNames())
      if (Attribute attribute = op.getAttr(name))
        node.attributes[name.str()] = convert(attribute);
    if (auto size = dyn_cast<SizeOp>(op))
      node.attributes["kind"] = stringifyEnum(size.getKind()).str();
  }
  return {std::move(nodes), find(getReturned(function))};
}

static std::map<std::string, std::string> readMetadata(const Model &model) {
  ModelIR ir(model);
  std::map<std::string, std::string> entries;
  if (auto stored =
          ir.getModule()->getAttrOfType<DictionaryAttr>(kMetadataAttr))
    for (NamedAttribute entry : stored)
      entries[entry.getName().str()] = cast<StringAttr>(entry.getValue()).str();
  return entries;
}

void python::bindGraph(nb::module_ &module) {
  nb::class_<GraphNode>(module, "GraphNode")
      .def_ro("op", &GraphNode::op)
      .def_ro("node", &GraphNode::node)
      .def_ro("source_type", &GraphNode::sourceType)
      .def_ro("tensor", &GraphNode::tensor)
      .def_ro("operands", &GraphNode::operands)
      .def_ro("size_operands", &GraphNode::sizeOperands)
      .def_ro("sizes", &GraphNode::sizes)
      .def_ro("attributes", &GraphNode::attributes)
      .def_ro("dtype", &GraphNode::dtype)
      .def_ro("shape", &GraphNode::shape)
      .def_ro("quantization", &GraphNode::quantization)
      .def_ro("code_range", &GraphNode::codeRange)
      .def_ro("unrounded", &GraphNode::unrounded)
      .def("values", [](const GraphNode &self) {
        return llvm::transformOptional(
            self.values, [](const Tensor &values) { return toArray(values); });
      });
  module.def("read_graph", readGraph);
  module.def("read_metadata", readMetadata);
}
