//===- CApi.h - The C API of a compiled model -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_CAPI_H
#define QKIT_RUNTIME_CAPI_H

#include "qkit/Runtime/CTypes.h"

// `qkit-compile` copies what is between the two markers into a model's header,
// with the model's name for `qkit_model`.
// NOLINTBEGIN
#ifdef __cplusplus
extern "C" {
#endif

/// Holds the threads. Any number of callers may run it at once.
typedef struct qkit_model_session qkit_model_session;

const qkit_signature *qkit_model_signature(void);

/// Picks the best target for this CPU. `threads` is from 1 to 1024, counting
/// the caller's, or 0 for one on each core that the caller may run on.
qkit_status qkit_model_create(int threads, qkit_model_session **session);

/// No run may be under way. Null is ignored.
void qkit_model_destroy(qkit_model_session *session);

/// Returns the name of the target that was picked.
const char *qkit_model_target(const qkit_model_session *session);

/// Returns the bytes of workspace that one run needs, for a batch of any size.
/// If that depends on the inputs' shapes, it returns 0: see `measure`.
size_t qkit_model_workspace_size(const qkit_model_session *session);

/// Takes one buffer for each port, in order. No input may have more than one
/// free size, which follows from its bytes. Each output must be just large
/// enough.
///
/// `workspace` needs no alignment and no contents, and serves one run at a
/// time. If it is null, the session allocates one and keeps it for the next
/// run.
qkit_status qkit_model_run(qkit_model_session *session,
                           const qkit_input *inputs, const qkit_output *outputs,
                           void *workspace, size_t workspace_size);

/// Takes the shape of each input, as `rank` sizes, and writes the shape of each
/// output and the bytes of workspace that such a run needs. `output_shapes` and
/// `workspace_size` may be null.
qkit_status qkit_model_measure(const qkit_model_session *session,
                               const int64_t *const *input_shapes,
                               int64_t *const *output_shapes,
                               size_t *workspace_size);

/// Like `run`, for inputs of those shapes.
qkit_status qkit_model_run_shapes(qkit_model_session *session,
                                  const int64_t *const *input_shapes,
                                  const qkit_input *inputs,
                                  const qkit_output *outputs, void *workspace,
                                  size_t workspace_size);

/// The values of the tied inputs, for one stream of calls. It belongs to no
/// session, and serves one run at a time.
typedef struct qkit_model_state qkit_model_state;

/// Makes the state in which the model starts. `batch` must be 1 unless the
/// state has a free one.
qkit_status qkit_model_state_create(int64_t batch, qkit_model_state **state);

qkit_status qkit_model_state_copy(const qkit_model_state *state,
                                  qkit_model_state **copy);

/// Takes it back to its start. Null is ignored.
void qkit_model_state_reset(qkit_model_state *state);

/// Null is ignored.
void qkit_model_state_destroy(qkit_model_state *state);

/// Returns the present shape of the input with that number, for `measure`. It
/// is null if the input is not tied.
const int64_t *qkit_model_state_shape(const qkit_model_state *state,
                                      size_t input);

/// Like `run_shapes`, but each list leaves out the tied ports. With null
/// `input_shapes`, it is like `run`. If it fails, the state stays as it was.
qkit_status qkit_model_run_state(qkit_model_session *session,
                                 qkit_model_state *state,
                                 const int64_t *const *input_shapes,
                                 const qkit_input *inputs,
                                 const qkit_output *outputs, void *workspace,
                                 size_t workspace_size);

/// Returns a status in English.
const char *qkit_model_describe(qkit_status status);

#ifdef __cplusplus
}
#endif
// NOLINTEND

#endif // QKIT_RUNTIME_CAPI_H
