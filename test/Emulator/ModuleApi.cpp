//===- ModuleApi.cpp - Modules, and launches of their kernels -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Driver.h"
#include "Parser.h"

using namespace emulator;

/// PTX 7.n came with CUDA 11.n, and 8.n with 12.n, give or take a release.
static unsigned getLatestPtxVersion(int driverVersion) {
  return std::max(10 * (driverVersion / 1000 - 4) + driverVersion % 1000 / 10,
                  0);
}

static void checkCompatibility(const Module &module, const Controls &controls) {
  const Target &target = module.target;
  if (target.version > getLatestPtxVersion(controls.driverVersion))
    fail(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "driver ", controls.driverVersion,
         " is too old for this PTX");
  if (int(target.capability) > controls.getCapability())
    fail(CUDA_ERROR_INVALID_PTX, "the device is older than sm_",
         target.capability);
  if (target.isSpecific && int(target.capability) != controls.getCapability())
    fail(CUDA_ERROR_INVALID_PTX, "the device is newer than sm_",
         target.capability, "a");
}

static void releaseVariables(const Module &module, DeviceMemory &memory) {
  for (Word address : module.variables)
    memory.release(address);
}

static CUresult loadModule(const char *name, CUmodule *result,
                           const void *image) {
  return serve({name}, [&](Driver &driver) {
    const ContextRef &context = driver.getContext();
    checkArgument(result && image, "a pointer is null");
    auto module = std::make_shared<Module>(
        parseModule(static_cast<const char *>(image), context->memory));
    try {
      checkCompatibility(*module, driver.controls);
    } catch (const Error &) {
      releaseVariables(*module, context->memory);
      throw;
    }
    driver.controls.lastModule = static_cast<const char *>(image);
    *result = driver.modules.add({module}, context);
  });
}

CUresult cuModuleLoadData(CUmodule *result, const void *image) {
  return loadModule("cuModuleLoadData", result, image);
}

/// Of the options, only the error log has an effect.
CUresult cuModuleLoadDataEx(CUmodule *result, const void *image, unsigned count,
                            CUjit_option *options, void **values) {
  CUresult status = loadModule("cuModuleLoadDataEx", result, image);
  char *log = nullptr;
  size_t size = 0;
  for (unsigned i = 0; i < count; ++i) {
    if (options[i] == CU_JIT_ERROR_LOG_BUFFER)
      log = static_cast<char *>(values[i]);
    else if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
      size = reinterpret_cast<size_t>(values[i]);
  }
  if (status == CUDA_ERROR_INVALID_PTX && log)
    std::snprintf(log, size, "the emulator refuses this PTX");
  return status;
}

CUresult cuModuleUnload(CUmodule handle) {
  return serve({"cuModuleUnload"}, [&](Driver &driver) {
    Context &context = *driver.getContextForCleanup();
    LoadedModule &loaded = driver.modules.get(handle, &context);
    if (context.willUse(*loaded.module))
      fail(CUDA_ERROR_ILLEGAL_STATE, "queued work still uses the module");
    for (auto &[name, function] : loaded.functions)
      driver.functions.remove(function);
    releaseVariables(*loaded.module, context.memory);
    driver.modules.remove(handle);
    driver.checkForFault();
  });
}

CUresult cuModuleGetFunction(CUfunction *result, CUmodule handle,
                             const char *name) {
  return serve({"cuModuleGetFunction"}, [&](Driver &driver) {
    const ContextRef &context = driver.getContext();
    checkArgument(result && name, "a pointer is null");
    LoadedModule &loaded = driver.modules.get(handle, context.get());
    auto found = loaded.module->kernels.find(name);
    if (found == loaded.module->kernels.end())
      fail(CUDA_ERROR_NOT_FOUND, "the module has no kernel ", name);
    CUfunction &function = loaded.functions[name];
    if (!function)
      function =
          driver.functions.add({{loaded.module, &found->second}}, context);
    *result = function;
  });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute,
                            int value) {
  return serve({"cuFuncSetAttribute"}, [&](Driver &driver) {
    Function &function =
        driver.functions.get(handle, driver.getContext().get());
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
      checkArgument(value >= 0 && function.kernel->staticSharedBytes + value <=
                                      driver.controls.getSharedLimit(),
                    "the device lacks that much shared memory");
      function.maxDynamicSharedBytes = value;
    } else if (attribute ==
               CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
      checkArgument(value >= CU_SHAREDMEM_CARVEOUT_DEFAULT && value <= 100,
                    "the carveout is not a percentage");
    } else {
      fail(CUDA_ERROR_INVALID_VALUE, "attribute ", attribute,
           " is not emulated");
    }
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks,
                                                     CUfunction handle,
                                                     int threads,
                                                     size_t dynamicBytes) {
  return serve({"cuOccupancyMaxActiveBlocksPerMultiprocessor"},
               [&](Driver &driver) {
                 const Function &function =
                     driver.functions.get(handle, driver.getContext().get());
                 checkArgument(threads > 0, "the block is empty");
                 const Kernel &kernel = *function.kernel;
                 Shape largest = kernel.requiredBlock.value_or(
                     kernel.maxBlock.value_or(Shape{1024}));
                 bool fits = uint64_t(threads) <= largest.count() &&
                             kernel.staticSharedBytes + dynamicBytes <=
                                 function.getSharedLimit();
                 // Only the assembler knows the registers, and it keeps to
                 // this.
                 unsigned most = driver.controls.multiprocessors
                                     ? std::max(kernel.residentBlocks, 1U)
                                     : 1;
                 getOutput(blocks) = fits ? most : 0;
               });
}

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY,
                        unsigned gridZ, unsigned blockX, unsigned blockY,
                        unsigned blockZ, unsigned sharedBytes, CUstream stream,
                        void **arguments, void **extra) {
  return serve(
      {.name = "cuLaunchKernel", .stream = stream}, [&](Driver &driver) {
        Context &context = *driver.getContext();
        checkArgument(!extra, "extra options are not emulated");
        Launch launch(driver.functions.get(function, &context),
                      {gridX, gridY, gridZ}, {blockX, blockY, blockZ},
                      sharedBytes, arguments);
        driver.submitOrCapture(
            stream,
            {[launch, &context] { launch.run(context.memory); },
             launch.getPossibleAddresses(),
             {&launch.getKernel()}},
            {.function = function, .launch = std::make_shared<Launch>(launch)});
      });
}
