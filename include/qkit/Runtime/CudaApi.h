//===- CudaApi.h - The C API of a model for a GPU -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_CUDAAPI_H
#define QKIT_RUNTIME_CUDAAPI_H

#include "qkit/Runtime/CTypes.h"

// `qkit-compile` copies what is between the two markers into a model's header,
// with the model's name for `qkit_model`.
// NOLINTBEGIN
#ifdef __cplusplus
extern "C" {
#endif

/// Holds the kernels and the weights on one GPU, in its primary context. Any
/// number of callers may run it at once.
typedef struct qkit_model_session qkit_model_session;

const qkit_signature *qkit_model_signature(void);

/// Loads the driver, picks the best target for the GPU with that number, and
/// uploads the weights.
qkit_status qkit_model_create(int device, qkit_model_session **session);

/// All its runs must have ended on the GPU, and no graph that has captured one
/// may be launched again. Null is ignored.
void qkit_model_destroy(qkit_model_session *session);

/// Returns the name of the target that was picked.
const char *qkit_model_target(const qkit_model_session *session);

/// Takes the shape of each input, as `rank` sizes, and writes the shape of each
/// output and the bytes of workspace that such a run needs. `output_shapes` and
/// `workspace_size` may be null.
qkit_status qkit_model_measure(const qkit_model_session *session,
                               const int64_t *const *input_shapes,
                               int64_t *const *output_shapes,
                               size_t *workspace_size);

/// Queues a run on `stream`, which is a `cudaStream_t` or a `CUstream`. Each
/// buffer is on the GPU, and aligned to 16 bytes. With null `input_shapes`, the
/// bytes of each input give its one free size.
///
/// `workspace` is such a buffer too, and serves one run at a time. If it is
/// null, the run allocates one in the stream's order.
///
/// If the model checks indices or rows, this waits for the run, to report them.
/// Otherwise it returns at once, and with a workspace the stream may capture
/// it.
qkit_status qkit_model_run(qkit_model_session *session,
                           const int64_t *const *input_shapes,
                           const qkit_input *inputs, const qkit_output *outputs,
                           void *workspace, size_t workspace_size,
                           void *stream);

/// Like `run`, but never waits. After a bad index or row the outputs hold
/// anything, and no other memory is touched.
qkit_status qkit_model_run_unchecked(qkit_model_session *session,
                                     const int64_t *const *input_shapes,
                                     const qkit_input *inputs,
                                     const qkit_output *outputs,
                                     void *workspace, size_t workspace_size,
                                     void *stream);

/// Returns a status in English.
const char *qkit_model_describe(qkit_status status);

/// Returns the driver's name for the cause of the last `QKIT_GPU_FAILURE`.
const char *qkit_model_driver_error(void);

#ifdef __cplusplus
}
#endif
// NOLINTEND

#endif // QKIT_RUNTIME_CUDAAPI_H
