//===- AttentionFragments.cpp - Keys and values for tensor cores ----------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "AttentionFragments.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

namespace {

/// A warp takes 16 tokens of one head. Those past the last repeat it.
struct FragmentPacker : AttentionFragments {
  using AttentionFragments::AttentionFragments;

  RoundedHead round(Role role, Index token, int64_t threads, int64_t distance,
                    Index member) const {
    Index last = b.index(getHeadsSizes(role)[1] - 1);
    return {getHeads(role),
            {sample, (first + token).min(last), head},
            op.getHeadsShape(role).back(),
            threads,
            distance,
            member};
  }

  void store(Role role, int64_t span, ValueRange words) const {
    b.store(locateWords(role, sample, head, first, b.index(span), lane),
            toVector(b, words));
  }

  void packKeys() const;
  void packValues() const;

  Index sample, head, first, lane;
};

} // namespace

void FragmentPacker::packKeys() const {
  Index quad = lane / kQuadThreads, member = lane % kQuadThreads;
  Index token = quad / 2 * 4 + quad % 2;
  RoundedHead left = round(Role::Keys, token, kQuadThreads, 1, member),
              right = round(Role::Keys, token + 2, kQuadThreads, 1, member);
  for (int64_t i = 0; i < std::ssize(left.words); i += 2)
    store(
        Role::Keys, i / 2,
        {left.words[i], left.words[i + 1], right.words[i], right.words[i + 1]});
  b.store(
      locateStep(Role::Keys, sample, head, first + token + member % 2 * 2),
      b.emit<arith::SelectOp>((member % 2).equals(0), left.step, right.step));
}

void FragmentPacker::packValues() const {
  constexpr int64_t kQuads = kWarpThreads / kQuadThreads;
  Index quad = lane / kQuadThreads, token = lane % kQuadThreads * 4;
  auto tokens = llvm::map_to_vector<0>(llvm::seq<int64_t>(4), [&](int64_t i) {
    return round(Role::Values, token + i, kQuads, kQuadThreads,
                 quad % 2 * 4 + quad / 2);
  });
  auto collect = [&](function_ref<Value(const RoundedHead &)> get) {
    return llvm::map_to_vector(tokens, get);
  };
  for (int64_t span = 0; span < std::ssize(tokens.front().words); ++span)
    store(Role::Values, span, transposeBytes(b, collect([&](const auto &each) {
                                               return each.words[span];
                                             })));
  b.store(locateStep(Role::Values, sample, head, first + token),
          toVector(b, collect([](const auto &each) { return each.step; })));
}

TaskCounter codegen::emitKeyFragments(GpuKernel &context, AttentionOp op) {
  using Role = AttentionOp::Role;
  FragmentPacker packer(context, op);
  Size mostThreads = 0;
  for (Role role : {Role::Keys, Role::Values}) {
    Sizes shape = packer.getHeadsSizes(role);
    Sizes grid = {shape[0], shape[1].ceilDiv(AttentionLayout::kBlock),
                  op.countHeads(role), kWarpThreads};
    mostThreads = mostThreads.max(multiply(grid));
    context.forEachInShare({}, context.b.indices(grid), [&](const Indices &at) {
      packer.sample = at[0];
      packer.first = at[1] * AttentionLayout::kBlock;
      packer.head = at[2];
      packer.lane = at[3].narrow();
      role == Role::Keys ? packer.packKeys() : packer.packValues();
    });
  }
  return GpuKernel::giveEachAThread(mostThreads);
}
