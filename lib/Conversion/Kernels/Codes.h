//===- Codes.h - Between codes and floats ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_CODES_H
#define QKIT_CONVERSION_KERNELS_CODES_H

#include "KernelContext.h"

namespace qkit::codegen {

/// Adding this to a float of magnitude below 2^22 rounds it to the nearest even
/// integer, and leaves that integer in the low bits. Unlike a conversion
/// instruction, it is the same on every target.
inline constexpr float kRoundingBias = 0x1.8p23F;

/// Widens a vector of codes to `i32`.
Value widenCodes(CodeBuilder &b, Value codes, ElementKind kind);

/// Returns `2^23 + code` for each byte of whole words, with a GPU's `prmt`.
Value spreadIntoFloats(CodeBuilder &b, Value codes);

/// Replaces each byte of `codes` by its entry among the 256 at `table`.
Value lookUpCodes(CodeBuilder &b, const Target &target, Value table,
                  Value codes);

/// Returns the dialect's `ratio(scale)` for `result`.
float getRatio(float scale, Value result);

/// Emits the dialect's `steps(x) * ratio(x.scale)`. Construction loads the
/// parameters, so it belongs outside all loops.
class Rescaler {
public:
  Rescaler(KernelContext &context, Value input, Value result);
  Value operator()(Value codes) const;

  /// The largest magnitude that it can give.
  double bound;

private:
  CodeBuilder *b;
  ElementKind kind;
  bool isOnGpu;
  /// Whether one fused multiply-add can also take 2^23 off each code.
  bool fuses;
  Value zeroPoint, ratio;
};

/// Emits the dialect's `store(v)`, for values whose magnitude is at most
/// `bound`. Construction loads the parameters.
class Rounder {
public:
  static constexpr double kUnbounded = std::numeric_limits<double>::infinity();

  Rounder(KernelContext &context, Value result, double bound);
  Value operator()(Value values) const;

private:
  Value convertToBytes(Value values) const;
  Value roundBySubnormals(Value values) const;
  Value roundToCodes(Value values) const;

  CodeBuilder *b;
  ElementKind kind;
  QuantParams params = {};
  Value biasBits, zeroPoint;
  bool isOnGpu, convertsPairs, hasAvx2, needsGuards;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_CODES_H
