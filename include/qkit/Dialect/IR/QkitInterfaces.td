//===- QkitInterfaces.td - Op interfaces ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_QKITINTERFACES_TD
#define QKIT_DIALECT_IR_QKITINTERFACES_TD

include "mlir/IR/OpBase.td"

class Qkit_Interface<string name, list<Interface> bases = []>
    : OpInterface<name, bases> {
  let cppNamespace = "::qkit";
}

def Qkit_GraphOpInterface : Qkit_Interface<"GraphOp"> {
  let description = [{
    An op of a model's graph. The shape of its result follows from its operands.
    Any further *side results* have static shapes.
  }];
  let methods = [
    InterfaceMethod<
      "Returns the result's sizes, or reports why the operands give it none. "
      "What it requires of sizes that are not static, it tells `analysis`.",
      "::llvm::FailureOr<::qkit::Sizes>", "inferSizes",
      (ins "::qkit::SizeAnalysis &":$analysis)>,
    InterfaceMethod<
      "Returns false only if each index along that axis of an operand reaches "
      "just one index of the result, so that the axis could be taken in pieces.",
      "bool", "mixesAxis", (ins "::mlir::OpOperand &":$operand, "int64_t":$axis),
      "", "return ::qkit::detail::mixesAxis(operand, axis);">,
    InterfaceMethod<
      "Checks the constraints on operands and attributes that `inferSizes` "
      "takes for granted.",
      "::llvm::LogicalResult", "verifyOperands", (ins),
      "return $_op.verifyInvariantsImpl();">
  ];
  let verify = "return ::qkit::detail::verifyGraphOp($_op);";
}

def Qkit_SizedOpInterface : Qkit_Interface<"SizedOp"> {
  let description = [{
    An op that takes sizes, each a number or an `index`. Its attributes hold
    `kDynamic` in the place of each `index`, and those are its last operands.
  }];
  let methods = [
    InterfaceMethod<"", "::qkit::Shape", "getStaticSizes">,
    InterfaceMethod<"", "void", "setStaticSizes", (ins "::llvm::ArrayRef<int64_t>":$sizes)>,
    InterfaceMethod<"", "::mlir::OperandRange", "getSizes", (ins), "return $_op.getSizes();">,
    InterfaceMethod<"", "::mlir::MutableOperandRange", "getSizesMutable", (ins),
                    "return $_op.getSizesMutable();">
  ];
}

def Qkit_WindowOpInterface : Qkit_Interface<"WindowOp"> {
  let description = "An op that slides a window over its first operand.";
  let methods = [
    InterfaceMethod<"", "::qkit::Layout", "getLayout">,
    InterfaceMethod<
      "Returns the window, with automatic padding resolved for static sizes.",
      "::qkit::Window", "getWindow">
  ];
}

def Qkit_AxisOpInterface : Qkit_Interface<"AxisOp"> {
  let description = "An op that works along one axis, and treats all the others alike.";
  let methods = [
    InterfaceMethod<"", "uint64_t", "getAxis">,
    InterfaceMethod<"", "void", "setAxis", (ins "uint64_t":$axis)>
  ];
}

def Qkit_SelectionOpInterface : Qkit_Interface<"SelectionOp", [Qkit_AxisOpInterface]> {
  let description = "An op that only picks indices of an axis.";
  let methods = [
    InterfaceMethod<
      "Returns the index that an index of the result reads, or -1 for a zero. "
      "The axis and the op's sizes must be static.",
      "int64_t", "getSource", (ins "int64_t":$index)>
  ];
}

def Qkit_QuantizableOpInterface : Qkit_Interface<"QuantizableOp"> {
  let description = [{
    An op that has an integer form: it can read codes in the place of floats, and
    then rounds its own result to any activation codes. An op that is neither
    this nor `KeepsCodes` stays in float.
  }];
  let methods = [
    InterfaceMethod<
      "Returns whether that operand may have the quantized element type.",
      "bool", "takesCodes", (ins "unsigned":$operand, "::mlir::Type":$element),
      "", "return ::qkit::isActivationCode(element);">
  ];
}

def Qkit_ContractionOpInterface : Qkit_Interface<"ContractionOp"> {
  let description = [{
    A convolution, a matmul or an attention: each element of the result is a sum of
    products.
  }];
  let methods = [
    InterfaceMethod<"Returns the products for each element of the result, or `kDynamic`.",
                    "int64_t", "getDepth">
  ];
}

