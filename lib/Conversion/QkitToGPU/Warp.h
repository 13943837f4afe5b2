//===- Warp.h - A warp's instructions -------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOGPU_WARP_H
#define QKIT_CONVERSION_QKITTOGPU_WARP_H

#include "../Kernels/CodeBuilder.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace qkit::codegen {

inline constexpr int64_t kWarpThreads = 32, kQuadThreads = 4;

/// Returns the `vector` of the thread whose number differs by `distance` in one
/// bit.
Value exchange(CodeBuilder &b, Value vector, int64_t distance);

/// Returns the `i32` or `f32` that a narrow `lane` of the warp has.
Value readLane(Value scalar, Index lane);

/// Tells the assembler that all lanes of a warp have the same narrow `index`.
Index makeUniform(Index index);

/// Each digit of `selector` names one of the eight bytes of two words.
Value pickBytes(CodeBuilder &b, Value low, Value high, int32_t selector);

/// Returns the columns of a matrix of bytes, whose one to four rows are words.
/// The bytes of rows that it lacks may be anything.
Values transposeBytes(CodeBuilder &b, ArrayRef<Value> rows);

/// Returns four bytes as an `i32`.
Value toWord(CodeBuilder &b, Value bytes);

/// Returns the `i32`s or `f32`s as a vector.
Value toVector(CodeBuilder &b, ValueRange scalars);

/// Emits an `mma` of 16 rows by 8 columns. Of each 16 bytes of depth, thread
/// `t` of quad `q` has word `t` of the rows `q` and `q + 8` in `lhs`, and of
/// column `q` in `rhs`. Its four sums are columns `2t` and `2t + 1` of those
/// rows.
Values multiplyAdd(CodeBuilder &b, ValueRange lhs, mlir::NVVM::MMATypes lhsType,
                   ValueRange rhs, mlir::NVVM::MMATypes rhsType,
                   ValueRange sums);

/// NVVM's ops take and give several `i32`s as a structure.
Type getWordsType(CodeBuilder &b, int64_t count);
Values unpackWords(CodeBuilder &b, Value words);

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOGPU_WARP_H
