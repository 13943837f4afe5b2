//===- Passes.td - Passes that leave the graph ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_PASSES_TD
#define QKIT_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertQkitToCPUPass : Pass<"convert-qkit-to-cpu", "::mlir::ModuleOp"> {
  let summary = "Emit loop nests from schedules, and pack the weights";
  let description = [{
    Replaces the module's one model, scheduled and planned, by a function for
    each kernel and by the entry `qkit_main`, which launches them for one chunk
    of samples after another. `Runtime/Abi.h` defines both kinds of function.

    Packed weights, scales and zero points go into one blob, the module's
    `qkit.weights`. None of them enters the code, so layers of the same shape
    share a function. `qkit.segments` has the sizes of the blob's parts, each of
    which the entry finds through a table of addresses. That table starts with
    the resources that the module lists in `qkit.shared`, which are not copied.
    `qkit.thread_memory` is the bytes that each thread needs.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"
  ];
}

def ConvertQkitToGPUPass : Pass<"convert-qkit-to-gpu", "::mlir::ModuleOp"> {
  let summary = "Emit GPU kernels from schedules, and pack the weights";
  let description = [{
    Like `convert-qkit-to-cpu`, for a model that is scheduled for `cuda`. The
    kernels go into a `gpu.module`, and use `nvvm` ops for tensor cores and
    asynchronous copies. `qkit_main` stays on the host and launches them, as
    `Runtime/Cuda/Abi.h` describes.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
    "::mlir::gpu::GPUDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::math::MathDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"
  ];
}

def ConvertTosaToQkitPass : Pass<"convert-tosa-to-qkit", "::mlir::ModuleOp"> {
  let summary = "Rewrite TOSA, and the casts of the quant dialect, as a model";
  let description = [{
    Takes TOSA in `f32` or in int8, and `quant.qcast`, `quant.dcast` and
    `quant.scast`. A tensor of 8 bits becomes codes of scale 1, also among the
    function's inputs and results, and one of `i1` becomes booleans.

    A `tosa.rescale` to signed 8 bits becomes the one rounding of a layer, of an
    addition of two rescaled tensors, or of a `qkit.requantize`. Those and an
    average give a code within 1 of TOSA's, since qkit multiplies in `f32` and rounds ties
    to even. All other integer arithmetic gives TOSA's very integers.

    An op that cannot convert gets an error.
  }];
  let dependentDialects = ["::qkit::QkitDialect"];
}

def ConvertQkitToLinalgPass : Pass<"convert-qkit-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Rewrite a model in upstream dialects, with the same bits";
  let description = [{
    Replaces each model by a function of `linalg`, `tensor`, `scf`, `arith` and
    `math` on tensors, for any other back end. That gives the model's bits if it
    neither reassociates floats nor fuses their multiplies and adds.

    - Codes, booleans, and floats other than `f16`, `f32` and `f64` become the signless
      integers that store them. Names, scales and ties leave the signature.
    - A sum of integers is a reduction of `linalg`. A sum of floats is an `scf.for`,
      since its order is part of its value.
    - What makes a run fail, such as an index out of range, becomes a `cf.assert`.
    - Two free sizes that meet must be equal. To let one of them be 1, or to resize
      a free axis, run `qkit-specialize-shapes` first.
    - A model with branches or loops is refused.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"
  ];
}

def FoldAddressesPass : Pass<"qkit-fold-addresses", "::mlir::ModuleOp"> {
  let summary = "Compute each address of a GPU kernel in the fewest terms";
  let description = [{
    Writes an address as a pointer, plus indices times strides, plus a constant.
    Neighbouring accesses then share all but the constant, which costs nothing.

    A remainder joins its quotient, so an index that was taken apart into
    coordinates needs a division only where the strides leave a gap:
    `i / 7 * 112 + i % 7 * 16` becomes `i * 16`.

    It relies on what emitters promise: no sum of 32-bit indices wraps.
  }];
}

def InferAlignmentPass : Pass<"qkit-infer-alignment", "::mlir::ModuleOp"> {
  let summary = "Give each load and store of a GPU kernel its proved alignment";
  let description = [{
    Emitters seldom promise an alignment, but a GPU takes an unaligned vector one byte
    at a time. This follows each address back through its arithmetic and through
    all launches of its kernel, to memory that the runtime aligns to 16 bytes.
  }];
}

def LowerLaunchesPass : Pass<"qkit-lower-launches", "::mlir::ModuleOp"> {
  let summary = "Turn each gpu.launch_func into a call of the runtime";
  let description = [{
    The runtime does not launch at once, but collects the calls into a CUDA
    graph.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
    "::mlir::LLVM::LLVMDialect"
  ];
}

def LowerGpuOpsPass : Pass<"qkit-lower-gpu-ops", "::mlir::ModuleOp"> {
  let summary = "Turn the gpu dialect's ops in kernels into NVVM's";
  let description = [{
    These are upstream's patterns. Its `convert-gpu-to-nvvm` would also want a
    library call in the place of each float intrinsic, even of `fabs`.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect"];
}

def EmitPtxPass : Pass<"qkit-emit-ptx", "::mlir::ModuleOp"> {
  let summary = "Replace each gpu.module by a gpu.binary with its PTX";
  let description = [{
    Unlike upstream's `gpu-module-to-binary`, this neither looks for a CUDA
    toolkit nor links its math library, and it runs no optimizer. No float
    operation is contracted, approximated or flushed to zero.
  }];
}

def LowerDotPass : Pass<"qkit-lower-dot"> {
  let summary = "Turn the innermost ops of kernels into a target's instructions";
  let description = [{
    These are `qkit.dot`, `qkit.lookup` and the ops on matrix registers. Where the target has
    no instruction for one of them, it becomes plain vector arithmetic. So any schedule runs on any host.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"cpu\"", "The target's name">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"
  ];
}

#endif // QKIT_CONVERSION_PASSES_TD
