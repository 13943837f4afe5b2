//===- DefaultSettings.h - Keeps the host's settings out of the IR --------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_DEFAULTSETTINGS_H
#define QKIT_ENGINE_DEFAULTSETTINGS_H

#include "qkit/Runtime/Host.h"

#include <clocale>

namespace qkit {

/// While it lives, this thread has the default floating-point mode and the "C"
/// locale. MLIR prints scales with `printf`, even into bytecode, and that heeds
/// both: with a decimal comma, it could not read them back.
class DefaultSettings {
public:
  DefaultSettings() = default;
  DefaultSettings(const DefaultSettings &) = delete;
  DefaultSettings &operator=(const DefaultSettings &) = delete;
  ~DefaultSettings() { freelocale(uselocale(saved)); }

private:
  DefaultFloatMode floatMode;
  locale_t saved = uselocale(newlocale(LC_ALL_MASK, "C", nullptr));
};

} // namespace qkit

#endif // QKIT_ENGINE_DEFAULTSETTINGS_H
