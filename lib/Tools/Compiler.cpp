//===- Compiler.cpp - The main function of qkit-compile -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Command.h"

#include "qkit/Engine/Compiler.h"
#include "qkit/Support/Files.h"
#include "qkit/Tools/Tools.h"

using namespace qkit;
namespace cl = llvm::cl;

namespace {
/// Not global, so that loading the Python module registers no option.
struct Options {
  cl::OptionCategory category{"qkit-compile options"};
  cl::opt<std::string> model{cl::Positional, cl::Required, cl::cat(category),
                             cl::desc("<model.qkit or model.mlir>")};
  cl::opt<std::string> output{"o", cl::Required, cl::cat(category),
                              cl::value_desc("file"),
                              cl::desc("Where to write, or - for stdout")};
  cl::opt<std::string> target{"target", cl::Required, cl::cat(category),
                              cl::desc("The target: cuda")};
  cl::opt<std::string> emit{"emit", cl::Required, cl::cat(category),
                            cl::desc("What to write: ptx")};
  cl::list<std::string> shapes{
      "shape", cl::cat(category), cl::value_desc("8x3x224x224"),
      cl::desc("The shape of the next input (default: the model's, with "
               "kernels for a batch of 1)")};
};
} // namespace

static llvm::Error compile(const Options &options) {
  if (options.emit != "ptx")
    return makeError("--emit must be ptx, but is '{0}'",
                     options.emit.getValue());
  Expected<const Target &> target = lookUpTarget(options.target);
  if (!target)
    return target.takeError();
  if (!target->isGpu())
    return makeError("--emit=ptx needs --target=cuda, but got '{0}'",
                     options.target.getValue());
  Expected<Model> model = Model::load(options.model);
  if (!model)
    return model.takeError();

  Expected<ProgramImage> image =
      compileModel(*model, {*target, *target, llvm::to_vector(options.shapes)});
  if (!image)
    return image.takeError();
  if (options.output != "-")
    return writeFile(options.output, StringRef(image->ptx));
  llvm::outs() << image->ptx;
  return llvm::Error::success();
}

int qkit::runCompiler(int argc, char **argv) {
  static Options options;
  return runCommand({"qkit-compile", "Compiles a qkit model ahead of time\n",
                     options.category},
                    argc, argv, [] { return compile(options); });
}
