//===- QkitDialect.cpp - The dialect --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/QkitDialect.h"

#include "qkit/Dialect/IR/QkitOps.h"

using namespace mlir;
using namespace qkit;

#include "qkit/Dialect/IR/QkitDialect.cpp.inc"

namespace {
/// Hundreds of per-channel scales would bury the ops that use them.
struct QkitAsmInterface : OpAsmDialectInterface {
  using OpAsmDialectInterface::getAlias;
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Type type, raw_ostream &os) const override {
    if (!getQuantizedAxis(type))
      return AliasResult::NoAlias;
    os << "per_axis";
    return AliasResult::OverridableAlias;
  }
};
} // namespace

void QkitDialect::initialize() {
  registerAttributes();
  addOperations<
#define GET_OP_LIST
#include "qkit/Dialect/IR/QkitOps.cpp.inc"
      >();
  addInterfaces<QkitAsmInterface>();
}

LogicalResult QkitDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attribute) {
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  auto expect = [&](bool holds, StringRef what) -> LogicalResult {
    if (holds)
      return success();
    return op->emitOpError("expects '")
           << name << "' to be " << what << ", but got " << value;
  };
  if (name == kObservedAttr || name == kRangeAttr)
    return expect(isa<RangeAttr>(value), "a #qkit.range");
  if (name == kScheduleAttr)
    return expect(isa<ScheduleAttr>(value) && isa<WeightedOp>(op),
                  "a #qkit.schedule on a convolution or matmul");
  if (name == kWeightsAttr)
    return expect(isa<DenseResourceElementsAttr>(value), "a dense resource");
  if (name == kTargetAttr) {
    auto target = dyn_cast<StringAttr>(value);
    return expect(target &&
                      !llvm::errorToBool(lookUpTarget(target).takeError()),
                  "the name of a target");
  }
  if (name == kChunkAttr || name == kWorkspaceAttr) {
    auto count = dyn_cast<IntegerAttr>(value);
    return expect(count && count.getType().isSignlessInteger(64) &&
                      count.getInt() > 0,
                  "a positive i64");
  }
  return op->emitOpError("has unknown attribute '") << name << "'";
}
