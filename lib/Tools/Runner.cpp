//===- Runner.cpp - Compiles and runs a model -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Command.h"
#include "InputOptions.h"
#include "Npy.h"
#include "TensorIO.h"
#include "Timing.h"

#include "qkit/Support/Files.h"
#include "qkit/Support/Text.h"
#include "qkit/Tools/Tools.h"

#include "llvm/Support/CommandLine.h"

using namespace qkit;
namespace cl = llvm::cl;

namespace {
/// Not global, so that loading the Python module registers no option.
struct Options {
  cl::OptionCategory category{"qkit-run options"};
  cl::opt<std::string> model{cl::Positional, cl::Required, cl::cat(category),
                             cl::desc("<model>")};
  cl::list<std::string> inputs{
      "input", cl::cat(category), cl::value_desc("tensor"),
      cl::desc("The next input, or one after its name and =: a .npy file, a "
               "shape such as 2x3 for random values, "
               "or 2x3=1,2,3,4,5,6 (default: random, with a batch of 1)")};
  cl::list<std::string> shapes{"shape", cl::cat(category),
                               cl::value_desc("[name=]8x3x224x224"),
                               cl::desc("The shape of a random input")};
  cl::list<std::string> outputs{
      "output", cl::cat(category), cl::value_desc("file.npy"),
      cl::desc("Where to write the next output (default: print it)")};
  cl::opt<std::string> target{
      "target", cl::cat(category), cl::init("cpu"),
      cl::desc(
          "cpu (default), generic, avx2, avx512, avx-vnni, avx512-vnni, amx, "
          "neon-dot, neon-i8mm, cuda, cuda-sm90 or reference")};
  cl::opt<bool> portable{
      "portable", cl::cat(category),
      cl::desc(
          "Run the target's schedules with instructions that any CPU has")};
  cl::opt<unsigned> threads{
      "threads", cl::cat(category),
      cl::desc("Threads to use (default: one for each core)")};
  cl::opt<unsigned> seed{"seed", cl::cat(category),
                         cl::desc("Seed of random inputs")};
  cl::opt<bool> check{
      "check", cl::cat(category),
      cl::desc("Fail unless the reference interpreter gives the same bytes")};
  cl::opt<bool> bench{"bench", cl::cat(category),
                      cl::desc("Time the whole model")};
  cl::opt<bool> profile{"profile", cl::cat(category),
                        cl::desc("Time each kernel")};
};
} // namespace

static Expected<SmallVector<Tensor>> makeInputs(const Model &model,
                                                const Options &options) {
  if (!options.shapes.empty() && !options.inputs.empty())
    return makeError("--shape is for random inputs, but there is an --input");
  SmallVector<std::string> shapes;
  if (llvm::Error error = readShapes(model, options.shapes).moveInto(shapes))
    return error;
  // As an input, any other text would be the name of a file.
  for (auto [port, shape] : llvm::zip(model.getInputs(), shapes))
    if (!parseShape(shape))
      return makeError("input '{0}' has shape {1}, so --shape needs {2} sizes, "
                       "of which only a batch may be free, but got '{3}'",
                       port.name, formatShape(port.shape), port.shape.size(),
                       shape);
  auto texts = matchInputs(model, "input", options.inputs);
  if (!texts)
    return texts.takeError();
  llvm::copy(shapes, texts->begin());

  std::mt19937 random(options.seed);
  SmallVector<Tensor> tensors;
  for (auto [port, text] : llvm::zip_equal(model.getInputs(), *texts)) {
    if (!text && !options.inputs.empty())
      return makeError("input '{0}' has no --input", port.name);
    Expected<Tensor> tensor = makeInput(port, text, random);
    if (!tensor)
      return tensor.takeError();
    tensors.push_back(*tensor);
  }
  return tensors;
}

static void printOutput(const Port &port, const Tensor &tensor) {
  constexpr int64_t kMostPrinted = 64;
  // Floats that C++ lacks are shown as their bits.
  StringRef dtype = StringRef(port.dtype).contains("float")
                        ? stringifyKind(port.kind)
                        : StringRef(port.dtype);
  llvm::outs() << makePrintable(port.name) << ": " << dtype
               << formatShape(tensor.getShape()) << " =";
  for (int64_t i = 0; i < std::min(tensor.size(), kMostPrinted); ++i)
    llvm::outs() << ' ' << formatElement(port, tensor, i);
  llvm::outs() << (tensor.size() > kMostPrinted ? " ...\n" : "\n");
}

