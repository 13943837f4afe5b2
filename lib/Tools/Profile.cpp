//===- Profile.cpp - The time of each kernel ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Timing.h"

#include "qkit/Support/Text.h"

#include "llvm/Support/raw_ostream.h"

#include <map>

using namespace qkit;

/// A matmul that stays in the cache, and whose weights allow no short cut.
static constexpr const char *kPlainLayer = R"(
func.func @plain(%x: tensor<{0}x512x{1}>) -> tensor<{0}x64x{1}> {{
  %w = qkit.constant dense<{2}> : tensor<512x64x{3}>{4}
  %b = qkit.constant dense<{5}> : tensor<64x{6}>
  %y = qkit.matmul %x, %w, %b
      : (tensor<{0}x512x{1}>, tensor<512x64x{7}>, tensor<64x{6}>) -> tensor<{0}x64x{1}>
  return %y : tensor<{0}x64x{1}>
})";

/// Returns the multiplies in a second of the target's plain loop, for inputs of
/// that many bits, or 0 if there is no such loop.
static Expected<double> measureCeiling(Session &session, int bits) {
  if (session.isOnGpu() || (bits != 8 && bits != 32))
    return 0;
  auto rows = static_cast<int64_t>(240 * session.getPool().countThreads());
  std::string weights = "!quant.uniform<i8:f32, 0.5>";
  std::string text =
      bits == 8
          ? llvm::formatv(kPlainLayer, rows, "!quant.uniform<u8:f32, 1.0>",
                          "64", "i8", " as tensor<512x64x" + weights + ">", "0",
                          "i32", weights)
                .str()
          : llvm::formatv(kPlainLayer, rows, "f32", "1.0", "f32", "", "0.0",
                          "f32", "f32")
                .str();
  Expected<Model> model = Model::fromText(text, "the plain layer");
  if (!model)
    return model.takeError();
  Tensor input(model->getInputs().front().kind, {rows, 512});
  std::fill_n(input.data(), input.getBytes().size(), std::byte{0});
  auto times = session.withModel(*model)->profile(input, /*seconds=*/0.2);
  if (!times)
    return times.takeError();
  return static_cast<double>(input.size() * 64) / times->back();
}

namespace {
/// A kernel, or several that run as one.
struct Row {
  Step step;
  double seconds;
  int64_t multiplies;
};
} // namespace

static SmallVector<Row, 0> joinChains(ArrayRef<Step> steps,
                                      ArrayRef<double> times,
                                      ArrayRef<int64_t> counts) {
  SmallVector<Row, 0> rows;
  for (auto [step, seconds, multiplies] :
       llvm::zip_equal(steps, times, counts)) {
    if (rows.empty() || !rows.back().step.isStreamed) {
      rows.push_back({step, seconds, multiplies});
      continue;
    }
    Step before =
        std::exchange(rows.back(),
                      {step, seconds, rows.back().multiplies + multiplies})
            .step;
    Step &joined = rows.back().step;
    joined.ops = before.ops + ">" + joined.ops;
    if (!before.schedule.empty())
      joined.schedule =
          before.schedule + (step.schedule.empty() ? "" : ">") + step.schedule;
    joined.inputBits = std::max(joined.inputBits, before.inputBits);
  }
  return rows;
}

llvm::Error qkit::printProfile(Session &session, ArrayRef<Tensor> inputs) {
  auto program = session.getProgram(inputs);
  if (!program)
    return program.takeError();
  std::vector<double> best;
  if (llvm::Error error = session.profile(inputs, /*seconds=*/1).moveInto(best))
    return error;
  const ProgramInfo &info = (*program)->getInfo();
  std::map<int, double> ceilings;
  for (const Step &step : info.steps)
    if (!ceilings.contains(step.inputBits))
      if (llvm::Error error = measureCeiling(session, step.inputBits)
                                  .moveInto(ceilings[step.inputBits]))
        return error;

  constexpr const char *kRow =
      "{0,8} {1,6} {2,7} {3,7}  {4,-22} {5,-16} {6,-20} {7}\n";
  llvm::outs() << llvm::formatv(kRow, "ms", "share", "GMAC/s", "ceiling",
                                "kernel", "schedule", "result", "node");
  double total = llvm::sum_of(best, 0.0);
  for (const auto &[step, seconds, multiplies] : joinChains(
           info.steps, best,
           info.signature.countMultiplies((*program)->measure(inputs)))) {
    double rate = static_cast<double>(multiplies) / seconds;
    double ceiling = ceilings[step.inputBits];
    llvm::outs() << llvm::formatv(
        kRow, llvm::formatv("{0:f3}", seconds * 1e3),
        llvm::formatv("{0:P1}", seconds / total),
        multiplies ? llvm::formatv("{0:f1}", rate / 1e9).str() : "",
        ceiling > 0 ? llvm::formatv("{0:P0}", rate / ceiling).str() : "",
        step.ops, step.schedule, formatShape(step.shape),
        makePrintable(step.node));
  }
  llvm::outs() << llvm::formatv("{0,8:f3} in all\n", total * 1e3);
  for (auto [bits, ceiling] : ceilings)
    if (ceiling > 0)
      llvm::outs() << llvm::formatv(
          "ceiling of the plain {0} loop, measured here: {1:f1} GMAC/s\n",
          bits == 8 ? "int8" : "float", ceiling / 1e9);
  return llvm::Error::success();
}
