//===- qkit-opt.cpp - The optimizer driver --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Tools/Tools.h"

int main(int argc, char **argv) { return qkit::runOpt(argc, argv); }
