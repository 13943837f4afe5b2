//===- qkit-run.cpp - The JIT runner --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Tools/Tools.h"

int main(int argc, char **argv) { return qkit::runRunner(argc, argv); }
