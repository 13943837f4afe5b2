//===- FoldAddresses.cpp - Addresses in the fewest terms ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "../Kernels/CodeBuilder.h"

#include "qkit/Conversion/Passes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/MapVector.h"

namespace qkit {
#define GEN_PASS_DEF_FOLDADDRESSESPASS
#include "qkit/Conversion/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

static bool countsBytes(Operation *op) {
  auto address = dyn_cast_if_present<LLVM::GEPOp>(op);
  return address && address.getElemType().isInteger(8);
}

/// Returns the right operand of such an op, if that is a constant.
template <typename Op>
static std::optional<int64_t> matchByConstant(Value value) {
  auto op = value.getDefiningOp<Op>();
  return op ? getConstantIntValue(op.getRhs()) : std::nullopt;
}

static int countEnclosingOps(Value value) {
  int count = 0;
  for (Region *region = value.getParentRegion(); region;
       region = region->getParentRegion())
    ++count;
  return count;
}

namespace {

/// `base + sum(index * stride) + constant`. The numbers wrap, as addresses do.
class LinearAddress {
public:
  explicit LinearAddress(Value address);
  Value emit(CodeBuilder &b);

private:
  void add(Value index, uint64_t stride);
  bool joinRemainder();

  Value base;
  llvm::MapVector<Value, uint64_t> terms;
  uint64_t constant = 0;
};

} // namespace

LinearAddress::LinearAddress(Value address) : base(address) {
  while (countsBytes(base.getDefiningOp())) {
    auto op = base.getDefiningOp<LLVM::GEPOp>();
    if (op.getDynamicIndices().empty())
      constant += op.getRawConstantIndices().front();
    else
      add(op.getDynamicIndices().front(), 1);
    base = op.getBase();
  }
  while (joinRemainder())
    ;
}

/// Returns what `index` has beside a constant, which it adds to `constant`.
static Value dropConstant(Value index, uint64_t stride, uint64_t &constant) {
  while (std::optional<int64_t> term = matchByConstant<arith::AddIOp>(index)) {
    constant += *term * stride;
    index = index.getDefiningOp()->getOperand(0);
  }
  return index;
}

/// A sum in 32 bits stays one term, since each would have to be widened.
void LinearAddress::add(Value index, uint64_t stride) {
  index = dropConstant(index, stride, constant);
  Operation *op = index.getDefiningOp();
  if (std::optional<int64_t> known = getConstantIntValue(index)) {
    constant += *known * stride;
  } else if (auto factor = matchByConstant<arith::MulIOp>(index)) {
    add(op->getOperand(0), stride * *factor);
  } else if (isa_and_present<arith::ExtSIOp>(op) &&
             op->getOperand(0).getType().isInteger(32)) {
    add(op->getOperand(0), stride);
  } else if (isa_and_present<arith::AddIOp>(op) &&
             index.getType().isInteger(64)) {
    add(op->getOperand(0), stride);
    add(op->getOperand(1), stride);
  } else {
    terms[index] += stride;
  }
}

/// Replaces one `a % n` by `a - a / n * n`, if that quotient is a term.
bool LinearAddress::joinRemainder() {
  for (auto [index, stride] : terms) {
    std::optional<int64_t> divisor = matchByConstant<arith::RemUIOp>(index);
    if (!divisor)
      continue;
    Value dividend = index.getDefiningOp()->getOperand(0);
    for (auto &[other, otherStride] : terms) {
      if (matchByConstant<arith::DivUIOp>(other) != divisor ||
          other.getDefiningOp()->getOperand(0) != dividend)
        continue;
      otherStride -= stride * *divisor;
      terms.erase(index);
      terms[dividend] += stride;
      return true;
    }
  }
  return false;
}

Value LinearAddress::emit(CodeBuilder &b) {
  // Terms from outside a loop come first, so that their sum can leave it.
  auto sorted = llvm::to_vector(terms);
  std::ranges::sort(sorted, {}, [&](const auto &term) {
    return std::pair(countEnclosingOps(term.first), terms.find(term.first));
  });

  bool isShared =
      cast<LLVM::LLVMPointerType>(base.getType()).getAddressSpace() ==
      static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared);
  Value address = base;
  for (auto [index, stride] : sorted) {
    Index term = isShared ? b.index(index).narrow() : b.index(index).widen();
    if (stride != 0)
      address = b.offset(address, term * static_cast<int64_t>(stride));
  }
  return b.offset(address, static_cast<int64_t>(constant));
}

namespace {

struct FoldAddresses : qkit::impl::FoldAddressesPassBase<FoldAddresses> {
  void runOnOperation() override {
    getOperation().walk([](gpu::GPUFuncOp kernel) {
      SmallVector<OpOperand *> uses;
      kernel.walk([&](Operation *op) {
        for (OpOperand &use : op->getOpOperands())
          if (!countsBytes(op) && countsBytes(use.get().getDefiningOp()))
            uses.push_back(&use);
      });

      // All are read before any changes, so that none is folded twice.
      auto addresses = llvm::map_to_vector<0>(
          uses, [](OpOperand *use) { return LinearAddress(use->get()); });
      for (auto [use, address] : llvm::zip_equal(uses, addresses)) {
        Operation *old = use->get().getDefiningOp();
        CodeBuilder b(old->getLoc(), old);
        use->set(address.emit(b));
      }
      IRRewriter rewriter(kernel);
      (void)runRegionDCE(rewriter, kernel.getBody());
    });
  }
};

} // namespace
