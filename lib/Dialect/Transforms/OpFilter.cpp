//===- OpFilter.cpp - Which ops the user leaves out -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "OpFilter.h"

#include "qkit/Dialect/IR/Origin.h"

#include "llvm/Support/GlobPattern.h"

using namespace mlir;
using namespace qkit;

/// `verb` says what the patterns are for.
static FailureOr<OpSet>
findMatching(FuncOp function, ArrayRef<std::string> patterns, StringRef verb) {
  OpSet matching;
  for (StringRef pattern : patterns) {
    // A name need not be a valid glob, nor match itself as one.
    std::optional<llvm::GlobPattern> glob =
        llvm::expectedToOptional(llvm::GlobPattern::create(pattern));
    bool isUsed = false;
    for (Operation *op : function.getOps<GraphOp>()) {
      Origin origin = Origin::get(op->getLoc());
      origin.tensor.consume_back(kUnscaledSuffix);
      SmallVector<StringRef> names = {origin.node, origin.tensor, origin.type,
                                      op->getName().stripDialect()};
      if (isa<AttentionOp>(op))
        names.append({"Softmax", "softmax", "batch_matmul"});
      for (StringRef name : names) {
        if (name == pattern || (glob && glob->match(name))) {
          matching.insert(op);
          isUsed = true;
        }
      }
    }
    if (!isUsed)
      return emitError(function.getLoc(), "cannot ")
             << verb << " '" << pattern
             << "': it matches no node, tensor or op type; 'qkit inspect' "
                "lists the steps that are left after folding";
  }
  return matching;
}

FailureOr<OpSet> qkit::findLeftOut(FuncOp function,
                                   ArrayRef<std::string> include,
                                   ArrayRef<std::string> exclude) {
  FailureOr<OpSet> included = findMatching(function, include, "include");
  FailureOr<OpSet> excluded = findMatching(function, exclude, "exclude");
  if (failed(included) || failed(excluded))
    return failure();
  if (!include.empty() &&
      llvm::none_of(*included, llvm::IsaPred<LayerOp, BagOp>))
    return emitError(function.getLoc(), "cannot include '")
           << include.front()
           << "': it matches no convolution or matmul, nor a table's reduce";

  for (Operation *op : function.getOps<GraphOp>()) {
    bool isOmitted = !include.empty() && !included->contains(op);
    if (!isOmitted && !excluded->contains(op))
      continue;
    op->setAttr(kReasonAttr,
                StringAttr::get(op->getContext(),
                                isOmitted ? "not included" : "excluded"));
    excluded->insert(op);
  }
  return excluded;
}
