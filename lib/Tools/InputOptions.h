//===- InputOptions.h - Options that give something for each input --------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TOOLS_INPUTOPTIONS_H
#define QKIT_TOOLS_INPUTOPTIONS_H

#include "qkit/Engine/Model.h"

namespace qkit {

/// Returns for each input its value of the option `flag`, if it has one. A
/// value is for the input whose `NAME=` it starts with. Without any names,
/// there must be one for each input in turn, or none.
Expected<SmallVector<std::optional<std::string>>>
matchInputs(const Model &model, StringRef flag, ArrayRef<std::string> values);

/// Reads the values of `--shape`, such as `1x3x8x8` or `x=N,3,8,8`. Returns the
/// shape of each input in the first form, or none if there is no value. A free
/// batch that is named or left out is 1.
Expected<SmallVector<std::string>> readShapes(const Model &model,
                                              ArrayRef<std::string> values);

} // namespace qkit

#endif // QKIT_TOOLS_INPUTOPTIONS_H
