//===- Builder.cpp - The importer's side of the module --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"

#include "qkit/Engine/GraphBuilder.h"

using namespace qkit;
using namespace qkit::python;
using namespace nb::literals;

using Quantization = GraphBuilder::Quantization;
using Names = std::vector<std::string>;

void python::bindBuilder(nb::module_ &module) {
  nb::class_<Quantization>(module, "Quantization")
      .def(
          "__init__",
          [](Quantization *self, const std::string &dtype,
             std::vector<float> scales, std::vector<int64_t> zeroPoints,
             std::optional<int64_t> axis) {
            new (self) Quantization{toKind(dtype), std::move(scales),
                                    std::move(zeroPoints), axis};
          },
          "dtype"_a, "scales"_a, "zero_points"_a, "axis"_a.none())
      .def_ro("scales", &Quantization::scales)
      .def_ro("zero_points", &Quantization::zeroPoints)
      .def_ro("axis", &Quantization::axis);

  nb::class_<Value>(module, "Value")
      .def_prop_ro(
          "dtype",
          [](Value self) { return describeDtype(getElementType(self)).str(); })
      .def_prop_ro("shape",
                   [](Value self) { return toDimensions(getShape(self)); })
      .def("side_results", [](Value self) {
        std::vector<Value> results;
        if (Operation *op = self.getDefiningOp())
          llvm::append_range(results, op->getResults().drop_front());
        return results;
      });

  // A value lives in its builder's context.
  nb::keep_alive<0, 1> keepBuilder;
  nb::class_<GraphBuilder>(module, "GraphBuilder")
      .def(nb::init<>())
      .def(
          "input",
          [](GraphBuilder &self, const std::string &name,
             const std::string &dtype, const Dimensions &shape,
             const Names &dimNames, bool isPlain) {
            return unwrap(
                self.addInput(name, dtype, toShape(shape), dimNames, isPlain));
          },
          "name"_a, "dtype"_a, "shape"_a, "dim_names"_a, "is_plain"_a = false,
          keepBuilder)
      .def("require_same_size",
           [](GraphBuilder &self, unsigned input,
              const std::vector<int64_t> &axes) {
             self.requireSameSize(input, axes);
           })
      .def("set_metadata", &GraphBuilder::setMetadata)
      .def("set_origin",
           [](GraphBuilder &self, const std::string &node,
              const std::string &type, const std::string &tensor) {
             self.setOrigin({node, type, tensor});
           })
      .def(
          "constant",
          [](GraphBuilder &self, const InputArray &array,
             const std::optional<GraphBuilder::Element> &element) {
            return unwrap(self.addConstant(toTensor(array), element));
          },
          "array"_a.noconvert(), "element"_a.none(), keepBuilder)
      .def(
          "op",
          [](GraphBuilder &self, const std::string &name,
             const std::vector<Value> &operands,
             const GraphBuilder::Attributes &attributes,
             const std::optional<GraphBuilder::Element> &element) {
            return unwrap(self.addOp(name, operands, attributes, element));
          },
          "name"_a, "operands"_a, "attributes"_a, "element"_a.none(),
          keepBuilder)
      .def("output",
           [](GraphBuilder &self, const std::string &name, Value value,
              const Names &dimNames) { self.addOutput(name, value, dimNames); })
      .def(
          "finish", [](GraphBuilder &self) { return unwrap(self.finish()); },
          WithoutGIL());
}
