//===- qkit-compile.cpp - The ahead-of-time compiler ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Tools/Tools.h"

int main(int argc, char **argv) { return qkit::runCompiler(argc, argv); }
