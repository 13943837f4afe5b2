//===- NameSteps.cpp - Give tensors unique names --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/Passes.h"

#include "llvm/ADT/StringSet.h"

namespace qkit {
#define GEN_PASS_DEF_NAMESTEPSPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

namespace {
class UniqueNames {
public:
  /// Returns `name`, with a number after it if it has been taken.
  StringRef take(const Twine &name) {
    std::string candidate = name.str();
    unsigned &suffix = lastSuffix[candidate];
    while (taken.contains(candidate))
      candidate = (name + "." + Twine(++suffix)).str();
    return taken.insert(candidate).first->getKey();
  }

private:
  llvm::StringSet<> taken;
  llvm::StringMap<unsigned> lastSuffix;
};

struct NameSteps : qkit::impl::NameStepsPassBase<NameSteps> {
  void runOnOperation() override {
    FuncOp function = getOperation();
    if (failed(verifyModel(function)))
      return signalPassFailure();

    constexpr StringRef kName = QkitDialect::kNameAttr;
    auto choose = [&](UniqueNames &names, Attribute given,
                      const Twine &fallback) {
      auto name = dyn_cast_if_present<StringAttr>(given);
      return StringAttr::get(&getContext(), name ? names.take(name.getValue())
                                                 : names.take(fallback));
    };
    UniqueNames tensors, outputs;
    for (unsigned i : llvm::seq(function.getNumArguments()))
      function.setArgAttr(
          i, kName,
          choose(tensors, function.getArgAttr(i, kName), "input" + Twine(i)));
    for (unsigned i : llvm::seq(function.getNumResults()))
      function.setResultAttr(i, kName,
                             choose(outputs, function.getResultAttr(i, kName),
                                    "output" + Twine(i)));

    auto steps = llvm::to_vector(function.getOps<GraphOp>());
    for (size_t index : llvm::reverse(llvm::seq(steps.size()))) {
      GraphOp op = steps[index];
      Origin origin = Origin::get(op.getLoc());
      StringRef type = op->getName().stripDialect();
      std::string node = (type + "_" + Twine(index)).str();
      if (origin.node.empty())
        origin = {node, type, node};
      // These hold no new values, and may share the name of their input.
      if (!isa<ReshapeOp, TransposeOp>(op))
        origin.tensor = tensors.take(origin.tensor);
      op->setLoc(origin.toLocation(&getContext()));
    }
  }
};
} // namespace
