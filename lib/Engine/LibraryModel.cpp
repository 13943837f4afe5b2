//===- LibraryModel.cpp - Describes a model to the C API ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "LibraryModel.h"

#include "qkit/Runtime/Library.h"

#include "llvm/IR/Constants.h"

using namespace qkit;
using llvm::Constant;

namespace {
/// Lays out structures whose fields all have 64 bits.
class DataBuilder {
public:
  explicit DataBuilder(llvm::Module &code) : code(code) {}

  Constant *number(int64_t value) {
    return llvm::ConstantInt::getSigned(
        llvm::Type::getInt64Ty(code.getContext()), value);
  }
  Constant *join(ArrayRef<Constant *> fields) {
    return llvm::ConstantStruct::getAnon(code.getContext(), fields);
  }
  llvm::GlobalVariable *address(Constant *data, StringRef name,
                                size_t alignment = 8) {
    auto *global = new llvm::GlobalVariable(
        code, data->getType(), /*isConstant=*/true,
        llvm::GlobalValue::InternalLinkage, data, name);
    global->setAlignment(llvm::Align(alignment));
    return global;
  }
  Constant *text(StringRef value) {
    return address(llvm::ConstantDataArray::getString(code.getContext(), value),
                   "text", 1);
  }
  /// Returns the table of segments. Targets that pack one alike share it.
  Constant *weights(ArrayRef<Tensor> segments) {
    SmallVector<Constant *> table;
    for (const Tensor &segment : segments) {
      Constant *data = llvm::ConstantDataArray::getString(
          code.getContext(), segment.getBytes(), /*AddNull=*/false);
      llvm::GlobalVariable *&global = weightGlobals[data];
      if (!global)
        global = address(data, "weights", kBufferAlignment);

      // Only the table refers to it. So on x86 it can lie past all that code
      // reaches by 32-bit offsets.
      if (code.getTargetTriple().isX86())
        global->setCodeModel(llvm::CodeModel::Large);
      table.push_back(global);
    }
    return address(join(table), "segments");
  }

private:
  llvm::Module &code;
  llvm::DenseMap<Constant *, llvm::GlobalVariable *> weightGlobals;
};
} // namespace

static Constant *defineShape(DataBuilder &b, ArrayRef<int64_t> shape) {
  auto sizes = llvm::map_to_vector(shape, [&](int64_t size) {
    return b.number(size == kDynamic ? -1 : size);
  });
  return b.address(b.join(sizes), "shape");
}

/// Returns the elements of an array of `LibraryModel::Tie`.
static SmallVector<Constant *> defineTies(DataBuilder &b,
                                          ArrayRef<Port> inputs) {
  SmallVector<Constant *> ties;
  for (auto [input, port] : llvm::enumerate(inputs)) {
    if (!port.tie)
      continue;
    // The library may have been compiled for one batch.
    Shape shape = port.tie->shape;
    for (auto [size, compiled] : llvm::zip_equal(shape, port.shape))
      size = compiled == kDynamic ? size : compiled;
    ties.push_back(
        b.join({b.number(static_cast<int64_t>(input)),
                b.number(static_cast<int64_t>(port.tie->output)),
                defineShape(b, shape),
                port.tie->initial ? b.text(port.tie->initial->getBytes())
                                  : b.number(0),
                b.number(port.tie->appends)}));
  }
  return ties;
}

/// Returns an array of `qkit_port`.
static Constant *definePorts(DataBuilder &b, ArrayRef<Port> ports) {
  SmallVector<Constant *> elements;
  for (const Port &port : ports) {
    elements.push_back(
        b.join({b.text(port.name), b.text(port.dtype),
                b.number(getElementSize(port.kind)),
                b.number(std::ssize(port.shape)), defineShape(b, port.shape)}));
  }
  return b.address(b.join(elements), "ports");
}

/// Returns a `SizeProgram`.
static Constant *defineSizeProgram(DataBuilder &b, const SizeProgram &program) {
  constexpr size_t kWords = sizeof(SizeInstruction) / sizeof(int64_t);
  SmallVector<Constant *> words;
  for (const SizeInstruction &instruction :
       ArrayRef(program.instructions, program.instructionCount))
    for (int64_t word : std::bit_cast<std::array<int64_t, kWords>>(instruction))
      words.push_back(b.number(word));
  return b.join(
      {b.address(b.join(words), "sizes"), b.number(program.instructionCount),
       b.number(program.registerCount), b.number(program.workspaceRegister)});
}

void qkit::defineLibraryModel(llvm::Module &code, ArrayRef<Port> inputs,
                              ArrayRef<Port> outputs,
                              ArrayRef<LibraryVariant> variants) {
  DataBuilder b(code);
  auto programs =
      llvm::map_to_vector(variants, [&](const LibraryVariant &variant) {
        const auto &[target, info, entry, segments, ptx] = variant;
        auto bytes = llvm::map_to_vector(segments, [&](const Tensor &segment) {
          return b.number(std::ssize(segment.getBytes()));
        });
        return b.join({b.text(target->name),
                       b.number(static_cast<int64_t>(target->instructions)),
                       code.getFunction(entry), b.weights(segments),
                       b.number(info.threadBytes),
                       defineSizeProgram(b, info.signature.getProgram()),
                       b.number(info.signature.getFixedWorkspace()),
                       b.text(ptx), b.number(target->isHopper),
                       b.address(b.join(bytes), "bytes"),
                       b.number(std::ssize(bytes))});
      });

  // On a GPU, the caller feeds tied tensors back.
  SmallVector<Constant *> ties;
  if (!variants.front().target->isGpu())
    ties = defineTies(b, inputs);
  Constant *model = b.address(
      b.join({b.number(std::ssize(inputs)), b.number(std::ssize(outputs)),
              definePorts(b, inputs), definePorts(b, outputs),
              b.address(b.join(programs), "variants"),
              b.number(std::ssize(programs)), b.address(b.join(ties), "ties"),
              b.number(std::ssize(ties))}),
      "model");
  llvm::GlobalVariable *declared = code.getNamedGlobal(kLibraryModelSymbol);
  declared->replaceAllUsesWith(model);
  declared->eraseFromParent();
}
