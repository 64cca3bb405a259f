/* The model file: a capture and its weights. docs/model-file.md gives the format. */
#ifndef PLAIT_GRAPH_MODEL_FILE_H
#define PLAIT_GRAPH_MODEL_FILE_H

#include <time.h>

#include "graph/base/file.h"
#include "graph/capture/capture.h"

typedef struct plait_model_file {
    const plait_capture *capture;
    /* One for each source of the capture; those of inputs are zeroed. They have their ports'
     * layouts, and point into a read-only mapping: state must be copied before it is changed. */
    const plait_tensor *tensors;
    plait_span mapping;
    const char *path;
    int descriptor;
    uint64_t checksum;        /* of the header, which holds all the others */
    struct timespec modified; /* as of the last verification */
} plait_model_file;

/* Writes the whole file or nothing. `tensors` are the sources that are not inputs, in order, laid
 * out as their ports are. Equal ones are stored once. Refuses a capture that does not lower. */
PLAIT_MUST_CHECK plait_status plait_model_file_write(const char *path, const void *capture,
                                                     size_t capture_bytes,
                                                     const plait_tensor *tensors,
                                                     int32_t tensor_count, plait_error *error);

/* Maps a file and verifies every checksum, with few of its pages in memory at a time. The capture
 * is read into `arena`, and outlives the mapping. After a failure, whose message names the path,
 * there is nothing to close. */
PLAIT_MUST_CHECK plait_status plait_model_file_open(plait_arena *arena, const char *path,
                                                    plait_model_file *file, plait_error *error);
/* Copies the encoded capture into `arena`. It verifies only the header, and reads no weight. */
PLAIT_MUST_CHECK plait_status plait_model_file_read_capture(plait_arena *arena, const char *path,
                                                            plait_span *capture,
                                                            plait_error *error);
/* A mapping follows its file, so a `cp` over that would change weights or take their pages away.
 * Fails if the contents are no longer those that were opened. Costs one fstat while the file is
 * untouched. */
PLAIT_MUST_CHECK plait_status plait_model_file_check(plait_model_file *file, plait_error *error);
/* Whether nothing has written to the file since it was last verified. */
bool plait_model_file_is_untouched(const plait_model_file *file);
/* Takes the pages around `part` out of this process's memory, until they are next read. Does
 * nothing unless it lies in the mapping. */
void plait_model_file_release(const plait_model_file *file, plait_span part);
/* Does nothing to a zeroed file. */
void plait_model_file_close(plait_model_file *file);

#endif
