//===- Caches.cpp - The keys and values of a state ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/Rewriting.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/ModelFunction.h"
#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/Caches.h"
#include "qkit/Dialect/Transforms/Passes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <numeric>

namespace qkit {
#define GEN_PASS_DEF_ROTATEHEADSPASS
#define GEN_PASS_DEF_ROUNDCACHESPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;
using Role = AttentionOp::Role;

namespace {
/// The way from a state to one operand of an attention:
///
///     all     = concat(past, added)
///     present = all, or a slice of its tokens
///     operand = all, transposed and perhaps rotated
struct Cache {
  static std::optional<Cache> match(AttentionOp op, Role role);

  /// Returns whether all other readers of those tensors only ask for sizes.
  bool isPrivate();

  /// Returns the rounded form of `all`.
  Value round();

  BlockArgument past;
  ConcatOp all;
  SliceOp window;

  /// The ops after `all`, from the last to the first.
  SmallVector<Operation *, 2> moves;
  HadamardOp rotation;

  /// For `all` and the results of the moves: the axis that has each of a
  /// rounded cache's.
  llvm::SmallDenseMap<Value, Shape> axes;
};
} // namespace

std::optional<Cache> Cache::match(AttentionOp op, Role role) {
  Cache cache;
  Value tensor = op.getOperand(role);
  Shape own = {1, 0, 2, 3};
  for (; isFloat(tensor); tensor = cache.moves.back()->getOperand(0)) {
    cache.axes[tensor] = own;
    if (auto transpose = tensor.getDefiningOp<TransposeOp>()) {
      own = applyPermutation(transpose.getPermutation(), own);
    } else if (auto rotation = tensor.getDefiningOp<HadamardOp>();
               rotation && !cache.rotation && own.back() == 3) {
      cache.rotation = rotation;
    } else {
      break;
    }
    cache.moves.push_back(tensor.getDefiningOp());
  }

  cache.all = tensor.getDefiningOp<ConcatOp>();
  if (!cache.all || !isFloat(tensor) || cache.all.getInputs().size() != 2 ||
      cache.all.getAxisAttr().getInt() != own.front())
    return std::nullopt;
  cache.past = dyn_cast<BlockArgument>(cache.all.getInputs().front());
  Value present = cache.past ? getFeeder(cache.past) : Value();
  if (!present || getShape(cache.past)[own.front()] != kDynamic ||
      getAnnotation(cache.past, kInitialAttr))
    return std::nullopt;
  cache.window = present.getDefiningOp<SliceOp>();
  if (cache.window && cache.window.getAxis() == cache.all.getAxis())
    present = cache.window.getInput();
  if (present != tensor)
    return std::nullopt;
  return cache;
}

bool qkit::readsState(AttentionOp op) {
  return op.readsCache() || Cache::match(op, Role::Keys);
}

bool Cache::isPrivate() {
  auto countReads = [](Value tensor) {
    return llvm::count_if(tensor.getUsers(), std::not_fn(isSizeOp));
  };
  return countReads(past) == 1 && countReads(all) == 2 &&
         (!window || countReads(window) == 1) &&
         llvm::all_of(moves, [&](Operation *op) {
           return countReads(op->getResult(0)) == 1;
         });
}

/// Gives the names of a port's axes their new order. That of the tokens goes,
/// since a first axis with a name would pass for the batch.
static void permuteNames(NamedAttrList &attributes, ArrayRef<int64_t> axes) {
  attributes.erase(kQualityAttr);
  attributes.erase(kSameSizeAttr);
  auto names = cast_if_present<ArrayAttr>(attributes.get(kDimsAttr));
  if (!names)
    return;
  SmallVector<Attribute> permuted = applyPermutation(names.getValue(), axes);
  permuted.front() = UnitAttr::get(names.getContext());
  attributes.set(kDimsAttr, ArrayAttr::get(names.getContext(), permuted));
}

Value Cache::round() {
  auto function = all->getParentOfType<FuncOp>();
  OpBuilder b(all);
  Shape order = axes.at(all);
  Type f32 = b.getF32Type(), byte = b.getIntegerType(8, /*isSigned=*/false);
  Location loc = addSuffix(all, ".added");
  Value added =
      createInferred<TransposeOp>(b, loc, f32, all.getInputs().back(), order);
  if (rotation)
    added = createInferred<HadamardOp>(b, loc, f32, added, rotation.getBlock());
  added = createInferred<RoundRowsOp>(b, loc, byte, added);

  auto retype = [&](Value tensor) {
    Shape shape = applyPermutation(getShape(tensor), order);
    shape.back() = getShape(added).back();
    tensor.setType(RankedTensorType::get(shape, byte));
    axes[tensor] = order;
  };
  retype(past);
  retype(all);
  all.setOperand(1, added);
  all.setAxis(0);
  if (window) {
    retype(window);
    window.setAxis(0);
  }

  // Each size of a move is one of `all`.
  SmallVector<std::pair<DimOp, int64_t>> dims;
  for (const auto &[tensor, own] : axes)
    for (Operation *user : tensor.getUsers())
      if (auto dim = dyn_cast<DimOp>(user))
        dims.emplace_back(dim, llvm::find(own, dim.getAxis()) - own.begin());
  for (auto [dim, axis] : dims) {
    dim.setAxis(axis);
    if (isFloat(dim.getInput()))
      dim.getInputMutable().set(all);
  }

  unsigned input = past.getArgNumber(),
           output = getAnnotation<IntegerAttr>(past, kFedByAttr).getInt();
  NamedAttrList ofInput(function.getArgAttrDict(input)),
      ofOutput(function.getResultAttrDict(output));
  permuteNames(ofInput, order);
  permuteNames(ofOutput, order);
  function.setArgAttrs(input, ofInput);
  function.setResultAttrs(output, ofOutput);
  return all;
}

static void roundCaches(AttentionOp op) {
  std::optional<Cache> keys = Cache::match(op, Role::Keys),
                       values = Cache::match(op, Role::Values);
  if (!op.getRounds() || !keys || !values || !keys->isPrivate() ||
      !values->isPrivate())
    return;
  op.getKeyMutable().set(keys->round());
  op.getValueMutable().set(values->round());
  for (Operation *move : llvm::concat<Operation *>(keys->moves, values->moves))
    move->erase();
}

static void rotateHeads(AttentionOp op) {
  constexpr int64_t kLargestBlock = 64;
  std::optional<Cache> keys = Cache::match(op, Role::Keys);
  int64_t block = std::gcd(getShape(op.getQuery()).back(), kLargestBlock);
  if (op.getRounds() || !keys || keys->rotation || block == 1)
    return;
  OpBuilder b(op);
  for (Role role : {Role::Queries, Role::Keys})
    op.setOperand(
        role, createInferred<HadamardOp>(
                  b, addSuffix(op, role == Role::Keys ? ".keys" : ".queries"),
                  b.getF32Type(), op.getOperand(role), block));
  op.setScale(
      APFloat(op.getScale().convertToFloat() / static_cast<float>(block)));
}

namespace {
struct RotateHeads : qkit::impl::RotateHeadsPassBase<RotateHeads> {
  void runOnOperation() override {
    if (failed(verifyModel(getOperation())))
      return signalPassFailure();
    llvm::for_each(getOperation().getOps<AttentionOp>(), rotateHeads);
  }
};

struct RoundCaches : qkit::impl::RoundCachesPassBase<RoundCaches> {
  void runOnOperation() override {
    FuncOp function = getOperation();
    if (failed(verifyModel(function)) || failed(verifyTies(function)))
      return signalPassFailure();
    llvm::for_each(function.getOps<AttentionOp>(), roundCaches);
    updateFunctionType(function);
  }
};
} // namespace
