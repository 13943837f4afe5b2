//===- Library.cpp - A model, compiled ahead of time ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Engine/Library.h"

#include "CHeader.h"
#include "LibraryModel.h"
#include "Lowering.h"
#include "MachineCode.h"

#include "qkit/Engine/State.h"
#include "qkit/Runtime/Abi.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/TargetParser/Host.h"

using namespace qkit;
using llvm::Triple;

alignas(uint32_t) static constexpr unsigned char kCoreX86[] = {
#include "CoreX86.inc"
};
alignas(uint32_t) static constexpr unsigned char kCoreArm[] = {
#include "CoreArm.inc"
};
alignas(uint32_t) static constexpr unsigned char kCudaX86[] = {
#include "CudaX86.inc"
};
alignas(uint32_t) static constexpr unsigned char kCudaArm[] = {
#include "CudaArm.inc"
};

static ArrayRef<unsigned char> getCore(StringRef architecture, bool isForGpu) {
  if (architecture == "aarch64")
    return isForGpu ? ArrayRef(kCudaArm) : ArrayRef(kCoreArm);
  return isForGpu ? ArrayRef(kCudaX86) : ArrayRef(kCoreX86);
}

static llvm::Error checkName(StringRef name) {
  if (name.empty() || !llvm::isAlpha(name.front()) ||
      !llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; }))
    return makeError("the name of a library must be a letter and then letters, "
                     "digits or '_', but is '{0}'",
                     name);
  if (name == "qkit")
    return makeError("the name 'qkit' is taken by the types of the C API");
  return llvm::Error::success();
}

/// Returns nothing for `generic`, and for a GPU.
static StringRef getArchitecture(const Target &target) {
  if (target.instructions == InstructionSet::Baseline || target.isGpu())
    return "";
  return target.features.contains("+neon") ? "aarch64" : "x86_64";
}

static std::string getHostArchitecture() {
  return Triple(llvm::sys::getProcessTriple()).getArchName().str();
}

SmallVector<StringRef> qkit::getDefaultTargets(StringRef architecture) {
  std::string host = getHostArchitecture();
  if (architecture.empty())
    architecture = host;
  // A target that packs weights its own way adds a copy of them, so the rarer
  // of those are left to a host that has them.
  SmallVector<StringRef> names = {"avx512-vnni", "cascadelake", "avx2",
                                  "generic"};
  if (architecture == "aarch64")
    names = {"neon-i8mm", "neon-dot", "generic"};
  if (architecture == host)
    names.push_back("cpu");
  return names;
}

static Expected<std::string> chooseArchitecture(const LibraryRequest &request) {
  std::string chosen = request.architecture;
  if (!chosen.empty() && chosen != "x86_64" && chosen != "aarch64")
    return makeError("the architecture must be x86_64 or aarch64, but is '{0}'",
                     chosen);
  for (const Target *target : request.targets) {
    if (target->isGpu() != request.targets.front()->isGpu())
      return makeError("a library is for CPUs or for GPUs, but got both '{0}' "
                       "and '{1}'",
                       request.targets.front()->name, target->name);
    StringRef own = getArchitecture(*target);
    if (chosen.empty())
      chosen = own;
    if (!own.empty() && own != chosen)
      return makeError("target '{0}' is for {1}, but the library is for {2}",
                       target->name, own, chosen);
  }
  if (chosen.empty())
    chosen = getHostArchitecture();
  return chosen;
}

