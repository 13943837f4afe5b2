//===- Control.h - What tests can ask of the emulator -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// libqkit-emulated-cuda.so stands in for libcuda.so.1: it implements a part of
// the CUDA driver API and runs PTX on the CPU. It follows NVIDIA's manuals and
// shares no code with qkit.
//
// It is stricter than a device, so that a latent mistake fails every time:
//
//  - Work waits in its stream until a synchronization needs it, so pinned
//    memory is read and written as late as the API allows. Pageable memory is
//    copied during the call, as the driver does.
//  - Freeing memory or unloading a module that queued work uses is an error
//    (CUDA_ERROR_ILLEGAL_STATE), and leaves the resource alive.
//  - While a stream captures, a call that waits or allocates ruins the capture,
//    unless its thread is in the relaxed mode.
//  - Blocks run in a scrambled order, and graph nodes in the latest order that
//    their dependencies allow.
//  - Fresh memory holds garbage, and the host cannot read device addresses.
//  - Until a wait covers it, a bulk copy owns its destination, and a wgmma its
//    accumulators and operands. A wait that can never end is a fault.
//  - After a programmatic edge, a warp that has not passed griddepcontrol.wait
//    may write no global memory, and read none that the graph has written.
//  - There are two multiprocessors, which hold one block each, so that small
//    problems make a persistent kernel loop.
//  - A bad address or a race in shared memory is a fault. Every later call that
//    needs the context returns it, until the context's last release. Calls
//    that free a resource return it too, but do free the resource.
//
// The functions below are thread safe and need no cuInit. A string that they
// return lasts until the same thread calls the same function again.
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_CONTROL_H
#define QKIT_TEST_EMULATOR_CONTROL_H

#include <cstdint>

#pragma GCC visibility push(default)
extern "C" {

/// Returns to the state before cuInit. Every handle and allocation dies.
void emulatorReset();

/// Restores the default settings, and forgets the log, the planned failure, the
/// diagnostic and any fault. Handles and allocations stay alive.
void emulatorRestoreDefaults();

/// Returns the driver calls so far, one a line, failed ones included:
///
///     cuMemAlloc bytes=64
///     cuMemcpyHtoDAsync bytes=64 stream=2
///
/// Names lack the `_v2`. A stream is its handle in decimal: 0 is the null
/// stream, 1 the legacy one and 2 the per-thread one. cuGetErrorName and
/// cuGetErrorString are not logged, and cannot be made to fail. Only the first
/// million calls after a clearing are kept.
const char *emulatorGetCalls();
void emulatorClearCalls();

/// Counts the live resources of a kind, or returns -1 if there is no such kind:
///
///     context          retains of primary contexts
///     current_context  the depth of the calling thread's context stack
///     device_memory, device_bytes, host_memory
///     module, graph, graph_exec, stream, event
///     queued_work      copies, launches and event records that have not run
///
/// The last release of a context destroys what was made in it, but those still
/// count, so that a leak cannot hide.
int64_t emulatorCountLive(const char *kind);

/// Makes one call return the CUresult `code` and do nothing: the one after
/// `skip` more calls to `name`, or to any function if `name` is null or empty.
/// Replaces an earlier plan; a `code` of 0 just cancels it.
void emulatorFailCall(const char *name, int skip, int code);

/// Returns 1 if the planned failure is yet to happen.
int emulatorIsFailurePending();

/// The default is 1. With none, cuInit returns CUDA_ERROR_NO_DEVICE.
void emulatorSetDeviceCount(int count);

/// The default is 9.0. A module for a later target does not load, and one for
/// sm_90a loads only on 9.0.
void emulatorSetComputeCapability(int major, int minor);

/// The default is 12090. A module in a later PTX version does not load.
void emulatorSetDriverVersion(int version);

/// The default is 16 GiB for each device.
void emulatorSetMemorySize(uint64_t bytes);

/// Gives the device so many multiprocessors, each of which holds the blocks
/// that a kernel's `.minnctapersm` asks for.
void emulatorSetMultiprocessors(int count);

/// Counts the work of each kernel that runs from now on.
void emulatorStartCounting();

/// Stops that, and returns a line for each kernel: its name, the fields that
/// Counters.h describes, and then its instructions by mnemonic.
///
///     copy_0 launches=1 blocks=2 ... ld.global.b32=8 ret=8
const char *emulatorStopCounting();

/// Returns the PTX of the module that was loaded last.
const char *emulatorGetLastModule();

/// Returns one line on the last fault, refused module or misuse, or "". It is
/// also printed on stderr.
const char *emulatorGetDiagnostic();
}
#pragma GCC visibility pop

#endif // QKIT_TEST_EMULATOR_CONTROL_H
