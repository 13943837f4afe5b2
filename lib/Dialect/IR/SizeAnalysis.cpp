//===- SizeAnalysis.cpp - Which sizes are equal ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/SizeAnalysis.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/Origin.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace qkit;

//===----------------------------------------------------------------------===//
// Visiting ops
//===----------------------------------------------------------------------===//

Size SizeAnalysis::addSymbol(Value origin, int64_t axis, StringRef name) {
  symbols.push_back({origin, axis, name.str(), false});
  return Size::getSymbol(symbols.size() - 1);
}

void SizeAnalysis::introduce(Value value, ArrayRef<std::string> names) {
  Sizes sizes;
  if (!isTensor(value)) {
    // Unlike a dimension, it may be negative.
    Size positive = addSymbol(value, -1);
    sizes.push_back(positive - addSymbol(nullptr, -1));
  } else {
    for (auto [axis, size] : llvm::enumerate(getShape(value)))
      sizes.push_back(size != kDynamic
                          ? size
                          : addSymbol(value, static_cast<int64_t>(axis),
                                      axis < names.size() ? names[axis] : ""));
  }
  entries[value] = {sizes, 0};
}

void SizeAnalysis::addInput(Value input, ArrayRef<std::string> names) {
  Sizes sizes;
  for (auto [axis, size] : llvm::enumerate(getShape(input))) {
    Size symbol = addSymbol(input, static_cast<int64_t>(axis),
                            axis < names.size() ? names[axis] : "");
    if (fixesAll)
      sizes.push_back(evaluate(symbol));
    else
      sizes.push_back(size == kDynamic ? symbol : size);
  }
  entries[input] = {sizes, 0};
}

void SizeAnalysis::setSample(ArrayRef<Shape> shapes, bool isAll) {
  sample = {kDynamic};
  for (const Shape &shape : shapes)
    sample.append(shape);
  fixesAll = isAll;
}

static SmallVector<std::string> getDimNames(Value input) {
  SmallVector<std::string> names;
  if (auto dims = getAnnotation<ArrayAttr>(input, kDimsAttr))
    for (Attribute dim : dims)
      names.push_back(isa<StringAttr>(dim) ? cast<StringAttr>(dim).str() : "");
  names.resize(getShape(input).size());
  return names;
}

LogicalResult SizeAnalysis::analyze(FuncOp function) {
  llvm::StringMap<std::pair<Value, int64_t>> firstOfName;
  for (Value input : function.getArguments()) {
    SmallVector<std::string> names = getDimNames(input);
    addInput(input, names);
    auto axes = getAnnotation<DenseI64ArrayAttr>(input, kSameSizeAttr);
    for (int64_t axis : axes ? axes.asArrayRef() : ArrayRef<int64_t>()) {
      auto [first, firstAxis] =
          firstOfName.try_emplace(names[axis], input, axis).first->second;
      Size size = getSizes(input)[axis], expected = getSizes(first)[firstAxis];
      if (!requireEqual(size, expected))
        return emitError(function.getLoc(), "input '")
               << getTensorName(input) << "' has " << names[axis] << " = "
               << size.format() << ", but input '" << getTensorName(first)
               << "' has " << expected.format()
               << ", and the model relies on their being equal";
    }
  }
  for (Operation &op : function.front().without_terminator())
    if (failed(visit(&op)))
      return failure();
  return success();
}

FailureOr<Sizes> SizeAnalysis::infer(GraphOp op) {
  auto hasPoison = [](const FailureOr<Sizes> &sizes) {
    return succeeded(sizes) &&
           llvm::any_of(*sizes, std::mem_fn(&Size::isPoison));
  };
  FailureOr<Sizes> sizes = op.inferSizes(*this);
  if (!hasPoison(sizes))
    return sizes;

  // Numbers may do where symbols did not.
  bool isStatic = true;
  for (Value operand : op->getOperands())
    for (const Size &size : lookUp(operand))
      isStatic &= fix(size).has_value();
  if (isStatic) {
    sizes = op.inferSizes(*this);
    return hasPoison(sizes) ? op.emitOpError("has a size that overflows")
                            : sizes;
  }
  for (auto [axis, size] : llvm::enumerate(*sizes))
    if (size.isPoison())
      size = addSymbol(op->getResult(0), static_cast<int64_t>(axis));
  return sizes;
}

LogicalResult SizeAnalysis::visitKernel(KernelOp kernel) {
  Block *body = kernel.getBody();
  for (auto [argument, operand] :
       llvm::zip_equal(body->getArguments(), kernel->getOperands())) {
    Sizes sizes = lookUp(operand);
    entries[argument] = {sizes, 0};
  }
  for (Operation &op : body->without_terminator())
    if (failed(visit(&op)))
      return failure();
  for (auto [result, yielded] :
       llvm::zip_equal(kernel->getResults(), body->back().getOperands())) {
    Sizes sizes = lookUp(yielded);
    entries[result] = {sizes, 0};
  }
  return success();
}