def Qkit_LayerOpInterface : Qkit_Interface<"LayerOp", [Qkit_ContractionOpInterface]> {
  let description = "A contraction with weights, which takes a schedule.";
  let methods = [
    InterfaceMethod<"", "::qkit::TensorValue", "getInput">,
    InterfaceMethod<"", "::qkit::TensorValue", "getWeights">,
    InterfaceMethod<"", "::mlir::OpOperand &", "getInputMutable">,
    InterfaceMethod<"", "::mlir::OpOperand &", "getWeightsMutable">
  ];
}

def Qkit_BinaryOpInterface : Qkit_Interface<"BinaryOp", [Qkit_LayerOpInterface]> {
  let description = "A layer of bits, whose weights have their output channels first.";
  let methods = [InterfaceMethod<"", "::qkit::Levels", "getLevels">];
}

def Qkit_WeightedOpInterface : Qkit_Interface<"WeightedOp", [Qkit_LayerOpInterface]> {
  let description = [{
    An op that adds products of its input and its weights to a bias.
  }];
  let methods = [
    InterfaceMethod<"", "::qkit::TensorValue", "getBias">,
    InterfaceMethod<"", "::mlir::OpOperand &", "getBiasMutable">,
    InterfaceMethod<"Returns the axis of the weights that counts output channels.",
                    "int64_t", "getWeightsChannelAxis">,
    InterfaceMethod<"Returns the axis of the result that counts output channels.",
                    "int64_t", "getResultChannelAxis">,
    InterfaceMethod<
      "Returns the axes of the weights: output channels first, then the others "
      "in the order in which they are summed.",
      "::qkit::Shape", "getSummationOrder">
  ];
}

def Qkit_PackedOpInterface : Qkit_Interface<"PackedOp"> {
  let description = "An op that reads weights in the layout of `qkit.unpack`.";
  let methods = [
    InterfaceMethod<"", "::qkit::TensorValue", "getCodes">,
    InterfaceMethod<"Returns the scales and the zero points, as far as it has them.",
                    "::mlir::OperandRange", "getParameters">,
    InterfaceMethod<"Returns that of the weights.", "::llvm::ArrayRef<int64_t>", "getShape">,
    InterfaceMethod<"", "uint64_t", "getBlock">
  ];
}

def Qkit_TableOpInterface : Qkit_Interface<"TableOp"> {
  let description = "An op that reads the rows of a table, which may be fused.";
  let methods = [
    InterfaceMethod<"", "::qkit::TensorValue", "getTable">,
    InterfaceMethod<"", "::mlir::OpOperand &", "getTableMutable">,
    InterfaceMethod<"", "::mlir::IntegerAttr", "getBitsAttr">,
    InterfaceMethod<"", "::mlir::IntegerAttr", "getWidthAttr">,
    InterfaceMethod<"", "void", "setBitsAttr", (ins "::mlir::IntegerAttr":$bits)>,
    InterfaceMethod<"", "void", "setWidthAttr", (ins "::mlir::IntegerAttr":$width)>
  ];
}

def Qkit_BagOpInterface : Qkit_Interface<"BagOp", [Qkit_TableOpInterface]> {
  let description = "An op that sums bags of a table's rows.";
  let methods = [
    InterfaceMethod<"", "::qkit::TensorValue", "getIndices">,
    InterfaceMethod<"Returns the weights, or null.", "::qkit::TensorValue", "getWeights">,
    InterfaceMethod<"", "::qkit::Pooling", "getPooling">,
    InterfaceMethod<"", "bool", "getWraps">
  ];
}

class Qkit_Trait<string name> : NativeOpTrait<name> {
  let cppNamespace = "::qkit";
}

// QkitTraits.h says what each of these promises.
def Qkit_Pointwise : Qkit_Trait<"Pointwise">;
def Qkit_KeepsCodes : Qkit_Trait<"KeepsCodes">;
def Qkit_QuantCast : Qkit_Trait<"QuantCast">;
def Qkit_Monotonic : Qkit_Trait<"Monotonic">;
def Qkit_Homogeneous : Qkit_Trait<"Homogeneous">;
def Qkit_Thresholding : Qkit_Trait<"Thresholding">;
def Qkit_DataMovement
    : TraitList<[Qkit_Trait<"DataMovement">, Qkit_KeepsCodes, Qkit_Homogeneous]>;
def Qkit_Rearrangement : TraitList<[Qkit_Trait<"Rearrangement">, Qkit_DataMovement]>;

#endif // QKIT_DIALECT_IR_QKITINTERFACES_TD
