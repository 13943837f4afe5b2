//===- Counters.cpp - The work that kernels do ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Counters.h"

#include <algorithm>
#include <bit>
#include <sstream>
#include <utility>

using namespace emulator;

constexpr unsigned sectorBytes = 32, bankCount = 32, bankBytes = 4;

std::string Counts::describe() const {
  std::ostringstream text;
  text << "launches=" << launches << " blocks=" << blocks
       << " idle_blocks=" << idleBlocks << " threads=" << threads
       << " idle_threads=" << idleThreads << " active_lanes=" << activeLanes
       << " sectors=" << sectors << " used_bytes=" << usedBytes
       << " bank_conflicts=" << bankConflicts;
  for (const auto &[mnemonic, count] : instructions)
    text << ' ' << mnemonic << '=' << count;
  return text.str();
}

void Counter::noteIssue(unsigned position, LaneMask lanes) {
  ++issued[position];
  counts.activeLanes += std::popcount(lanes);
}

/// A pass serves as many neighbouring lanes as ask for 128 bytes.
void Counter::noteShared(unsigned lane, Word address, unsigned size) {
  unsigned pass = lane * std::max(size, bankBytes) / (bankCount * bankBytes);
  for (unsigned byte = 0; byte < size; byte += bankBytes)
    words.emplace_back(pass, (address + byte) / bankBytes);
}

void Counter::countSectors() {
  std::ranges::sort(ranges);
  Word nextByte = 0, nextSector = 0;
  for (auto [begin, end] : ranges) {
    if (end <= nextByte)
      continue;
    counts.usedBytes += end - std::max(begin, nextByte);
    Word lastSector = (end - 1) / sectorBytes;
    counts.sectors +=
        lastSector + 1 - std::max(begin / sectorBytes, nextSector);
    nextByte = end;
    nextSector = lastSector + 1;
  }
  ranges.clear();
}

/// Lanes share a word for free. Each other word of its bank takes a pass.
void Counter::endInstruction() {
  countSectors();
  std::ranges::sort(words);
  auto end = std::ranges::unique(words).begin();
  for (auto word = words.begin(); word != end;) {
    std::array<unsigned, bankCount> loads = {};
    for (unsigned pass = word->first; word != end && word->first == pass;
         ++word)
      ++loads[word->second % bankCount];
    counts.bankConflicts += std::ranges::max(loads) - 1;
  }
  words.clear();
}

void Counter::endBlock(uint64_t threads) {
  ++counts.blocks;
  counts.idleBlocks += writers == 0;
  counts.threads += threads;
  for (uint64_t thread = 0; thread < threads; ++thread)
    counts.idleThreads += !(writers >> thread / warpSize & 1);
  writers = 0;
}

void Counter::endLaunch() {
  ++counts.launches;
  for (size_t i = 0; i < issued.size(); ++i)
    if (issued[i])
      counts.instructions[kernel.instructions[i].mnemonic] += issued[i];
}
