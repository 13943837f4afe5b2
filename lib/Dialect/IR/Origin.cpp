//===- Origin.cpp - Names from the source model ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/Origin.h"

#include "qkit/Dialect/IR/Annotations.h"

using namespace mlir;
using namespace qkit;

Origin Origin::get(Location loc) {
  Origin origin;
  for (StringRef *name : {&origin.node, &origin.type, &origin.tensor}) {
    auto named = dyn_cast<NameLoc>(loc);
    if (!named)
      return {};
    *name = named.getName();
    loc = named.getChildLoc();
  }
  return origin;
}

Location Origin::toLocation(MLIRContext *context) const {
  Location loc = UnknownLoc::get(context);
  for (StringRef name : {tensor, type, node})
    loc = NameLoc::get(StringAttr::get(context, name), loc);
  return loc;
}

std::string Origin::describe() const {
  return type.empty() ? node.str()
                      : llvm::formatv("node '{0}' ({1})", node, type).str();
}

Location qkit::joinOrigins(Operation *first, Operation *last) {
  Origin origin = Origin::get(first->getLoc());
  origin.tensor = Origin::get(last->getLoc()).tensor;
  return origin.node.empty() || origin.tensor.empty()
             ? first->getLoc()
             : origin.toLocation(first->getContext());
}

StringRef qkit::getTensorName(Value value) {
  if (!isa<BlockArgument>(value))
    return Origin::get(value.getLoc()).tensor;
  auto name = getAnnotation<StringAttr>(value, kNameAttr);
  return name ? name.getValue() : "";
}

Location qkit::addSuffix(Operation *op, StringRef suffix) {
  Origin origin = Origin::get(op->getLoc());
  std::string name = (origin.tensor + suffix).str();
  origin.tensor = name;
  return origin.toLocation(op->getContext());
}
