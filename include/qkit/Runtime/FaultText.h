//===- FaultText.h - Faults in words --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_FAULTTEXT_H
#define QKIT_RUNTIME_FAULTTEXT_H

#include "qkit/Runtime/Fault.h"

#include <string>

namespace qkit {

std::string describeFault(const Fault &fault);

} // namespace qkit

#endif // QKIT_RUNTIME_FAULTTEXT_H
