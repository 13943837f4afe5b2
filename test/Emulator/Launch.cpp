//===- Launch.cpp - A kernel with its grid and arguments ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Launch.h"

#include "Driver.h"
#include "Error.h"
#include "Warp.h"

#include <cfenv>
#include <cstring>
#include <numeric>

using namespace emulator;

namespace {
/// Shields kernels from the caller's rounding mode and flushing of subnormals.
class DefaultFloatEnvironment {
public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved); }

private:
  std::fenv_t saved;
};
} // namespace

Launch::Launch(const Function &function, Shape grid, Shape block,
               uint64_t dynamicSharedBytes, void **values)
    : kernel(function.kernel), grid(grid), block(block),
      sharedBytes(kernel->staticSharedBytes + dynamicSharedBytes),
      arguments(kernel->parameterBytes) {
  checkConfiguration(function);
  for (const Parameter &parameter : kernel->parameters) {
    if (!values || !*values)
      fail(CUDA_ERROR_INVALID_VALUE, "no argument is given for ",
           parameter.name);
    std::memcpy(&arguments[parameter.offset], *values++, parameter.size);
  }
}

void Launch::checkConfiguration(const Function &function) const {
  auto reject = [&](const auto &...parts) {
    fail(CUDA_ERROR_INVALID_VALUE, "kernel ", kernel->name, ", line ",
         kernel->line, ": ", parts...);
  };
  if (!grid.x || !grid.y || !grid.z)
    reject("grid ", grid.describe(), " is empty");
  if (grid.x > INT32_MAX || grid.y > 65535 || grid.z > 65535)
    reject("grid ", grid.describe(), " is larger than the device allows");
  if (!block.x || !block.y || !block.z)
    reject("block ", block.describe(), " is empty");
  if (block.x > 1024 || block.y > 1024 || block.z > 64 || block.count() > 1024)
    reject("block ", block.describe(), " is larger than the device allows");
  if (kernel->maxBlock && block.count() > kernel->maxBlock->count())
    reject("block ", block.describe(), " is larger than .maxntid ",
           kernel->maxBlock->describe());
  if (kernel->requiredBlock && block != *kernel->requiredBlock)
    reject("block ", block.describe(), " differs from .reqntid ",
           kernel->requiredBlock->describe());
  if (sharedBytes <= function.getSharedLimit())
    return;
  if (function.maxDynamicSharedBytes)
    reject("dynamic shared memory is over the function's maximum of ",
           *function.maxDynamicSharedBytes, " bytes");
  reject(sharedBytes, " bytes of shared memory are over 48 KiB");
}

Word Launch::getWideArgument(const Parameter &parameter) const {
  Word value = 0;
  if (parameter.size == sizeof(value))
    std::memcpy(&value, &arguments[parameter.offset], sizeof(value));
  return value;
}

std::vector<Word> Launch::getPossibleAddresses() const {
  std::vector<Word> addresses;
  for (const Parameter &parameter : kernel->parameters)
    if (Word value = getWideArgument(parameter))
      addresses.push_back(value);
  return addresses;
}

void Launch::checkPointerAlignment() const {
  for (const Parameter &parameter : kernel->parameters)
    if (getWideArgument(parameter) % parameter.pointeeAlignment)
      fail(CUDA_ERROR_MISALIGNED_ADDRESS, "kernel ", kernel->name, ", line ",
           kernel->line, ": the argument for ", parameter.name,
           " is not aligned to ", parameter.pointeeAlignment, " bytes");
}

/// Runs each warp to the next barrier. Returns false if all have ended instead.
static bool runToBarrier(std::vector<Warp> &warps, const Mbarriers &mbarriers) {
  // A loop may give up by itself after a few tries.
  constexpr unsigned maxIdleRounds = 1000;
  std::array<const Instruction *, 32> stops;
  uint32_t running = ~0U >> (32 - warps.size());
  for (unsigned idleRounds = 0; running;) {
    uint64_t changes = mbarriers.countChanges();
    for (Warp &warp : warps) {
      if (!(running >> warp.index & 1))
        continue;
      const Instruction *stop = stops[warp.index] = warp.run();
      if (!stop || stop->flow == Instruction::Flow::Barrier)
        running ^= 1U << warp.index;
    }
    idleRounds = changes == mbarriers.countChanges() ? idleRounds + 1 : 0;
    if (running && idleRounds > maxIdleRounds)
      warps[std::countr_zero(running)].fault(
          {CUDA_ERROR_LAUNCH_TIMEOUT, "this wait for an mbarrier never ends"});
  }
  for (size_t i = 1; i < warps.size(); ++i)
    if (stops[i] != stops[0])
      warps[stops[0] ? 0 : i].fault(
          {CUDA_ERROR_ILLEGAL_INSTRUCTION,
           "a barrier is reached by only part of the block"});
  return stops[0] != nullptr;
}

static void checkEnd(const std::vector<Warp> &warps, const Block &block) {
  for (const Warp &warp : warps)
    if (warp.products.getSignature() !=
        warps[warp.index / 4 * 4].products.getSignature())
      warp.fault({CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "the warps of a warpgroup did not all run the same wgmma"});
  if (block.borrowedRegisters > 0)
    warps.front().fault(
        {CUDA_ERROR_LAUNCH_TIMEOUT,
         "setmaxnreg waits for registers that no warp gives up"});
  try {
    block.mbarriers.checkCopiesAreOver();
  } catch (const Error &cause) {
    warps.front().fault(cause);
  }
}

/// Returns a step that visits all `count` blocks, jumping back and forth.
static uint64_t chooseStride(uint64_t count) {
  uint64_t stride = count / 3 + 1;
  while (std::gcd(stride, count) != 1)
    ++stride;
  return stride;
}

void Launch::run(DeviceMemory &memory, Overlap overlap) const {
  checkPointerAlignment();
  DefaultFloatEnvironment environment;
  std::optional<Counter> counter;
  if (auto &counts = Driver::get().controls.counts)
    counter.emplace(*kernel, (*counts)[kernel->name]);
  Block state = {*kernel,
                 grid,
                 block,
                 arguments,
                 memory,
                 overlap,
                 counter ? &*counter : nullptr};
  std::vector<Warp> warps;
  for (unsigned index = 0; index * warpSize < block.count(); ++index)
    warps.emplace_back(state, index);

  uint64_t count = grid.count(), stride = chooseStride(count),
           index = count - 1;
  for (uint64_t done = 0; done < count; ++done) {
    state.position = grid.locate(index);
    state.ordering.reset(warps.size());
    state.shared.reset(sharedBytes, block.count());
    state.mbarriers.reset();
    state.borrowedRegisters = 0;
    for (Warp &warp : warps)
      warp.restart();
    while (runToBarrier(warps, state.mbarriers))
      state.ordering.synchronizeBlock();
    checkEnd(warps, state);
    if (counter)
      counter->endBlock(block.count());
    index = (index + count - stride) % count;
  }
  if (counter)
    counter->endLaunch();
}
