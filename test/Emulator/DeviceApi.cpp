//===- DeviceApi.cpp - Initialization, devices and contexts ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Driver.h"

#include <cstdio>

using namespace emulator;

CUresult cuInit(unsigned flags) {
  return serve({.name = "cuInit", .needsInit = false}, [&](Driver &driver) {
    checkArgument(flags == 0, "the flags must be 0");
    if (driver.controls.deviceCount == 0)
      fail(CUDA_ERROR_NO_DEVICE, "there is no device");
    driver.isInitialized = true;
  });
}

CUresult cuDriverGetVersion(int *version) {
  return serve({.name = "cuDriverGetVersion", .needsInit = false},
               [&](Driver &driver) {
                 getOutput(version) = driver.controls.driverVersion;
               });
}

CUresult cuDeviceGetCount(int *count) {
  return serve({"cuDeviceGetCount"}, [&](Driver &driver) {
    getOutput(count) = driver.controls.deviceCount;
  });
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  return serve({"cuDeviceGet"}, [&](Driver &driver) {
    driver.checkDevice(ordinal);
    getOutput(device) = ordinal;
  });
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
  return serve({"cuDeviceGetName"}, [&](Driver &driver) {
    driver.checkDevice(device);
    checkArgument(name && length > 0, "there is no room for the name");
    std::snprintf(name, length, "Emulated GPU");
  });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice device) {
  return serve({"cuDeviceGetAttribute"}, [&](Driver &driver) {
    driver.checkDevice(device);
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
      getOutput(value) = driver.controls.majorCapability;
    else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
      getOutput(value) = driver.controls.minorCapability;
    else if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
      getOutput(value) = driver.controls.multiprocessors.value_or(2);
    else if (attribute == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
      getOutput(value) = driver.controls.getSharedLimit();
    else
      fail(CUDA_ERROR_INVALID_VALUE, "attribute ", attribute,
           " is not emulated");
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *result, CUdevice device) {
  return serve({"cuDevicePrimaryCtxRetain"}, [&](Driver &driver) {
    driver.checkDevice(device);
    CUcontext &handle = driver.primaryHandles[device];
    if (!handle)
      handle = std::bit_cast<CUcontext>(makeHandleValue());
    getOutput(result) = handle;
    ContextRef &context = driver.contexts[handle];
    if (!context)
      context = std::make_shared<Context>();
    ++context->retainCount;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return serve({"cuDevicePrimaryCtxRelease"}, [&](Driver &driver) {
    auto found = driver.contexts.find(driver.primaryHandles[device]);
    if (found == driver.contexts.end()) {
      driver.checkDevice(device);
      fail(CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    }
    ContextRef context = found->second;
    if (--context->retainCount > 0)
      return;
    context->abandonWork();
    driver.contexts.erase(found);
    if (!context->memory.isEmpty())
      driver.leakyContexts.push_back(context);
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return serve({"cuCtxPushCurrent"}, [&](Driver &driver) {
    if (!driver.contexts.contains(context))
      fail(CUDA_ERROR_INVALID_CONTEXT, "the context is not alive");
    driver.getContextStack().push_back(context);
  });
}

CUresult cuCtxPopCurrent(CUcontext *popped) {
  return serve({"cuCtxPopCurrent"}, [&](Driver &driver) {
    std::vector<CUcontext> &stack = driver.getContextStack();
    if (stack.empty())
      fail(CUDA_ERROR_INVALID_CONTEXT, "no context is current");
    if (popped)
      *popped = stack.back();
    stack.pop_back();
  });
}

CUresult cuCtxSynchronize() {
  return serve({"cuCtxSynchronize"}, [](Driver &driver) {
    driver.refuseDuringCapture(/*potentially=*/false);
    driver.getContext()->finishAll();
    driver.checkForFault();
  });
}