LogicalResult SizeAnalysis::visit(Operation *op) {
  if (auto kernel = dyn_cast<KernelOp>(op))
    return visitKernel(kernel);
  if (auto dim = dyn_cast<DimOp>(op)) {
    Size size = getSizes(dim.getInput())[dim.getAxis()];
    entries[dim] = {{size}, 0};
    return success();
  }
  if (auto arithmetic = dyn_cast<SizeOp>(op)) {
    auto compute = [&] {
      Sizes operands = getSizeOperands(arithmetic);
      Size size = operands.front();
      for (const Size &operand : llvm::drop_begin(operands))
        size = size.apply(arithmetic.getSizeOperation(), operand);
      return size;
    };
    if (compute().isPoison())
      for (const Size &operand : getSizeOperands(arithmetic))
        fix(operand);
    Size size = compute();
    entries[arithmetic] = {{size}, 0};
    return success();
  }
  if (auto require = dyn_cast<RequireOp>(op)) {
    Sizes sides = getSizeOperands(require);
    if (require.getAtMost() ? requireAtMost(sides[0], sides[1])
                            : requireEqual(sides[0], sides[1]))
      return success();
    return op->emitOpError("expects a size of ")
           << (require.getAtMost() ? "at most " : "") << sides[1].format()
           << ", but got " << sides[0].format();
  }
  auto graphOp = dyn_cast<GraphOp>(op);
  if (!graphOp) {
    // Any other index depends on elements, and so has no formula.
    for (Value result : op->getResults())
      if (result.getType().isIndex())
        entries[result] = {{kDynamic}, 0};
    return success();
  }

  FailureOr<Sizes> sizes = infer(graphOp);
  if (failed(sizes))
    return failure();
  // A static size in the result's type is one more requirement.
  ArrayRef<int64_t> stated = getShape(op->getResult(0));
  if (!llvm::equal(stated, *sizes, [&](int64_t known, const Size &size) {
        return known == kDynamic || requireEqual(size, known);
      }))
    return op->emitOpError("expects result shape ")
           << formatSizes(*sizes) << ", but got " << formatShape(stated);
  for (auto [known, size] : llvm::zip_equal(stated, *sizes))
    if (known != kDynamic)
      size = known;
  entries[op->getResult(0)] = {*sizes, 0};
  return success();
}

LogicalResult SizeAnalysis::inferResultType(GraphOp op) {
  FailureOr<Sizes> sizes = infer(op);
  if (failed(sizes))
    return failure();
  for (Size &size : *sizes)
    size = simplify(size);
  Value result = op->getResult(0);
  entries[result] = {*sizes, substitutions.size()};
  result.setType(
      RankedTensorType::get(getStaticShape(*sizes), getElementType(result)));
  return success();
}

LogicalResult qkit::updateResultShape(GraphOp op) {
  return SizeAnalysis({.isLocal = true}).inferResultType(op);
}

/// A loop, since a model may be deeper than the stack.
void SizeAnalysis::visitProducers(Value value) {
  auto isKnown = [&](Value each) {
    return entries.contains(each) ||
           (isTensor(each) && ShapedType::isStaticShape(getShape(each)));
  };
  SmallVector<Value> pending = {value};
  while (!pending.empty()) {
    Value next = pending.back();
    Operation *op = options.isLocal ? nullptr : next.getDefiningOp();
    if (op && !isKnown(next))
      llvm::append_range(pending, llvm::make_filter_range(
                                      op->getOperands(), std::not_fn(isKnown)));
    if (pending.back() != next)
      continue;
    pending.pop_back();
    if (op && !isKnown(next)) {
      // What is wrong with an op is for `analyze` to report.
      ScopedDiagnosticHandler silence(op->getContext(), [](Diagnostic &) {});
      std::ignore = visit(op);
    }
    if (!entries.contains(next))
      introduce(next);
  }
}

Sizes SizeAnalysis::lookUp(Value value) {
  if (isTensor(value) && ShapedType::isStaticShape(getShape(value)))
    return toSizes(getShape(value));
  if (!entries.contains(value))
    visitProducers(value);
  Entry &entry = entries[value];
  if (std::exchange(entry.substitutionsSeen, substitutions.size()) !=
      substitutions.size())
    for (Size &size : entry.sizes)
      size = simplify(size);
  return entry.sizes;
}

Sizes SizeAnalysis::getSizes(Value tensor) { return lookUp(tensor); }

