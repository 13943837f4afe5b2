//===- Error.h - Why a driver call or a kernel fails ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_ERROR_H
#define QKIT_TEST_EMULATOR_ERROR_H

// The library exports what cuda.h and Control.h declare, and nothing else.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <sstream>
#include <stdexcept>

namespace emulator {

/// Thrown anywhere, and turned into a CUresult at the API's edge.
struct Error : std::runtime_error {
  Error(CUresult code, const std::string &message)
      : std::runtime_error(message), code(code) {}
  CUresult code;
};

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(CUresult code,
                                                 const Parts &...parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Error(code, message.str());
}

/// Rejects the module being loaded. The parser adds the line.
template <typename... Parts>
[[noreturn]] void refuse(const Parts &...parts) {
  fail(CUDA_ERROR_INVALID_PTX, parts...);
}

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_ERROR_H