static llvm::Error checkOutputs(const Model &model, ArrayRef<Tensor> inputs,
                                ArrayRef<Tensor> outputs) {
  auto expected =
      llvm::cantFail(Session::create(model, {Session::kReferenceTarget}))
          ->run(inputs);
  if (!expected)
    return expected.takeError();
  for (auto [port, actual, wanted] :
       llvm::zip_equal(model.getOutputs(), outputs, *expected)) {
    StringRef bytes = actual.getBytes();
    const char *differing = std::ranges::mismatch(bytes, wanted.getBytes()).in1;
    if (differing == bytes.end())
      continue;
    int64_t position = (differing - bytes.begin()) / getElementSize(port.kind);
    return makeError(
        "element {0} of output '{1}' is {2}, but the reference gives {3}",
        position, port.name, formatElement(port, actual, position),
        formatElement(port, wanted, position));
  }
  llvm::outs() << "check: the same bytes as the reference\n";
  return llvm::Error::success();
}

static llvm::Error writeOutputs(const Model &model, ArrayRef<std::string> paths,
                                ArrayRef<Tensor> outputs) {
  std::vector<std::string> contents(paths.size());
  SmallVector<FileToWrite> files;
  for (auto [path, bytes, port, tensor] :
       llvm::zip(paths, contents, model.getOutputs(), outputs)) {
    bytes = encodeNpy(tensor, port.dtype);
    files.push_back({path, bytes});
  }
  return writeFiles(files);
}

static llvm::Error run(const Options &options, ModelLoader load) {
  SmallVector<std::string> sources = llvm::to_vector(options.inputs);
  for (StringRef input : options.inputs)
    sources.emplace_back(input.split('=').second);
  sources.push_back(options.model);
  if (llvm::Error error = checkOutputPaths(options.outputs, sources))
    return error;
  Expected<Model> model = load(options.model);
  if (!model)
    return model.takeError();
  if (size_t needed = model->getOutputs().size();
      !options.outputs.empty() && options.outputs.size() != needed)
    return makeError("the model needs {0} of --output, but got {1}", needed,
                     options.outputs.size());
  Expected<SmallVector<Tensor>> inputs = makeInputs(*model, options);
  if (!inputs)
    return inputs.takeError();
  auto session = Session::create(*model, {.target = options.target,
                                          .threads = options.threads,
                                          .isPortable = options.portable,
                                          .usesCache = true});
  if (!session)
    return session.takeError();

  std::optional<Expected<SmallVector<Tensor>>> first;
  double firstSeconds =
      measureSeconds([&] { first.emplace((*session)->run(*inputs)); });
  if (!*first && options.inputs.empty() &&
      llvm::any_of(model->getInputs(), [](const Port &port) {
        return port.kind == ElementKind::I32 || port.kind == ElementKind::I64;
      }))
    return makeError(
        "{0}; the inputs were random, so give indices with --input",
        llvm::toString(first->takeError()));
  if (!*first)
    return first->takeError();
  ArrayRef<Tensor> outputs = **first;

  if (options.check)
    if (llvm::Error error = checkOutputs(*model, *inputs, outputs))
      return error;
  if (llvm::Error error = writeOutputs(*model, options.outputs, outputs))
    return error;
  if (options.outputs.empty() && !options.bench && !options.profile)
    for (auto [port, tensor] : llvm::zip_equal(model->getOutputs(), outputs))
      printOutput(port, tensor);

  if (options.bench) {
    llvm::outs() << llvm::formatv("first run, with compiling: {0:f3} s\n",
                                  firstSeconds);
    if (llvm::Error error = printBenchmark(**session, *inputs))
      return error;
  }
  return options.profile ? printProfile(**session, *inputs)
                         : llvm::Error::success();
}

int qkit::runRunner(int argc, char **argv, ModelLoader load) {
  // LLVM has a hidden option of this name, for link-time optimization.
  if (cl::Option *taken = cl::getRegisteredOptions().lookup("threads"))
    taken->removeArgument();
  static Options options;
  return runCommand(
      {"qkit-run", "Compiles and runs a qkit model\n", options.category}, argc,
      argv, [&] { return run(options, load); });
}
