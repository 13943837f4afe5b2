//===- Type.cpp - PTX's fundamental types ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Type.h"

#include <map>

using namespace emulator;

std::optional<Type> Type::parse(std::string_view name) {
  static const std::map<std::string_view, Type> types = {
      {"b8", {Bits, 8}},       {"b16", {Bits, 16}},
      {"b32", {Bits, 32}},     {"b64", {Bits, 64}},
      {"u8", {Unsigned, 8}},   {"u16", {Unsigned, 16}},
      {"u32", {Unsigned, 32}}, {"u64", {Unsigned, 64}},
      {"s8", {Signed, 8}},     {"s16", {Signed, 16}},
      {"s32", {Signed, 32}},   {"s64", {Signed, 64}},
      {"f16", {Float, 16}},    {"f32", {Float, 32}},
      {"f64", {Float, 64}},    {"f16x2", {HalfPair, 32}},
      {"pred", {Predicate, 1}}};
  auto found = types.find(name);
  if (found == types.end())
    return std::nullopt;
  return found->second;
}
