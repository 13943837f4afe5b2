//===- InferAlignment.cpp - Proving accesses aligned ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Conversion/Passes.h"
#include "qkit/Runtime/Abi.h"
#include "qkit/Runtime/Cuda/Abi.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

namespace qkit {
#define GEN_PASS_DEF_INFERALIGNMENTPASS
#include "qkit/Conversion/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

namespace {
/// Finds a power of two that divides each address and integer.
class Divisors {
public:
  int64_t get(Value value) {
    if (int64_t divisor = known.lookup(value))
      return divisor;
    int64_t divisor = std::gcd(compute(value), kLargest);
    return known[value] = divisor;
  }

  /// Notes that `argument` may be `value`.
  void addCaller(BlockArgument argument, Value value) {
    int64_t divisor = std::gcd(known.lookup(argument), get(value));
    known[argument] = divisor;
  }

private:
  /// Beyond any alignment, so that a quotient may still have that.
  static constexpr int64_t kLargest = 1 << 16;

  int64_t compute(Value value);
  int64_t getCommon(ValueRange values) {
    int64_t divisor = 0;
    for (Value value : values)
      divisor = std::gcd(divisor, get(value));
    return divisor;
  }

  DenseMap<Value, int64_t> known;
};
} // namespace

int64_t Divisors::compute(Value value) {
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return *constant % kLargest;
  if (auto loop = scf::getForInductionVarOwner(value))
    return getCommon({loop.getLowerBound(), loop.getStep()});

  Operation *op = value.getDefiningOp();
  // In the entry, an address that is given, loaded or returned is the
  // runtime's.
  auto function = value.getParentRegion()->getParentOfType<func::FuncOp>();
  bool isBase = isa<LLVM::LLVMPointerType>(value.getType()) && function &&
                function.getName() == kEntrySymbol &&
                (op ? isa<LLVM::LoadOp, func::CallOp>(op)
                    : value.getParentBlock() == &function.front());
  int64_t otherwise = isBase ? cuda::kAlignment : 1;
  if (!op)
    return otherwise;
  return llvm::TypeSwitch<Operation *, int64_t>(op)
      .Case<arith::AddIOp, arith::SubIOp, arith::RemUIOp, arith::MinSIOp,
            arith::MaxSIOp, arith::XOrIOp, arith::ExtSIOp, arith::TruncIOp,
            LLVM::AddrSpaceCastOp>(
          [&](Operation *) { return getCommon(op->getOperands()); })
      .Case([&](arith::SelectOp select) {
        return getCommon(select->getOperands().drop_front());
      })
      .Case([&](arith::MulIOp product) {
        return get(product.getLhs()) * get(product.getRhs());
      })
      .Case([&](arith::DivUIOp quotient) -> int64_t {
        int64_t by = getConstantIntValue(quotient.getRhs()).value_or(0);
        int64_t divisor = get(quotient.getLhs());
        return by > 0 && divisor % by == 0 ? divisor / by : 1;
      })
      .Case([&](LLVM::GEPOp address) -> int64_t {
        if (!address.getElemType().isInteger(8))
          return 1;
        int32_t fixed = address.getRawConstantIndices().front();
        return std::gcd(getCommon(op->getOperands()),
                        fixed == LLVM::GEPOp::kDynamicIndex ? 0 : fixed);
      })
      .Case([&](LLVM::AddressOfOp address) -> int64_t {
        auto global = SymbolTable::lookupNearestSymbolFrom<LLVM::GlobalOp>(
            op, address.getGlobalNameAttr());
        return global ? global.getAlignment().value_or(1) : 1;
      })
      .Case([](LLVM::AllocaOp room) -> int64_t {
        return static_cast<int64_t>(room.getAlignment().value_or(1));
      })
      .Default(otherwise);
}

namespace {
struct InferAlignment : qkit::impl::InferAlignmentPassBase<InferAlignment> {
  void runOnOperation() override {
    Divisors divisors;
    SymbolTableCollection symbols;
    getOperation().walk([&](gpu::LaunchFuncOp launch) {
      if (auto kernel = symbols.lookupNearestSymbolFrom<gpu::GPUFuncOp>(
              launch, launch.getKernel()))
        for (auto [argument, value] :
             llvm::zip(kernel.getArguments(), launch.getKernelOperands()))
          divisors.addCaller(argument, value);
    });

    // No more than divides the size: LLVM would widen such a load, perhaps past
    // the end of a caller's buffer.
    auto align = [&](auto access, Type type) {
      int64_t bytes = 0;
      if (auto vector = dyn_cast<VectorType>(type))
        bytes = vector.getNumElements() * vector.getElementTypeBitWidth() / 8;
      else if (type.isIntOrFloat())
        bytes = type.getIntOrFloatBitWidth() / 8;
      uint64_t proved = std::gcd(
          std::gcd(divisors.get(access.getAddr()), cuda::kAlignment), bytes);
      access.setAlignment(std::max(proved, access.getAlignment().value_or(1)));
    };
    getOperation().walk([&](gpu::GPUFuncOp kernel) {
      kernel.walk([&](LLVM::LoadOp load) { align(load, load.getType()); });
      kernel.walk([&](LLVM::StoreOp store) {
        align(store, store.getValue().getType());
      });
    });
  }
};
} // namespace
