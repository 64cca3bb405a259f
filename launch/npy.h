/* NumPy's .npy files. */
#ifndef PLAIT_LAUNCH_NPY_H
#define PLAIT_LAUNCH_NPY_H

#include "graph/base/file.h"

/* Reads a file of any version, order and byte order into a row-major tensor. The caller frees
 * `tensor->data` with free(). */
PLAIT_MUST_CHECK plait_status plait_npy_read(const char *path, plait_tensor *tensor,
                                             plait_error *error);
/* The same for the contents of a file. */
PLAIT_MUST_CHECK plait_status plait_npy_decode(plait_span file, plait_tensor *tensor,
                                               plait_error *error);

/* Writes a tensor with any strides, whole or not at all. NumPy has no bfloat16, so that type is
 * widened to float32. */
PLAIT_MUST_CHECK plait_status plait_npy_write(const char *path, const plait_tensor *tensor,
                                              plait_error *error);

#endif
