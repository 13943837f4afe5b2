//===- SizeOperation.h - Arithmetic on sizes ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_SIZEOPERATION_H
#define QKIT_RUNTIME_SIZEOPERATION_H

#include <stdint.h>

namespace qkit {

/// The operations of `qkit.size`.
enum class SizeOperation : int64_t { Add, Mul, Div, Min, Max, Broadcast };

/// Returns false if the result overflows.
inline bool applySizeOperation(SizeOperation operation, int64_t lhs,
                               int64_t rhs, int64_t &result) {
  switch (operation) {
  case SizeOperation::Add:
    return !__builtin_add_overflow(lhs, rhs, &result);
  case SizeOperation::Mul:
    return !__builtin_mul_overflow(lhs, rhs, &result);
  case SizeOperation::Div:
    if (rhs == 0 || rhs == -1)
      return !__builtin_mul_overflow(lhs, rhs, &result);
    result = lhs / rhs - (lhs % rhs != 0 && (lhs < 0) != (rhs < 0));
    return true;
  case SizeOperation::Min:
    result = lhs < rhs ? lhs : rhs;
    return true;
  case SizeOperation::Max:
    result = lhs < rhs ? rhs : lhs;
    return true;
  case SizeOperation::Broadcast:
    result = lhs == 1 ? rhs : lhs;
    return true;
  }
  return false;
}

} // namespace qkit

#endif // QKIT_RUNTIME_SIZEOPERATION_H
