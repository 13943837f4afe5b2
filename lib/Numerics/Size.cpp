//===- Size.cpp - Sizes that are known only at run time -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Numerics/Size.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StableHashing.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <cmath>
#include <numeric>

using namespace qkit;
using enum SizeOperation;

/// These bound the time and the stack that any work on a size takes.
static constexpr size_t kMostTerms = 64, kMostFactors = 16, kDeepest = 100;
static constexpr int64_t kPoison = kDynamic;

static int64_t applyOrPoison(SizeOperation operation, int64_t lhs,
                             int64_t rhs) {
  int64_t result = 0;
  return lhs != kPoison && rhs != kPoison &&
                 applySizeOperation(operation, lhs, rhs, result)
             ? result
             : kPoison;
}

/// Orders atoms: the symbols first.
static constexpr auto kAtomOrder = [](const auto &lhs, const auto &rhs) {
  return std::tuple(lhs->depth, lhs->symbol, lhs->hash) <
         std::tuple(rhs->depth, rhs->symbol, rhs->hash);
};

/// Orders terms in a way that survives multiplication, as long division needs.
static constexpr auto kTermOrder = [](const auto &lhs, const auto &rhs) {
  if (lhs.atoms.size() != rhs.atoms.size())
    return lhs.atoms.size() > rhs.atoms.size();
  return std::ranges::lexicographical_compare(lhs.atoms, rhs.atoms, kAtomOrder);
};

//===----------------------------------------------------------------------===//
// The canonical form
//===----------------------------------------------------------------------===//

Size Size::fromTerms(Terms terms) {
  llvm::sort(terms, kTermOrder);
  Terms merged;
  for (Term &term : terms) {
    if (merged.empty() || kTermOrder(merged.back(), term))
      merged.push_back(std::move(term));
    else
      merged.back().coefficient =
          applyOrPoison(Add, merged.back().coefficient, term.coefficient);
  }
  llvm::erase_if(merged, [](const Term &term) { return !term.coefficient; });
  if (merged.empty() || merged.front().atoms.empty())
    return merged.empty() ? 0 : merged.front().coefficient;

  SmallVector<uint64_t> words;
  for (const Term &term : merged) {
    if (term.coefficient == kPoison || term.atoms.size() > kMostFactors ||
        merged.size() > kMostTerms)
      return kPoison;
    words.append({static_cast<uint64_t>(term.coefficient), term.atoms.size()});
    for (const auto &atom : term.atoms)
      words.push_back(atom->hash);
  }
  Size size;
  size.polynomial = std::make_shared<Polynomial>(
      Polynomial{std::move(merged), llvm::stable_hash_combine(words)});
  return size;
}

Size Size::fromAtom(const std::shared_ptr<const Atom> &atom) {
  return fromTerms({{1, {atom}}});
}

Size Size::getSymbol(unsigned symbol) {
  return fromAtom(
      std::make_shared<Atom>(Atom{.symbol = symbol,
                                  .hash = llvm::stable_hash_combine(0, symbol),
                                  .bounds = {0, INFINITY}}));
}

Size Size::makeAtom(SizeOperation operation, const Size &lhs, const Size &rhs) {
  if (!lhs.polynomial && !rhs.polynomial)
    return applyOrPoison(operation, lhs.constant, rhs.constant);
  unsigned depth = 0;
  for (const Size &operand : {lhs, rhs})
    for (const Term &term : operand.getTerms())
      for (const auto &atom : term.atoms)
        depth = std::max(depth, atom->depth);
  if (lhs.isPoison() || rhs.isPoison() || depth == kDeepest)
    return kPoison;
  if (operation != Div && std::pair(rhs.isStatic(), rhs.getHash()) <
                              std::pair(lhs.isStatic(), lhs.getHash()))
    return makeAtom(operation, rhs, lhs);

  auto [lhsLeast, lhsMost] = lhs.getBounds();
  auto [rhsLeast, rhsMost] = rhs.getBounds();
  std::pair<double, double> bounds = {std::min(lhsLeast, rhsLeast),
                                      std::max(lhsMost, rhsMost)};
  if (operation == Min)
    bounds.second = std::min(lhsMost, rhsMost);
  else if (operation == Max)
    bounds.first = std::max(lhsLeast, rhsLeast);
  else if (operation == Broadcast)
    bounds.first = std::max(bounds.first, 0.0);
  else if (rhs.isStatic())
    bounds = {std::floor(lhsLeast / rhsLeast), std::floor(lhsMost / rhsLeast)};
  else
    bounds = {bounds.first >= 0 ? 0 : -INFINITY, INFINITY};
  uint64_t hash =
      llvm::stable_hash_combine(static_cast<uint64_t>(operation), lhs.getHash(),
                                rhs.getHash(), rhs.isStatic());
  return fromAtom(std::make_shared<Atom>(
      Atom{operation, 0, lhs, rhs, hash, depth + 1, bounds}));
}

