//===- Signature.cpp - The shapes that a program takes and gives ----------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Engine/Signature.h"

#include "qkit/Dialect/IR/Extents.h"
#include "qkit/Dialect/IR/ModelFunction.h"
#include "qkit/Dialect/Transforms/KernelAnalysis.h"
#include "qkit/Runtime/Abi.h"

#include <map>

using namespace mlir;
using namespace qkit;
using enum SizeOperation;

using Operand = SizeInstruction::Operand;

static Operand number(int64_t value) { return {value, false}; }

namespace {
/// Appends instructions, and computes nothing twice.
class Assembler {
public:
  Assembler(std::vector<SizeInstruction> &instructions, int64_t &registerCount)
      : instructions(instructions), registerCount(registerCount) {}

  Operand apply(SizeOperation operation, Operand lhs, Operand rhs) {
    auto [known, isNew] = computed.try_emplace(
        {operation, lhs.value, lhs.isRegister, rhs.value, rhs.isRegister},
        registerCount);
    if (isNew)
      instructions.push_back(
          {SizeInstruction::Compute, operation, registerCount++, lhs, rhs});
    return {known->second, true};
  }

  /// The register of each symbol has its number, but that `batch` stands for
  /// the batch.
  Operand compute(const Size &size, Operand batch = {0, true}) {
    return size.compute<Operand>(
        {number,
         [&](unsigned symbol) {
           return symbol == KernelSizes::kBatch ? batch : Operand{symbol, true};
         },
         [&](SizeOperation operation, Operand lhs, Operand rhs) {
           return apply(operation, lhs, rhs);
         }});
  }

  void assign(int64_t destination, Operand value) {
    instructions.push_back(
        {SizeInstruction::Compute, Add, destination, value, number(0)});
  }

  void require(Operand lhs, Operand rhs, bool isAtMost) {
    instructions.push_back({isAtMost ? SizeInstruction::RequireAtMost
                                     : SizeInstruction::RequireEqual,
                            Add, 0, lhs, rhs});
  }

private:
  std::vector<SizeInstruction> &instructions;
  int64_t &registerCount;
  std::map<std::tuple<SizeOperation, int64_t, int64_t, int64_t, int64_t>,
           int64_t>
      computed;
};
} // namespace

/// Returns the batch in terms of the first input that has it.
static Size findBatch(FuncOp function) {
  unsigned symbol = 1;
  for (Value input : function.getArguments()) {
    ArrayRef<int64_t> shape = getShape(input);
    if (Extent extent = getExtent(input);
        !shape.empty() && shape.front() == kDynamic && extent != Extent::Own)
      return Size::getSymbol(symbol) - (extent == Extent::BatchAndOne);
    symbol += shape.size();
  }
  return 1;
}

/// Requires what the ops do, and what their kernels take for granted.
static void checkLimits(Assembler &code, FuncOp function, KernelSizes &sizes,
                        Operand chunk) {
  for (const auto &[lhs, rhs, isAtMost] : sizes.getRequirements()) {
    Operand left = code.compute(lhs);
    code.require(left, code.compute(rhs), isAtMost);
  }
  llvm::DenseSet<uint64_t> limited;
  auto limit = [&](const Size &size, int64_t most) {
    if (!size.isStatic() && limited.insert(size.getHash() + most).second)
      code.require(code.compute(size, chunk), number(most), /*isAtMost=*/true);
  };
  for (KernelOp kernel : function.getOps<KernelOp>()) {
    // Kernels compute these again, and do not look for an overflow.
    for (Value size : kernel.getSizes())
      code.compute(sizes.getSize(size));
    Sizes shape = sizes.getSizes(kernel);
    limit(multiply(shape), kMostElements);
    // A GPU counts a layer's pixels, and keys, in 32 bits.
    constexpr int64_t kMostOnGpu = 1 << 30;
    if (!getTarget(function).isGpu())
      continue;
    if (kernel.getSchedule())
      limit(multiply(ArrayRef(shape).drop_back()), kMostOnGpu);
    if (auto op = dyn_cast_if_present<AttentionOp>(kernel.getAnchor()))
      limit(op.toHeadsSizes(AttentionOp::Keys, sizes.getSizes(op.getKey()))[1],
            kMostOnGpu);
  }
}

