//===- Size.h - Sizes that are known only at run time ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_SIZE_H
#define QKIT_NUMERICS_SIZE_H

#include "qkit/Numerics/Tensor.h"
#include "qkit/Runtime/SizeOperation.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLFunctionalExtras.h"

#include <memory>
#include <optional>

namespace qkit {

/// An integer that may depend on *symbols*, which stand for the dimensions of a
/// model's inputs and are never negative.
///
/// It is kept as a polynomial in a canonical form, so `==` sees through
/// arithmetic: `(b * s * 768) / (b * 64)` is `12 * s`. Sizes that differ in
/// form may still be equal for some values of the symbols. A quotient, a
/// minimum, a maximum or a broadcast that does not simplify is a factor of the
/// polynomial, just as a symbol is. Those factors are its *atoms*.
///
/// A size that overflows or grows too complicated is *poison*, and so is any
/// that is computed from it.
class Size {
public:
  Size(int64_t constant = 0) : constant(constant) {} // NOLINT(*-explicit-*)
  static Size getSymbol(unsigned symbol);

  friend Size operator+(const Size &lhs, const Size &rhs);
  friend Size operator*(const Size &lhs, const Size &rhs);
  friend Size operator-(const Size &size) { return size * -1; }
  friend Size operator-(const Size &lhs, const Size &rhs) { return lhs + -rhs; }
  friend bool operator==(const Size &lhs, const Size &rhs) {
    return lhs.isStatic() == rhs.isStatic() && lhs.getHash() == rhs.getHash();
  }
  /// Rounds down. A divisor of 0 gives 0, unless it cancels.
  Size floorDiv(const Size &divisor) const;
  Size ceilDiv(int64_t divisor) const {
    return (*this + (divisor - 1)).floorDiv(divisor);
  }
  Size alignTo(int64_t multiple) const { return ceilDiv(multiple) * multiple; }
  Size min(const Size &other) const;
  Size max(const Size &other) const;
  /// Returns what two sizes broadcast to, given that they do.
  Size broadcast(const Size &other) const;
  Size apply(SizeOperation operation, const Size &rhs) const;
  /// Returns the quotient, if it has no remainder whatever the symbols are.
  std::optional<Size> divideExactly(const Size &divisor) const;

  /// Returns the largest power of two up to `most` that is sure to divide it.
  int64_t getAlignment(int64_t most) const {
    return most == 1 || divideExactly(most) ? most : getAlignment(most / 2);
  }

  bool isPoison() const { return !polynomial && constant == kDynamic; }
  bool isStatic() const { return !polynomial && constant != kDynamic; }
  int64_t getStatic() const {
    assert(isStatic() && "the size is known only at run time");
    return constant;
  }
  int64_t getStaticOrDynamic() const {
    return polynomial ? kDynamic : constant;
  }
  /// Returns true only if that holds whatever the symbols are.
  bool isAtMost(const Size &other) const;
  uint64_t getHash() const;

  /// Returns its symbols, in ascending order.
  SmallVector<unsigned> getSymbols() const;
  bool dependsOn(unsigned symbol) const {
    return llvm::is_contained(getSymbols(), symbol);
  }
  /// Returns it with another size in the place of each symbol.
  Size substitute(llvm::function_ref<Size(unsigned)> getValue) const;
  /// Returns it with `replacement` in the place of one atom.
  Size replace(const Size &atom, const Size &replacement) const;
  /// Takes the equation `*this = 0` to `atom = value`, if it has that form.
  std::optional<std::pair<Size, Size>> solve() const;

  /// Computes it in any arithmetic, and each of its atoms once.
  template <typename T>
  struct Arithmetic {
    llvm::function_ref<T(int64_t)> constant;
    llvm::function_ref<T(unsigned)> symbol;
    llvm::function_ref<T(SizeOperation, T, T)> apply;
  };
  template <typename T>
  T compute(const Arithmetic<T> &arithmetic) const {
    llvm::SmallDenseMap<uint64_t, T> atoms;
    return compute(arithmetic, atoms);
  }

  /// Returns text such as `s1 * s2 + 1`.
  std::string format() const;

private:
  struct Atom;
  struct Term;
  struct Polynomial;
  using Terms = SmallVector<Term, 2>;

  static Size fromTerms(Terms terms);
  static Size fromAtom(const std::shared_ptr<const Atom> &atom);
  static Size makeAtom(SizeOperation operation, const Size &lhs,
                       const Size &rhs);
  Terms getTerms() const;
  /// Returns null unless the size is just one atom of that operation.
  const Atom *getAtom(SizeOperation operation) const;
  std::pair<double, double> getBounds() const;
  bool isNonNegative(int effort) const;
  Size floorDivByConstant(int64_t divisor) const;
  void collectBroadcast(llvm::SmallVectorImpl<Size> &operands) const;
  template <typename T>
  T compute(const Arithmetic<T> &arithmetic,
            llvm::SmallDenseMap<uint64_t, T> &atoms) const;

  /// Null for a constant.
  std::shared_ptr<const Polynomial> polynomial;
  int64_t constant;
};

struct Size::Atom {
  /// A symbol has none.
  std::optional<SizeOperation> operation;
  unsigned symbol;
  Size lhs, rhs;
  uint64_t hash;
  unsigned depth;
  std::pair<double, double> bounds;
};

struct Size::Term {
  int64_t coefficient;
  SmallVector<std::shared_ptr<const Atom>, 2> atoms;
};

struct Size::Polynomial {
  /// By falling degree.
  Terms terms;
  uint64_t hash;
};

template <typename T>
T Size::compute(const Arithmetic<T> &arithmetic,
                llvm::SmallDenseMap<uint64_t, T> &atoms) const {
  if (!polynomial)
    return arithmetic.constant(constant);
  auto computeAtom = [&](const Atom &atom) -> T {
    if (auto known = atoms.find(atom.hash); known != atoms.end())
      return known->second;
    if (!atom.operation)
      return atoms[atom.hash] = arithmetic.symbol(atom.symbol);
    T lhs = atom.lhs.compute(arithmetic, atoms),
      rhs = atom.rhs.compute(arithmetic, atoms);
    return atoms[atom.hash] = arithmetic.apply(*atom.operation, lhs, rhs);
  };
  auto join = [&](SizeOperation operation, std::optional<T> &sofar,
                  const T &next) {
    sofar = sofar ? arithmetic.apply(operation, *sofar, next) : next;
  };
  std::optional<T> sum;
  for (const Term &term : polynomial->terms) {
    std::optional<T> product;
    for (const auto &atom : term.atoms)
      join(SizeOperation::Mul, product, computeAtom(*atom));
    if (term.coefficient != 1 || !product)
      join(SizeOperation::Mul, product, arithmetic.constant(term.coefficient));
    join(SizeOperation::Add, sum, *product);
  }
  return *sum;
}

/// A shape that may have symbols.
using Sizes = SmallVector<Size, 4>;

inline Sizes toSizes(ArrayRef<int64_t> shape) {
  return {shape.begin(), shape.end()};
}
/// Returns `kDynamic` for each size that is not static.
Shape getStaticShape(ArrayRef<Size> sizes);
Size multiply(ArrayRef<Size> sizes);
/// Returns the row-major strides of `sizes`, the first of which is not read.
Sizes getStrides(ArrayRef<Size> sizes, int64_t elementSize);
inline std::string formatSizes(ArrayRef<Size> sizes) {
  return formatShape(getStaticShape(sizes));
}

} // namespace qkit

#endif // QKIT_NUMERICS_SIZE_H
