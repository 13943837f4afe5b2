//===- Atomic.h - Atomics without the C++ library -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_ATOMIC_H
#define QKIT_RUNTIME_ATOMIC_H

namespace qkit {

/// A store releases. All else is sequentially consistent.
template <typename T>
class Atomic {
public:
  constexpr Atomic(T value = {}) noexcept : value(value) {}

  T load() const {
    T result;
    __atomic_load(&value, &result, __ATOMIC_SEQ_CST);
    return result;
  }
  void store(T next) { __atomic_store(&value, &next, __ATOMIC_RELEASE); }

  /// These return the value before.
  T exchange(T next) {
    return __atomic_exchange_n(&value, next, __ATOMIC_SEQ_CST);
  }
  T add(T term) { return __atomic_fetch_add(&value, term, __ATOMIC_SEQ_CST); }

  /// Stores `next` if the value is `expected`, and else updates that.
  bool replace(T &expected, T next) {
    return __atomic_compare_exchange(&value, &expected, &next, /*weak=*/false,
                                     __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  }

private:
  alignas(sizeof(T)) T value;
};

} // namespace qkit

#endif // QKIT_RUNTIME_ATOMIC_H
