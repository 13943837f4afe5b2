//===- RunGuarded.cpp - Compiled code between guard pages -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// No sanitizer sees generated code. So `qkit-run-guarded MODEL TARGETS
// INPUT...` puts each of its buffers right after a page that no one may touch,
// and then right before one. Both times, the results must be the interpreter's.
//
//===----------------------------------------------------------------------===//

#include "Engine/Jit.h"
#include "Tools/Npy.h"

#include "qkit/Engine/Session.h"
#include "qkit/Runtime/FaultText.h"

#include "llvm/ADT/StringExtras.h"

#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

using namespace qkit;

namespace {
enum class Edge { Start, End };

/// Owns buffers that each touch a guard with the same edge.
class GuardedBuffers {
public:
  explicit GuardedBuffers(Edge edge) : edge(edge) {}

  /// Fills it with bytes that are NaNs, and large codes, to any stray read.
  char *allocate(size_t size, size_t alignment) {
    // A guard is wide, since a read that is off by a row skips a page.
    constexpr size_t kGuardBytes = size_t{16} << 20;
    size_t usable = llvm::alignTo(size, getpagesize());
    size_t length = usable + 2 * kGuardBytes;
    void *mapping =
        mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *start = static_cast<char *>(mapping) + kGuardBytes;
    if (mapping == MAP_FAILED ||
        mprotect(start, usable, PROT_READ | PROT_WRITE) != 0)
      llvm::report_fatal_error("cannot map a buffer between guards");
    mappings.emplace_back(mapping, [=](void *self) { munmap(self, length); });
    std::memset(start, 0xFF, usable);
    return edge == Edge::Start
               ? start
               : start + usable - llvm::alignTo(size, alignment);
  }

  char *copy(StringRef bytes, size_t alignment) {
    char *buffer = allocate(bytes.size(), alignment);
    llvm::copy(bytes, buffer);
    return buffer;
  }

private:
  Edge edge;
  std::vector<std::shared_ptr<void>> mappings;
};
} // namespace

static llvm::Error runGuarded(const Model &model, const ProgramImage &image,
                              const LoadedObject &code, ArrayRef<Tensor> inputs,
                              ArrayRef<Tensor> expected, Edge edge) {
  // A caller's arrays are aligned to no more than their elements.
  GuardedBuffers guarded(edge);
  SmallVector<void *> buffers;
  Signature::Registers sizes = *image.info.signature.measure(inputs);
  for (const Tensor &input : inputs)
    buffers.push_back(guarded.copy(input.getBytes(), /*alignment=*/1));
  for (const Tensor &output : expected)
    buffers.push_back(
        guarded.allocate(output.getBytes().size(), /*alignment=*/1));

  SmallVector<const void *> weights;
  for (const Tensor &segment :
       llvm::concat<const Tensor>(image.getShared(model), image.getSegments()))
    weights.push_back(guarded.copy(segment.getBytes(), kBufferAlignment));

  CpuProgram program = {code.entry.toPtr<EntryFunction<RunContext>>(),
                        weights.data(),
                        static_cast<size_t>(image.info.threadBytes),
                        image.info.signature.getProgram()};
  // The memory of a lone thread is the last in the workspace.
  ThreadPool pool(/*threadCount=*/1);
  void *workspace = guarded.allocate(
      program.getWorkspaceSize(pool, sizes.data()), kBufferAlignment);
  auto [fault, step] = program.run(pool, workspace, buffers.data(),
                                   sizes.data(), /*stepSeconds=*/nullptr);
  if (fault.kind != Fault::Kind::None)
    return makeError("step {0}: {1}", step, describeFault(fault));

  for (auto [index, output] : llvm::enumerate(expected)) {
    StringRef bytes = output.getBytes();
    auto *actual = static_cast<char *>(buffers[inputs.size() + index]);
    if (StringRef(actual, bytes.size()) != bytes)
      return makeError("output {0} differs from the interpreter's", index);
  }
  return llvm::Error::success();
}

int main(int argc, char **argv) {
  llvm::ExitOnError orExit("error: ");
  if (argc < 3)
    orExit(makeError("expected a model, targets between commas, and inputs"));
  Model model = orExit(Model::load(argv[1]));
  SmallVector<Tensor> inputs;
  for (const char *path : ArrayRef(argv + 3, argv + argc))
    inputs.push_back(orExit(readNpy(path)));
  SmallVector<Tensor> expected = orExit(
      orExit(Session::create(model, {Session::kReferenceTarget}))->run(inputs));

  for (StringRef name : llvm::split(argv[2], ',')) {
    const Target &target = orExit(lookUpTarget(name));
    if (!hostSupports(target.instructions))
      continue;
    // A stray access ends the process, and this is then its last line.
    llvm::errs() << name << '\n';
    ProgramImage image =
        orExit(compileModel(model, {target, target, spellShapes(inputs)}));
    LoadedObject code =
        orExit(loadObject(llvm::MemoryBuffer::getMemBufferCopy(image.object)));
    for (Edge edge : {Edge::Start, Edge::End})
      orExit(runGuarded(model, image, code, inputs, expected, edge));
  }
}
