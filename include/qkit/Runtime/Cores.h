//===- Cores.h - How many threads are worth starting ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_CORES_H
#define QKIT_RUNTIME_CORES_H

#include "qkit/Runtime/ThreadPool.h"

#include <memory>
#include <string>

namespace qkit {

/// Returns the number of cores that this process may run on, or if its control
/// groups allow it fewer cores' worth of time, that. Their files are under
/// `root`.
unsigned countAvailableCores(const std::string &root = "");

/// Returns the one pool of that size, which lives as long as anyone holds it.
std::shared_ptr<ThreadPool> getSharedPool(unsigned threadCount);

} // namespace qkit

#endif // QKIT_RUNTIME_CORES_H
