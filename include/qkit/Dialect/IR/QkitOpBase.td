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

class Qkit_GraphOp<string mnemonic, list<Trait> traits = [], list<string> overrides = []>
    : Qkit_Op<mnemonic, !listconcat(
        [DeclareOpInterfaceMethods<Qkit_GraphOpInterface, overrides>], traits)> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

// The operands broadcast, as in NumPy, to the shape of the result.
class Qkit_PointwiseOp<string mnemonic, list<Trait> traits = []>
    : Qkit_GraphOp<mnemonic, !listconcat([Qkit_Pointwise], traits)> {
  let extraClassDefinition = [{
    ::llvm::FailureOr<Sizes> $cppClass::inferSizes(SizeAnalysis &analysis) {
      return inferBroadcast(*this, analysis);
    }
  }];
}

class Qkit_Counts<int count, int least>
    : ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<count>, AttrConstraint<
        CPred<"::qkit::allWithin($_self, " # least # ", 1 << 20)">,
        "whose values are in [" # least # ", 2^20]">]>;

// The methods of a `SizedOp` that has its sizes in the array attribute `name`.
class Qkit_SizeList<string name> {
  string methods = "Shape getStaticSizes() { return Shape(get" # name # "()); }\n" #
      "void setStaticSizes(::llvm::ArrayRef<int64_t> sizes) { set" # name # "(sizes); }\n";
}

def Qkit_Steps : DefaultValuedAttr<Qkit_Counts<2, 1>, "{1, 1}">;
def Qkit_Pads : DefaultValuedAttr<Qkit_Counts<4, 0>, "{0, 0, 0, 0}">;
def Qkit_DefaultLayout : DefaultValuedAttr<Qkit_LayoutAttr, "::qkit::Layout::NHWC">;

#endif // QKIT_DIALECT_IR_QKITOPBASE_TD
