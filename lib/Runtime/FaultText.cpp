//===- FaultText.cpp - Faults in words ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Runtime/FaultText.h"

#include <array>
#include <bit>
#include <charconv>

using namespace qkit;
using std::to_string;

static std::string formatFloat(int64_t bits) {
  std::array<char, 32> text = {};
  auto value = std::bit_cast<float>(static_cast<uint32_t>(bits));
  return {text.begin(), std::to_chars(text.begin(), text.end(), value).ptr};
}

std::string qkit::describeFault(const Fault &fault) {
  using Kind = Fault::Kind;
  auto [kind, position, value, limit] = fault;
  std::string element =
      to_string(value) + " at position " + to_string(position);
  std::string row = "row " + to_string(position), count = to_string(limit);
  switch (kind) {
  case Kind::None:
    break;
  case Kind::IndexOutOfRange:
    return "index " + element + " is outside the table's " + count + " rows";
  case Kind::IndexOutsideAxis:
    return "index " + element + " is outside an axis of size " + count;
  case Kind::NegativeLength:
    return "length " + element + " is negative";
  case Kind::LengthTooLong:
    return "length " + element + " takes the bags past the " + count +
           " indices";
  case Kind::FirstOffsetNotZero:
    return "offset " + element + " is not 0";
  case Kind::OffsetGoesBack:
    return "offset " + element + " goes back from " + count;
  case Kind::OffsetTooLarge:
    return "offset " + element + " is past the " + count + " indices";
  case Kind::BagsFallShort:
    return "the " + to_string(position) +
           (position == 1 ? " bag holds " : " bags hold ") + to_string(value) +
           " indices, but there are " + count;
  case Kind::WeightsMiscounted:
    return "there are " + to_string(value) + " weights for " + count +
           " indices";
  case Kind::NotFinite:
    return row + " holds " + formatFloat(value) + " in column " + count;
  case Kind::RowTooWide:
    return row + " spans [" + formatFloat(value) + ", " + formatFloat(limit) +
           "], which overflows its scale or bias (float16 below 8 bits)";
  case Kind::NoMemory:
    return "not enough memory for " + to_string(value) + " bags";
  }
  return "";
}
