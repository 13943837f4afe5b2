//===- Frame.cpp - The arguments of a kernel ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Frame.h"

#include "qkit/Dialect/Transforms/KernelSizes.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

static SmallVector<Value *> getSetFields(Frame &frame) {
  SmallVector<Value *> fields = {&frame.batch.value, &frame.parameters};
  llvm::append_range(fields, llvm::make_pointer_range(frame.tensors));
  for (Value *field : {&frame.weights, &frame.scratch, &frame.faults,
                       &frame.firstSample, &frame.boundaries})
    if (*field)
      fields.push_back(field);
  for (Value &value : llvm::make_second_range(frame.symbols))
    fields.push_back(&value);
  return fields;
}

Values Frame::getWords() const {
  Frame copy = *this;
  return llvm::to_vector(llvm::make_pointee_range(getSetFields(copy)));
}

Frame Frame::rebind(CodeBuilder &b, ValueRange words) const {
  Frame frame = *this;
  frame.batch.builder = &b;
  for (auto [field, word] : llvm::zip_equal(getSetFields(frame), words))
    *field = word;
  b.bindSymbol(KernelSizes::kBatch, frame.batch.value);
  for (auto [symbol, value] : frame.symbols)
    b.bindSymbol(symbol, value);
  return frame;
}