/// Compiles the model for each target, the best first, and links it into
/// `code`.
static Expected<std::vector<LibraryVariant>>
addVariants(llvm::Module &code, const Model &model,
            const LibraryRequest &request) {
  SmallVector<const Target *> targets = request.targets;
  llvm::sort(targets, [](const Target *a, const Target *b) {
    return std::tie(a->instructions, a->isHopper, a->name) >
           std::tie(b->instructions, b->isHopper, b->name);
  });
  targets.erase(llvm::unique(targets), targets.end());
  for (auto [first, second] : llvm::zip(targets, llvm::drop_begin(targets)))
    if (first->getFamily() == second->getFamily())
      return makeError(
          "a library has one program for '{0}', but got both '{1}' "
          "and '{2}'",
          first->getFamily(), first->name, second->name);

  // On Arm, code reaches its data by 32-bit offsets, and a linker puts the
  // weights between them.
  constexpr int64_t kMostArmBytes = 2'000'000'000;
  int64_t weightBytes = 0;
  std::vector<LibraryVariant> variants;
  for (const Target *target : targets) {
    Expected<LoweredModel> lowered =
        lowerModel(model,
                   {.target = *target,
                    .machine = *target,
                    .shapes = request.shapes,
                    .fixesLengths = !request.shapes.empty()},
                   code.getContext());
    if (!lowered)
      return lowered.takeError();
    weightBytes += lowered->image.weights.size();
    SmallVector<Tensor, 0> segments = lowered->image.getShared(model);
    for (const Tensor &segment : segments)
      weightBytes += variants.empty() ? segment.size() : 0;
    segments.append(lowered->image.getSegments());
    if (code.getTargetTriple().isAArch64() && weightBytes > kMostArmBytes)
      return makeError("a library for aarch64 holds at most {0} bytes of "
                       "weights, but this one needs {1}",
                       kMostArmBytes, weightBytes);

    std::string entry = llvm::formatv("{0}_{1}", kEntrySymbol, variants.size());
    lowered->code->getFunction(kEntrySymbol)->setName(entry);
    lowered->code->setTargetTriple(code.getTargetTriple());
    lowered->code->setDataLayout(code.getDataLayout());
    if (llvm::Linker::linkModules(code, std::move(lowered->code)))
      return makeError("cannot link target '{0}' with the runtime",
                       target->name);
    variants.push_back({target, std::move(lowered->image.info), entry, segments,
                        std::move(lowered->image.ptx)});
  }
  return variants;
}

/// Gives the C API the library's name, and hides all else.
static llvm::Error exportApi(llvm::Module &code, StringRef name) {
  for (llvm::GlobalObject &object : code.global_objects())
    object.setComdat(nullptr);
  code.getComdatSymbolTable().clear();
  for (llvm::GlobalValue &value : code.global_values()) {
    StringRef rest = value.getName();
    if (!rest.consume_front(kPlaceholderPrefix)) {
      if (!value.isDeclaration())
        value.setLinkage(llvm::GlobalValue::InternalLinkage);
      continue;
    }
    std::string symbol = (name + "_" + rest).str();
    value.setName(symbol);
    if (value.getName() != symbol)
      return makeError(
          "the name '{0}' is taken: the library itself calls '{1}'", name,
          symbol);
  }
  code.setSourceFileName(name);
  code.setModuleIdentifier(name);
  return llvm::Error::success();
}

Expected<Library> qkit::compileLibrary(const Model &source,
                                       const LibraryRequest &request) {
  if (llvm::Error error = checkName(request.name))
    return error;
  Expected<std::string> architecture = chooseArchitecture(request);
  if (!architecture)
    return architecture.takeError();

  // Given shapes are those of the source's inputs, and a GPU has no state.
  bool isForGpu = request.targets.front()->isGpu();
  Expected<std::optional<Model>> rounded =
      request.shapes.empty() && !isForGpu ? roundCaches(source) : std::nullopt;
  if (!rounded)
    return rounded.takeError();
  Model model = rounded->value_or(source);

  llvm::LLVMContext context;
  StringRef core = llvm::toStringRef(getCore(*architecture, isForGpu));
  std::unique_ptr<llvm::Module> code =
      llvm::cantFail(llvm::parseBitcodeFile({core, "core"}, context));
  auto variants = addVariants(*code, model, request);
  if (!variants)
    return variants.takeError();

  const ProgramInfo &info = variants->front().info;
  std::vector<Port> inputs = model.getInputs(), outputs = model.getOutputs();
  for (auto [port, shape] : llvm::zip_equal(inputs, info.signature.getInputs()))
    port.shape = shape;
  for (auto [port, shape] :
       llvm::zip_equal(outputs, info.signature.getResults()))
    port.shape = shape;
  defineLibraryModel(*code, inputs, outputs, *variants);
  if (llvm::Error error = exportApi(*code, request.name))
    return error;

  Library library = {.header =
                         writeCHeader(request.name, inputs, outputs, isForGpu)};
  if (request.format == LibraryRequest::Format::LlvmIr) {
    llvm::raw_string_ostream(library.code) << *code;
    return library;
  }
  auto type = request.format == LibraryRequest::Format::Object
                  ? llvm::CodeGenFileType::ObjectFile
                  : llvm::CodeGenFileType::AssemblyFile;
  if (llvm::Error error = generateCode(*code, type).moveInto(library.code))
    return error;
  return library;
}