static Size countProducts(KernelOp kernel, KernelSizes &sizes) {
  Operation *anchor = kernel.getAnchor();
  if (!isa_and_present<ContractionOp>(anchor))
    return 0;
  Sizes factors = sizes.getSizes(anchor->getResult(0));
  if (auto attention = dyn_cast<AttentionOp>(anchor)) {
    Sizes keys = attention.toHeadsSizes(AttentionOp::Keys,
                                        sizes.getSizes(attention.getKey()));
    factors.back() = factors.back() + keys[3];
    return multiply(factors) * keys[1];
  }
  factors.push_back(sizes.getSizes(anchor->getOperand(0)).back());
  llvm::erase_if(factors, std::mem_fn(&Size::isStatic));
  return multiply(factors) * qkit::countMultiplies(anchor);
}

Signature::Signature(FuncOp function, KernelSizes &sizes)
    : separable(sizes.hasBatch()) {
  int64_t firstSlot = 1;
  for (Value input : function.getArguments()) {
    firstSlot += std::ssize(inputs.emplace_back(getShape(input)));
    separable &= getExtent(input) == Extent::Batch;
  }
  Sizes freeSizes;
  for (Value result : getReturned(function))
    for (auto [stated, size] : llvm::zip_equal(
             results.emplace_back(getShape(result)), sizes.getSizes(result)))
      if (stated == kDynamic)
        freeSizes.push_back(size);
  SmallVector<Sizes, 0> slots = getSlots(function, sizes);
  workspaceRegister = firstSlot + std::ssize(slots);
  registerCount = workspaceRegister + 1 + std::ssize(freeSizes);

  Assembler code(instructions, registerCount);
  Operand batch = code.compute(findBatch(function));
  code.assign(KernelSizes::kBatch, batch);
  code.require(number(0), batch, /*isAtMost=*/true);
  Operand chunk = code.apply(Min, batch, number(getChunk(function)));
  checkLimits(code, function, sizes, chunk);

  constexpr auto kUnit = static_cast<int64_t>(kBufferAlignment);
  int64_t start = function->getAttrOfType<IntegerAttr>(kWorkspaceAttr).getInt();
  fixedWorkspace = slots.empty() ? start : 0;
  Operand end = number(llvm::divideCeilSigned(start, kUnit));
  for (auto [slot, needs] : llvm::enumerate(slots)) {
    code.assign(firstSlot + static_cast<int64_t>(slot), end);
    Operand units = number(0);
    for (const Size &bytes : needs)
      units = code.apply(Max, units, code.compute(bytes.ceilDiv(kUnit), chunk));
    end = code.apply(Add, end, units);
  }
  code.assign(workspaceRegister, code.apply(Mul, end, number(kUnit)));
  for (auto [index, size] : llvm::enumerate(freeSizes))
    code.assign(workspaceRegister + 1 + static_cast<int64_t>(index),
                code.compute(size));

  runInstructions = std::ssize(instructions);
  for (KernelOp kernel : function.getOps<KernelOp>())
    multiplies.push_back(code.compute(countProducts(kernel, sizes)));
}

std::optional<Signature::Registers>
Signature::measure(ArrayRef<Tensor> tensors) const {
  Registers registers = {0};
  for (auto [stated, tensor] : llvm::zip_equal(inputs, tensors)) {
    if (!llvm::equal(stated, tensor.getShape(), [](int64_t own, int64_t given) {
          return own == kDynamic || own == given;
        }))
      return std::nullopt;
    llvm::append_range(registers, tensor.getShape());
  }
  registers.resize(registerCount);
  if (!getProgram().run(registers.data()))
    return std::nullopt;
  return registers;
}

SmallVector<Shape>
Signature::getResultShapes(const Registers &registers) const {
  SmallVector<Shape> shapes(results.begin(), results.end());
  const int64_t *next = registers.data() + workspaceRegister + 1;
  for (Shape &shape : shapes)
    for (int64_t &size : shape)
      if (size == kDynamic)
        size = *next++;
  return shapes;
}

Shape Signature::countMultiplies(Registers registers) const {
  SizeProgram whole = getProgram();
  whole.instructionCount = std::ssize(instructions);
  whole.run(registers.data());
  return llvm::map_to_vector<4>(multiplies, [&](Operand count) {
    return count.isRegister ? registers[count.value] : count.value;
  });
}