Size::Terms Size::getTerms() const {
  return polynomial ? polynomial->terms : Terms{{constant, {}}};
}

const Size::Atom *Size::getAtom(SizeOperation operation) const {
  if (!polynomial || polynomial->terms.size() != 1)
    return nullptr;
  const auto &[coefficient, atoms] = polynomial->terms.front();
  return coefficient == 1 && atoms.size() == 1 &&
                 atoms.front()->operation == operation
             ? atoms.front().get()
             : nullptr;
}

uint64_t Size::getHash() const {
  return polynomial ? polynomial->hash : static_cast<uint64_t>(constant);
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

namespace qkit {
Size operator+(const Size &lhs, const Size &rhs) {
  if (!lhs.polynomial && !rhs.polynomial)
    return applyOrPoison(Add, lhs.constant, rhs.constant);
  Size::Terms terms = lhs.getTerms();
  terms.append(rhs.getTerms());
  return Size::fromTerms(std::move(terms));
}

Size operator*(const Size &lhs, const Size &rhs) {
  if (!lhs.polynomial && !rhs.polynomial)
    return applyOrPoison(Mul, lhs.constant, rhs.constant);
  Size::Terms terms;
  for (const Size::Term &left : lhs.getTerms()) {
    for (Size::Term term : rhs.getTerms()) {
      term.coefficient = applyOrPoison(Mul, left.coefficient, term.coefficient);
      term.atoms.append(left.atoms);
      llvm::sort(term.atoms, kAtomOrder);
      terms.push_back(std::move(term));
    }
  }
  return Size::fromTerms(std::move(terms));
}
} // namespace qkit

std::optional<Size> Size::divideExactly(const Size &divisor) const {
  if (divisor == 0 || divisor.isPoison())
    return std::nullopt;
  Term lead = divisor.getTerms().front();
  Size quotient, rest = *this;
  while (rest != 0) {
    Term first = rest.getTerms().front();
    if (rest.isPoison() || first.coefficient % lead.coefficient != 0 ||
        !std::ranges::includes(first.atoms, lead.atoms, kAtomOrder))
      return std::nullopt;
    Term factor = {first.coefficient / lead.coefficient, {}};
    std::ranges::set_difference(first.atoms, lead.atoms,
                                std::back_inserter(factor.atoms), kAtomOrder);
    Size part = fromTerms({factor});
    quotient = quotient + part;
    rest = rest - part * divisor;
  }
  return quotient;
}

/// Takes whole multiples out: `(4 * a + b + 6) / 4` is `a + 1 + (b + 2) / 4`.
Size Size::floorDivByConstant(int64_t divisor) const {
  Terms whole, rest;
  int64_t common = divisor, offset = 0;
  for (const Term &term : getTerms()) {
    if (term.atoms.empty()) {
      offset = llvm::mod(term.coefficient, divisor);
      whole.push_back({llvm::divideFloorSigned(term.coefficient, divisor), {}});
    } else if (term.coefficient % divisor == 0) {
      whole.push_back({term.coefficient / divisor, term.atoms});
    } else {
      common = std::gcd(common, term.coefficient);
      rest.push_back(term);
    }
  }
  if (rest.empty())
    return fromTerms(whole);
  for (Term &term : rest)
    term.coefficient /= common;
  divisor /= common;
  offset /= common;

  Size dividend = fromTerms(rest);
  if (const Atom *inner = dividend.getAtom(Div); inner && inner->rhs.isStatic())
    return fromTerms(whole) +
           (inner->lhs + inner->rhs * offset).floorDiv(inner->rhs * divisor);
  return fromTerms(whole) + makeAtom(Div, dividend + offset, divisor);
}

Size Size::floorDiv(const Size &divisor) const {
  if (polynomial && divisor.isStatic()) {
    if (divisor.constant < 0)
      return (-*this).floorDiv(-divisor);
    return divisor == 0 ? 0 : floorDivByConstant(divisor.constant);
  }
  if (std::optional<Size> quotient = divideExactly(divisor))
    return *quotient;
  return makeAtom(Div, *this, divisor);
}

Size Size::min(const Size &other) const {
  if (isAtMost(other))
    return *this;
  return other.isAtMost(*this) ? other : makeAtom(Min, *this, other);
}

Size Size::max(const Size &other) const {
  if (other.isAtMost(*this))
    return *this;
  return isAtMost(other) ? other : makeAtom(Max, *this, other);
}

void Size::collectBroadcast(llvm::SmallVectorImpl<Size> &operands) const {
  if (const Atom *atom = getAtom(Broadcast)) {
    atom->lhs.collectBroadcast(operands);
    atom->rhs.collectBroadcast(operands);
  } else if (!llvm::is_contained(operands, *this)) {
    operands.push_back(*this);
  }
}

Size Size::broadcast(const Size &other) const {
  if (*this == other || !polynomial || !other.polynomial)
    return *this == 1 || (polynomial && other != 1 && *this != other) ? other
                                                                      : *this;
  SmallVector<Size> all;
  collectBroadcast(all);
  other.collectBroadcast(all);
  // The first `n` of a few fixed positions are `min(n, few)`, which broadcasts
  // against `n` only to `n`.
  SmallVector<Size> operands = llvm::filter_to_vector(all, [&](const Size &x) {
    const Atom *limited = x.getAtom(Min);
    return !limited || !Size(1).isAtMost(limited->rhs) ||
           !llvm::is_contained(all, limited->lhs);
  });
  llvm::sort(operands, [](const Size &lhs, const Size &rhs) {
    return lhs.getHash() < rhs.getHash();
  });
  Size result = operands.front();
  for (const Size &operand : llvm::drop_begin(operands))
    result = makeAtom(Broadcast, result, operand);
  return result;
}

Size Size::apply(SizeOperation operation, const Size &rhs) const {
  switch (operation) {
  case Add:
    return *this + rhs;
  case Mul:
    return *this * rhs;
  case Div:
    return floorDiv(rhs);
  case Min:
    return min(rhs);
  case Max:
    return max(rhs);
  case Broadcast:
    return broadcast(rhs);
  }
  llvm_unreachable("unknown operation");
}

//===----------------------------------------------------------------------===//
// Inequalities
//===----------------------------------------------------------------------===//

std::pair<double, double> Size::getBounds() const {
  auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  std::pair<double, double> sum;
  for (const Term &term : getTerms()) {
    auto least = static_cast<double>(term.coefficient), most = least;
    for (const auto &atom : term.atoms) {
      auto [low, high] = atom->bounds;
      auto range = std::ranges::minmax({times(least, low), times(least, high),
                                        times(most, low), times(most, high)});
      least = range.min;
      most = range.max;
    }
    sum = {sum.first + least, sum.second + most};
  }
  return sum;
}

/// Looks into up to `effort` minima and maxima: `a - min(a, b)` is not negative
/// because `a - a` is not.
bool Size::isNonNegative(int effort) const {
  if (!polynomial)
    return constant >= 0;
  if (getBounds().first >= 0)
    return true;
  for (const Term &term : polynomial->terms) {
    const Atom *atom = term.atoms.size() == 1 ? term.atoms[0].get() : nullptr;
    if (effort == 0 || !atom ||
        (atom->operation != Min && atom->operation != Max))
      continue;
    Size rest = *this - fromTerms({term});
    auto holdsFor = [&](const Size &operand) {
      return (rest + operand * term.coefficient).isNonNegative(effort - 1);
    };
    return (atom->operation == Max) == (term.coefficient > 0)
               ? holdsFor(atom->lhs) || holdsFor(atom->rhs)
               : holdsFor(atom->lhs) && holdsFor(atom->rhs);
  }
  return false;
}

bool Size::isAtMost(const Size &other) const {
  if (isStatic() && other.isStatic())
    return constant <= other.constant;
  return (other - *this).isNonNegative(/*effort=*/4);
}

//===----------------------------------------------------------------------===//
// Substitution
//===----------------------------------------------------------------------===//

SmallVector<unsigned> Size::getSymbols() const {
  SmallVector<unsigned> symbols;
  compute<bool>({[](int64_t) { return true; },
                 [&](unsigned symbol) {
                   symbols.push_back(symbol);
                   return true;
                 },
                 [](SizeOperation, bool, bool) { return true; }});
  llvm::sort(symbols);
  return symbols;
}

static Size applyTo(SizeOperation operation, Size lhs, Size rhs) { // NOLINT
  return lhs.apply(operation, rhs);
}

Size Size::substitute(llvm::function_ref<Size(unsigned)> getValue) const {
  return compute<Size>(
      {[](int64_t value) { return Size(value); }, getValue, applyTo});
}

Size Size::replace(const Size &atom, const Size &replacement) const {
  // A decoder has a substitution for each cache, and few concern any one size.
  uint64_t hash = atom.polynomial->terms.front().atoms.front()->hash;
  if (!polynomial || llvm::all_of(polynomial->terms, [&](const Term &term) {
        return llvm::all_of(term.atoms, [&](const auto &own) {
          return !own->operation && own->hash != hash;
        });
      }))
    return *this;

  llvm::SmallDenseMap<uint64_t, Size> atoms;
  atoms[hash] = replacement;
  return compute<Size>(
      {[](int64_t value) { return Size(value); }, getSymbol, applyTo}, atoms);
}

std::optional<std::pair<Size, Size>> Size::solve() const {
  // The most complicated atom goes, or else the latest symbol.
  Terms terms = getTerms();
  for (const Term &term : llvm::reverse(terms)) {
    if (term.atoms.size() != 1)
      continue;
    Size atom = fromAtom(term.atoms.front());
    std::optional<Size> value =
        (fromTerms({term}) - *this).divideExactly(term.coefficient);
    // A symbol must not lose what is known of its sign.
    if (value && value->replace(atom, kPoison) == *value &&
        (term.atoms.front()->operation || Size().isAtMost(*value)))
      return std::pair(atom, *value);
  }
  return std::nullopt;
}

std::string Size::format() const {
  static constexpr std::array kForms = {"{0} + {1}",     "{0} * {1}",
                                        "div({0}, {1})", "min({0}, {1})",
                                        "max({0}, {1})", "broadcast({0}, {1})"};
  return compute<std::string>(
      {[](int64_t value) { return std::to_string(value); },
       [](unsigned symbol) { return "s" + std::to_string(symbol); },
       [](SizeOperation operation, const std::string &lhs,
          const std::string &rhs) {
         // An atom that is written out wherever it is used may be huge.
         constexpr size_t kLongest = 200;
         return llvm::formatv(kForms[static_cast<size_t>(operation)],
                              lhs.substr(0, kLongest), rhs.substr(0, kLongest))
             .str();
       }});
}

Shape qkit::getStaticShape(ArrayRef<Size> sizes) {
  return llvm::map_to_vector<4>(sizes, std::mem_fn(&Size::getStaticOrDynamic));
}

Size qkit::multiply(ArrayRef<Size> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Size(1),
                         std::multiplies());
}

Sizes qkit::getStrides(ArrayRef<Size> sizes, int64_t elementSize) {
  Sizes strides(sizes.size(), elementSize);
  for (size_t axis = sizes.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * sizes[axis];
  return strides;
}