Size SizeAnalysis::getSize(Value index) { return lookUp(index).front(); }

Sizes SizeAnalysis::getSizeOperands(SizedOp op) {
  Sizes sizes;
  auto next = op.getSizes().begin();
  for (int64_t size : op.getStaticSizes())
    sizes.push_back(size == kDynamic ? getSize(*next++) : size);
  return sizes;
}

void SizeAnalysis::notifyOperationErased(Operation *op) {
  for (Value result : op->getResults())
    entries.erase(result);
}

//===----------------------------------------------------------------------===//
// Requirements
//===----------------------------------------------------------------------===//

Size SizeAnalysis::simplify(Size size) const {
  for (const auto &[atom, value] : substitutions)
    if (!size.isStatic())
      size = size.replace(atom, value);
  return size;
}

Size SizeAnalysis::evaluate(const Size &size) const {
  return size.substitute([&](unsigned symbol) {
    return symbol < sample.size() ? sample[symbol] : kDynamic;
  });
}

std::optional<int64_t> SizeAnalysis::fix(const Size &size) {
  Size value = evaluate(simplify(size));
  if (value.isPoison())
    return std::nullopt;
  for (unsigned symbol : simplify(size).getSymbols())
    std::ignore = requireEqual(Size::getSymbol(symbol), sample[symbol]);
  return value.getStatic();
}

bool SizeAnalysis::requireEqual(const Size &lhs, const Size &rhs) {
  if (lhs == rhs || (lhs.isStatic() && rhs.isStatic()))
    return lhs == rhs;
  if (options.trustsNames && relyOnEqual(lhs, rhs))
    return true;
  Size difference = simplify(lhs - rhs);
  if (Size(1).isAtMost(difference) || difference.isAtMost(-1))
    return false;
  if (difference == 0)
    return true;
  if (difference.isPoison())
    return fix(lhs) == fix(rhs) || sample.empty();
  requirements.push_back({simplify(lhs), simplify(rhs), /*isAtMost=*/false});
  if (std::optional<std::pair<Size, Size>> solution = difference.solve())
    substitutions.push_back(*solution);
  return true;
}

bool SizeAnalysis::requireAtMost(const Size &lhs, const Size &rhs) {
  if (lhs.isStatic() && rhs.isStatic())
    return lhs.isAtMost(rhs);
  Size slack = simplify(rhs - lhs);
  if (slack.isPoison())
    return fix(lhs) <= fix(rhs) || sample.empty();
  if (!Size().isAtMost(slack) &&
      llvm::none_of(requirements, [&](const Requirement &earlier) {
        return earlier.isAtMost && earlier.rhs - earlier.lhs == slack;
      }))
    requirements.push_back({simplify(lhs), simplify(rhs), /*isAtMost=*/true});
  return !slack.isAtMost(-1);
}

std::optional<Size> SizeAnalysis::broadcast(const Size &lhs, const Size &rhs) {
  if (lhs == rhs || lhs == 1 || rhs == 1)
    return lhs.broadcast(rhs);
  if (!options.assumesEqual) {
    if (lhs.isStatic() && rhs.isStatic())
      return std::nullopt;
    return lhs.broadcast(rhs);
  }
  // The last of `n` indices are `min(n, 1)`.
  auto staysOne = [&](const Size &size, const Size &other) {
    return evaluate(size) != 0 && size.isAtMost(1) && !other.isAtMost(1);
  };
  auto isOneInSample = [&](const Size &size, const Size &other) {
    return evaluate(size) == 1 && evaluate(other) != 1;
  };
  for (const auto &[size, other] : {std::pair(lhs, rhs), std::pair(rhs, lhs)})
    if (isOneInSample(size, other) || staysOne(size, other))
      return requireEqual(size, 1) ? std::optional(other) : std::nullopt;
  return requireEqual(lhs, rhs) ? std::optional(rhs.isStatic() ? rhs : lhs)
                                : std::nullopt;
}

bool SizeAnalysis::broadcast(Sizes &sizes, ArrayRef<Size> other) {
  if (sizes.size() < other.size())
    sizes.insert(sizes.begin(), other.size() - sizes.size(), 1);
  for (auto [size, theirs] :
       llvm::zip_first(llvm::reverse(other), llvm::reverse(sizes))) {
    std::optional<Size> both = broadcast(simplify(theirs), simplify(size));
    if (!both)
      return false;
    theirs = *both;
  }
  return true;
}

//===----------------------------------------------------------------------===//
// Names
//===----------------------------------------------------------------------===//

