//===- PackCodes.cpp - Narrowing to bytes with AVX-512 --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "PackCodes.h"

#include "Kernels/CodeBuilder.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

static constexpr int64_t kLanes = 16;

/// Saturates two registers into one, whose elements have that many bits.
static Value pack(CodeBuilder &b, StringRef name, unsigned bits,
                  ValueRange registers) {
  return LLVM::CallIntrinsicOp::create(
             b, VectorType::get(32 * kLanes / bits, b.getIntegerType(bits)),
             b.getStringAttr("llvm.x86.avx512." + name + ".512"), registers)
      .getResult(0);
}

void qkit::packCodes(arith::TruncIOp op) {
  auto type = dyn_cast<VectorType>(op.getType());
  Value wide;
  APInt least, most;
  if (!type || !type.getElementType().isInteger(8) ||
      type.getNumElements() <= kLanes || type.getNumElements() > 4 * kLanes ||
      !matchPattern(op.getIn(), m_Op<arith::MinSIOp>(
                                    m_Op<arith::MaxSIOp>(matchers::m_Any(&wide),
                                                         m_ConstantInt(&least)),
                                    m_ConstantInt(&most))) ||
      most.getBitWidth() != 32 || !most.isIntN(8) || least.ugt(most))
    return;

  CodeBuilder b(op.getLoc(), op);
  int64_t count = type.getNumElements();
  auto take = [&](int64_t part) {
    Shape lanes;
    for (int64_t lane = part * kLanes; lane < (part + 1) * kLanes; ++lane)
      lanes.push_back(lane < count ? lane : vector::ShuffleOp::kPoisonIndex);
    return b.shuffle(wide, lanes);
  };
  auto packWords = [&](int64_t first) {
    return pack(b, "packssdw", 16,
                {take(first), take(first + ((first + 1) * kLanes < count))});
  };
  Value low = packWords(0), high = count > 2 * kLanes ? packWords(2) : low;
  Value bytes = pack(b, "packuswb", 8, {low, high});
  // Each 16 bytes now hold four codes of each register.
  Shape order;
  for (int64_t quad = 0; quad < kLanes; ++quad)
    order.push_back(quad % 4 * 4 + quad / 4);
  bytes = b.takeLanes(
      b.reinterpret(b.shuffle(b.reinterpret(bytes, b.getI32Type()), order),
                    b.getI8Type()),
      0, count);
  auto splat = [&](const APInt &limit) {
    return arith::ConstantOp::create(
        b, DenseElementsAttr::get(type, limit.trunc(8)));
  };
  op.replaceAllUsesWith(b.emit<arith::MinUIOp>(
      b.emit<arith::MaxUIOp>(bytes, splat(least)), splat(most)));
  op.erase();
}
