//===- Compiler.cpp - The main function of qkit-compile -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Command.h"
#include "InputOptions.h"
#include "Linking.h"

#include "qkit/Engine/Compiler.h"
#include "qkit/Engine/Library.h"
#include "qkit/Support/Files.h"
#include "qkit/Tools/Tools.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace qkit;
namespace cl = llvm::cl;
namespace path = llvm::sys::path;

namespace {
/// Not global, so that loading the Python module registers no option.
struct Options {
  cl::OptionCategory category{"qkit-compile options"};
  cl::opt<std::string> model{cl::Positional, cl::Required, cl::cat(category),
                             cl::desc("<model>")};
  cl::opt<std::string> output{"o", cl::Required, cl::cat(category),
                              cl::value_desc("file"),
                              cl::desc("Where to write, or - for stdout")};
  cl::opt<std::string> emit{"emit", cl::cat(category), cl::value_desc("kind"),
                            cl::desc("object, static, shared, llvm, asm or ptx "
                                     "(default: by the output's extension)")};
  cl::list<std::string> targets{
      "target", cl::CommaSeparated, cl::cat(category),
      cl::value_desc("avx2,generic"),
      cl::desc("The targets that the library picks from (default: enough for "
               "any CPU of the architecture); cuda is for a GPU")};
  cl::opt<std::string> architecture{
      "arch", cl::cat(category), cl::value_desc("name"),
      cl::desc(
          "x86_64 or aarch64 (default: that of the targets, or the host's)")};
  cl::list<std::string> shapes{"shape", cl::cat(category),
                               cl::value_desc("[name=]8x3x224x224"),
                               cl::desc("Fixes an input's shape, but for "
                                        "a free batch (default: the model's)")};
  cl::opt<std::string> name{"name", cl::cat(category), cl::value_desc("name"),
                            cl::desc("The start of the C functions' names "
                                     "(default: from the output's name)")};
  cl::opt<std::string> header{
      "header", cl::cat(category), cl::value_desc("file"),
      cl::desc("Where to write the C header (default: NAME.h beside an object "
               "or a library)")};
  cl::opt<std::string> driver{
      "cc", cl::init("cc"), cl::cat(category), cl::value_desc("program"),
      cl::desc("The C compiler that links a shared library (default: cc)")};
};

enum class Kind { Object, Static, Shared, LlvmIr, Assembly, Ptx };

struct Spelling {
  Kind kind;
  StringRef name, extension;
};
} // namespace

static Expected<Kind> chooseKind(const Options &options) {
  static constexpr Spelling kSpellings[] = {
      {Kind::Object, "object", ".o"},  {Kind::Static, "static", ".a"},
      {Kind::Shared, "shared", ".so"}, {Kind::LlvmIr, "llvm", ".ll"},
      {Kind::Assembly, "asm", ".s"},   {Kind::Ptx, "ptx", ".ptx"}};
  for (auto [kind, name, extension] : kSpellings)
    if (options.emit.empty() ? path::extension(options.output) == extension
                             : options.emit == name)
      return kind;
  if (options.emit.empty())
    return makeError("'{0}' does not end in .o, .a, .so, .ll, .s or .ptx, so "
                     "--emit must say what to write",
                     options.output.getValue());
  return makeError(
      "--emit must be object, static, shared, llvm, asm or ptx, but is '{0}'",
      options.emit.getValue());
}

/// Makes `out/libmy-net.so` into `my_net`.
static std::string chooseName(const Options &options, Kind kind) {
  if (options.name.getNumOccurrences())
    return options.name;
  // A version may follow the extension, as in `libnet.so.1`.
  StringRef file = path::filename(options.output);
  StringRef stem =
      file.take_front(std::min(file.find(".so."), file.rfind('.')));
  if (kind == Kind::Static || kind == Kind::Shared)
    stem.consume_front("lib");
  std::string name;
  for (char c : stem)
    name += llvm::isAlnum(c) ? c : '_';
  if (name.empty() || options.output == "-")
    return "model";
  return llvm::isAlpha(name.front()) ? name : "model_" + name;
}

static Expected<SmallVector<const Target *>>
chooseTargets(const Options &options, Kind kind) {
  SmallVector<StringRef> names(options.targets.begin(), options.targets.end());
  if (names.empty())
    names = kind == Kind::Ptx ? SmallVector<StringRef>{"cuda"}
                              : getDefaultTargets(options.architecture);
  SmallVector<const Target *> targets;
  for (StringRef name : names) {
    Expected<const Target &> target = lookUpTarget(name);
    if (!target)
      return target.takeError();
    if (kind == Kind::Ptx && !target->isGpu())
      return makeError("PTX needs --target=cuda, but got '{0}'", name);
    targets.push_back(&*target);
    // Even on this host, Linux may refuse a process the matrix registers.
    if (name == "cpu" && target->hasTiles)
      targets.push_back(&llvm::cantFail(lookUpTarget("avx512-vnni")));
  }
  return targets;
}