/// Returns what a size would be if each name stood for one size.
Size SizeAnalysis::unifyNames(const Size &size) const {
  return size.substitute([&](unsigned symbol) {
    const auto *first = llvm::find_if(symbols, [&](const Symbol &other) {
      return !other.name.empty() && other.name == symbols[symbol].name;
    });
    return Size::getSymbol(first == symbols.end() ? symbol
                                                  : first - symbols.begin());
  });
}

void SizeAnalysis::relyOnNames(const Size &lhs, const Size &rhs) {
  SmallVector<unsigned> used = lhs.getSymbols();
  used.append(rhs.getSymbols());
  llvm::SaveAndRestore plain(options.trustsNames, false);
  for (unsigned first : used) {
    for (unsigned second : used) {
      if (first >= second || symbols[first].name.empty() ||
          symbols[first].name != symbols[second].name)
        continue;
      symbols[first].isReliedOn = symbols[second].isReliedOn = true;
      std::ignore =
          requireEqual(Size::getSymbol(first), Size::getSymbol(second));
    }
  }
}

bool SizeAnalysis::relyOnEqual(const Size &lhs, const Size &rhs) {
  Size left = simplify(lhs), right = simplify(rhs);
  if (left == right)
    return !left.isPoison();
  if (unifyNames(left) != unifyNames(right))
    return false;
  relyOnNames(left, right);
  return true;
}

std::optional<Size> SizeAnalysis::divideExactly(const Size &dividend,
                                                const Size &divisor) {
  Size left = simplify(dividend), right = simplify(divisor);
  if (options.trustsNames && !left.divideExactly(right) &&
      unifyNames(left).divideExactly(unifyNames(right)))
    relyOnNames(left, right);
  return simplify(left).divideExactly(simplify(right));
}

Shape SizeAnalysis::getReliedAxes(Value input) const {
  Shape axes;
  for (const Symbol &symbol : symbols)
    if (symbol.origin == input && symbol.isReliedOn)
      axes.push_back(symbol.axis);
  return axes;
}

//===----------------------------------------------------------------------===//
// Materializing
//===----------------------------------------------------------------------===//

/// Returns an op like `fresh`, which is in no block, that follows its operands
/// among the sizes at the start of `block`. If there is none, `fresh` goes
/// there.
static Value findOrInsert(OpBuilder &builder, Block *block, Operation *fresh) {
  auto place = block->begin();
  for (;
       place != block->end() && (isSizeOp(&*place) || isa<ConstantOp>(*place));
       ++place) {
    if (OperationEquivalence::isEquivalentTo(
            &*place, fresh, OperationEquivalence::exactValueMatch, nullptr,
            OperationEquivalence::IgnoreLocations)) {
      fresh->erase();
      return place->getResult(0);
    }
  }
  // Only a size that no formula gives is read from a computed tensor.
  bool isLate = llvm::any_of(fresh->getOperands(), [&](Value operand) {
    Operation *op = operand.getDefiningOp();
    return op && op->getBlock() == block && place != block->end() &&
           !op->isBeforeInBlock(&*place);
  });
  OpBuilder::InsertionGuard guard(builder);
  if (!isLate)
    builder.setInsertionPoint(block, place);
  return builder.insert(fresh)->getResult(0);
}

OpFoldResult SizeAnalysis::materialize(OpBuilder &builder, const Size &size) {
  assert(!size.isPoison() && "the size has no formula");
  OpBuilder loose(builder.getContext());
  Location loc = builder.getUnknownLoc();
  auto insert = [&](Operation *fresh) -> OpFoldResult {
    return findOrInsert(builder, builder.getBlock(), fresh);
  };
  return size.compute<OpFoldResult>(
      {[&](int64_t value) -> OpFoldResult {
         return builder.getIndexAttr(value);
       },
       [&](unsigned symbol) {
         return insert(DimOp::create(loose, loc, symbols[symbol].origin,
                                     symbols[symbol].axis));
       },
       [&](SizeOperation operation, OpFoldResult lhs, OpFoldResult rhs) {
         return insert(SizeOp::create(loose, loc, operation, {lhs, rhs}));
       }});
}

void SizeAnalysis::setSizeOperands(OpBuilder &builder, SizedOp op,
                                   ArrayRef<Size> sizes) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(op);
  SmallVector<Value> operands;
  Shape numbers;
  for (const Size &size : sizes) {
    OpFoldResult mixed = materialize(builder, simplify(size));
    // As a number, it would copy a dimension.
    if (isa<ReshapeOp>(op) && isZeroInteger(mixed))
      mixed = SizeOp::create(builder, builder.getUnknownLoc(),
                             SizeOperation::Add, mixed)
                  .getResult();
    dispatchIndexOpFoldResult(mixed, operands, numbers);
  }
  op.setStaticSizes(numbers);
  op.getSizesMutable().assign(operands);
}
