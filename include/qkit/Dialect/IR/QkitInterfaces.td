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
      "Returns the result's shape, or reports why the operands have none.",
      "::llvm::FailureOr<::qkit::Shape>", "inferShape">,
    InterfaceMethod<
      "Checks the constraints on operands and attributes that `inferShape` "
      "takes for granted.",
      "::llvm::LogicalResult", "verifyOperands", (ins),
      "return $_op.verifyInvariantsImpl();">
  ];
  let verify = "return ::qkit::detail::verifyGraphOp($_op);";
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
      "The axis must have a static size.",
      "int64_t", "getSource", (ins "int64_t":$index)>
  ];
}

def Qkit_LayerOpInterface : Qkit_Interface<"LayerOp"> {
  let description = "A convolution or matmul of any kind, which takes a schedule.";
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

// Each result element depends only on the operands' elements at its position.
def Qkit_Pointwise : NativeOpTrait<"Pointwise"> {
  let cppNamespace = "::qkit";
}

// The result selects, moves or clamps the operands' elements and keeps their
// type, so the op commutes with quantization.
def Qkit_KeepsCodes : NativeOpTrait<"KeepsCodes"> {
  let cppNamespace = "::qkit";
}

#endif // QKIT_DIALECT_IR_QKITINTERFACES_TD
