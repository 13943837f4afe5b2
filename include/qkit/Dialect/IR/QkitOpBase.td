//===- QkitOpBase.td - Base classes of ops --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_QKITOPBASE_TD
#define QKIT_DIALECT_IR_QKITOPBASE_TD

include "mlir/Interfaces/SideEffectInterfaces.td"
include "qkit/Dialect/IR/QkitAttrs.td"
include "qkit/Dialect/IR/QkitInterfaces.td"

class Qkit_Op<string mnemonic, list<Trait> traits = []>
    : Op<Qkit_Dialect, mnemonic, !listconcat([Pure], traits)>;

class Qkit_GraphOp<string mnemonic, list<Trait> traits = []>
    : Qkit_Op<mnemonic, !listconcat(
        [DeclareOpInterfaceMethods<Qkit_GraphOpInterface>], traits)> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

// The operands broadcast, as in NumPy, to the shape of the result.
class Qkit_PointwiseOp<string mnemonic, list<Trait> traits = []>
    : Qkit_GraphOp<mnemonic, !listconcat([Qkit_Pointwise], traits)> {
  let extraClassDefinition = [{
    ::llvm::FailureOr<Shape> $cppClass::inferShape() { return inferBroadcast(*this); }
  }];
}

class Qkit_Counts<int count, int least>
    : ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<count>, AttrConstraint<
        CPred<"::qkit::allWithin($_self, " # least # ", 1 << 20)">,
        "whose values are in [" # least # ", 2^20]">]>;

def Qkit_Steps : DefaultValuedAttr<Qkit_Counts<2, 1>, "{1, 1}">;
def Qkit_Pads : DefaultValuedAttr<Qkit_Counts<4, 0>, "{0, 0, 0, 0}">;
def Qkit_DefaultLayout : DefaultValuedAttr<Qkit_LayoutAttr, "::qkit::Layout::NHWC">;

#endif // QKIT_DIALECT_IR_QKITOPBASE_TD
