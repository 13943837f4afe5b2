//===- GraphBuilder.h - Builds a model op by op ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_GRAPHBUILDER_H
#define QKIT_ENGINE_GRAPHBUILDER_H

#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Engine/Model.h"

#include <variant>

namespace qkit {

/// What importers build models with. Each method verifies what it adds, so that
/// an error names the source node that caused it.
class GraphBuilder {
public:
  /// A quantized element type: per tensor, unless it has an axis.
  struct Quantization {
    ElementKind kind;
    std::vector<float> scales;
    std::vector<int64_t> zeroPoints;
    std::optional<int64_t> axis;
  };

  /// A string names a plain type.
  using Element = std::variant<Quantization, std::string>;
  /// `true` is a unit attribute, and `false` its absence. A string is a case of
  /// the attribute's enum.
  using AttributeValue =
      std::variant<bool, int64_t, float, std::string, std::vector<int64_t>>;
  using Attributes = std::map<std::string, AttributeValue>;

  GraphBuilder();

  /// An input of 8 or 16-bit integers is quantized with scale 1 and zero point
  /// 0, unless it is plain.
  Expected<Value> addInput(StringRef name, StringRef dtype,
                           ArrayRef<int64_t> shape,
                           ArrayRef<std::string> dimNames, bool isPlain);
  /// Notes that the graph relies on the names of these axes of an input.
  void requireSameSize(unsigned input, ArrayRef<int64_t> axes);
  /// No key may be empty.
  void setMetadata(const std::map<std::string, std::string> &entries);
  /// Names the ops that follow.
  void setOrigin(const Origin &origin);

  /// `values` has the storage of the `element` type, which by default is that.
  Expected<Value> addConstant(const Tensor &values,
                              const std::optional<Element> &element);

  /// Adds `qkit.<name>`, and infers its shape. Without an `element` type, the
  /// result has the first operand's, unless the op allows only another.
  Expected<Value> addOp(StringRef name, ValueRange operands,
                        const Attributes &attributes,
                        const std::optional<Element> &element);
  void addOutput(StringRef name, Value value, ArrayRef<std::string> dimNames);

  /// Runs `qkit-prepare`. The builder and its values are then used up.
  Expected<Model> finish();

private:
  Type convert(const Quantization &quantization);
  Type convert(const std::string &dtype);
  mlir::Attribute convert(mlir::OperationName op, StringRef name,
                          const AttributeValue &value);
  mlir::DictionaryAttr describePort(StringRef name,
                                    ArrayRef<std::string> dimNames);
  Expected<Value> keepIf(bool isValid, Operation *op);

  ModelIR ir;
  mlir::ImplicitLocOpBuilder builder;
  FuncOp function;
  SmallVector<Value> outputs;
  SmallVector<mlir::DictionaryAttr> inputAttributes, outputAttributes;
};

} // namespace qkit

#endif // QKIT_ENGINE_GRAPHBUILDER_H