/// Returns nothing if no header is wanted.
static std::string chooseHeader(const Options &options, Kind kind,
                                StringRef name) {
  if (!options.header.empty() || kind > Kind::Shared || options.output == "-")
    return options.header;
  llvm::SmallString<128> header = path::parent_path(options.output);
  path::append(header, name + ".h");
  return std::string(header);
}

static bool isHandwritten(StringRef header) {
  if (!llvm::sys::fs::is_regular_file(header))
    return false;
  auto contents = llvm::expectedToOptional(readFile(header));
  return !contents || !(*contents)->getBuffer().starts_with(kHeaderMark);
}

static llvm::SmallString<128> normalize(StringRef name) {
  llvm::SmallString<128> normal = name;
  std::ignore = llvm::sys::fs::make_absolute(normal);
  path::remove_dots(normal, /*remove_dot_dot=*/true);
  return normal;
}

static bool namesFile(StringRef name) { return !name.empty() && name != "-"; }

static llvm::Error checkPaths(const Options &options, StringRef header) {
  if (!header.empty() && normalize(header) == normalize(options.output))
    return makeError("'{0}' cannot be both the header and the output",
                     options.output.getValue());
  if (options.header.empty() && isHandwritten(header))
    return makeError("'{0}' is in the way of the header, and qkit-compile did "
                     "not write it; choose another with --header or --name",
                     header);
  SmallVector<std::string> outputs = {options.output, header.str()};
  return checkOutputPaths(llvm::filter_to_vector(outputs, namesFile),
                          options.model.getValue());
}

static llvm::Error writeAll(ArrayRef<FileToWrite> outputs) {
  if (llvm::Error error = writeFiles(llvm::filter_to_vector(
          outputs, [](FileToWrite file) { return namesFile(file.path); })))
    return error;
  for (auto [name, contents] : outputs)
    if (name == "-")
      llvm::outs() << contents;
  return llvm::Error::success();
}

static llvm::Error writeLibrary(const Model &model, LibraryRequest request,
                                Kind kind, StringRef header,
                                const Options &options) {
  if (kind == Kind::LlvmIr)
    request.format = LibraryRequest::Format::LlvmIr;
  if (kind == Kind::Assembly)
    request.format = LibraryRequest::Format::Assembly;
  Expected<Library> library = compileLibrary(model, request);
  if (!library)
    return library.takeError();

  std::string &code = library->code;
  if (kind == Kind::Static || kind == Kind::Shared) {
    Expected<std::string> linked =
        kind == Kind::Static
            ? archiveObject(code, request.name + ".o")
            : linkShared(code, path::filename(options.output), options.driver);
    if (llvm::Error error = std::move(linked).moveInto(code))
      return error;
  }
  return writeAll({{options.output, code}, {header, library->header}});
}

static llvm::Error compile(const Options &options, ModelLoader load) {
  if (options.output.empty())
    return makeError("-o must name a file");
  Expected<Kind> kind = chooseKind(options);
  if (!kind)
    return kind.takeError();
  auto targets = chooseTargets(options, *kind);
  if (!targets)
    return targets.takeError();
  for (const auto *option :
       {&options.architecture, &options.name, &options.header, &options.driver})
    if (*kind == Kind::Ptx && option->getNumOccurrences())
      return makeError("--{0} is for a library, and not for PTX",
                       option->ArgStr);
  std::string name = chooseName(options, *kind);
  std::string header = chooseHeader(options, *kind, name);
  if (llvm::Error error = checkPaths(options, header))
    return error;
  Expected<Model> model = load(options.model);
  if (!model)
    return model.takeError();

  SmallVector<std::string> shapes;
  if (llvm::Error error = readShapes(*model, options.shapes).moveInto(shapes))
    return error;
  if (*kind != Kind::Ptx)
    return writeLibrary(*model, {name, *targets, options.architecture, shapes},
                        *kind, header, options);
  const Target &gpu = *targets->front();
  Expected<ProgramImage> image =
      compileModel(*model, {.target = gpu,
                            .machine = gpu,
                            .shapes = shapes,
                            .fixesLengths = !shapes.empty()});
  if (!image)
    return image.takeError();
  return writeAll({{options.output, image->ptx}});
}

int qkit::runCompiler(int argc, char **argv, ModelLoader load) {
  static Options options;
  return runCommand({"qkit-compile", "Compiles a qkit model ahead of time\n",
                     options.category},
                    argc, argv, [&] { return compile(options, load); });
}
