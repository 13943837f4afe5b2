//===- Annotations.cpp - What passes note about tensors -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/Annotations.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace qkit;

static FuncOp getFunction(BlockArgument argument) {
  return cast<FuncOp>(argument.getOwner()->getParentOp());
}

Attribute qkit::getAnnotation(Value tensor, StringRef name) {
  if (auto argument = dyn_cast<BlockArgument>(tensor))
    return getFunction(argument).getArgAttr(argument.getArgNumber(), name);
  return tensor.getDefiningOp()->getDiscardableAttr(name);
}

void qkit::setAnnotation(Value tensor, StringRef name, Attribute value) {
  auto argument = dyn_cast<BlockArgument>(tensor);
  if (argument && value)
    getFunction(argument).setArgAttr(argument.getArgNumber(), name, value);
  else if (argument)
    getFunction(argument).removeArgAttr(argument.getArgNumber(), name);
  else if (value)
    tensor.getDefiningOp()->setDiscardableAttr(name, value);
  else
    tensor.getDefiningOp()->removeDiscardableAttr(name);
}

std::optional<qkit::Range> qkit::getRange(Value tensor, StringRef name) {
  if (auto range = getAnnotation<RangeAttr>(tensor, name))
    return range.getValue();
  return std::nullopt;
}

void qkit::setRange(Value tensor, StringRef name, Range range) {
  setAnnotation(tensor, name, RangeAttr::get(tensor.getContext(), range));
}

static ArrayRef<float> getFloats(Value tensor, StringRef name) {
  auto floats = getAnnotation<DenseF32ArrayAttr>(tensor, name);
  return floats ? floats.asArrayRef() : ArrayRef<float>();
}

std::vector<qkit::Range> qkit::getChannelRanges(Value tensor) {
  std::vector<Range> ranges;
  for (ArrayRef<float> rest = getFloats(tensor, kChannelsAttr); !rest.empty();
       rest = rest.drop_front(2))
    ranges.push_back({rest[0], rest[1]});
  return ranges;
}

void qkit::setChannelRanges(Value tensor, ArrayRef<Range> ranges) {
  SmallVector<float> bounds;
  for (Range range : ranges)
    bounds.append({range.min, range.max});
  setAnnotation(tensor, kChannelsAttr,
                DenseF32ArrayAttr::get(tensor.getContext(), bounds));
}

int qkit::getBits(Value tensor, StringRef name) {
  auto bits = getAnnotation<IntegerAttr>(tensor, name);
  return bits ? static_cast<int>(bits.getInt()) : 8;
}

void qkit::raiseBits(Value tensor, StringRef name, int bits,
                     const Twine &reason) {
  if (bits <= getBits(tensor, name))
    return;
  Builder builder(tensor.getContext());
  setAnnotation(tensor, name, builder.getI64IntegerAttr(bits));
  if (reason.isTriviallyEmpty())
    return;
  SetVector<Operation *> affected;
  if (name == kBitsAttr)
    affected.insert_range(tensor.getUsers());
  else
    affected.insert(tensor.getDefiningOp());
  for (size_t i = 0; i < affected.size(); ++i) {
    Operation *op = affected[i];
    if (op->hasTrait<KeepsCodes>())
      affected.insert_range(op->getUsers());
    else if (isa<GraphOp>(op))
      op->setDiscardableAttr(kReasonAttr, builder.getStringAttr(reason));
  }
}

Rescaling qkit::getRescaling(Value tensor) {
  while (hasAnyTrait<QuantCast>(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return {getFloats(tensor, kGainsAttr), getFloats(tensor, kOffsetsAttr)};
}
