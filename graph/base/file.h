/* Whole files. Every error names the path. */
#ifndef PLAIT_GRAPH_FILE_H
#define PLAIT_GRAPH_FILE_H

#include <stddef.h>

#include "graph/base/status.h"

/* Bytes that somebody else owns. */
typedef struct plait_span {
    const void *data;
    size_t bytes;
} plait_span;

/* Maps a regular file to be read. `contents->data` is never NULL, even for an empty file. */
PLAIT_MUST_CHECK plait_status plait_file_map(const char *path, plait_span *contents,
                                             plait_error *error);
/* The same, and leaves it open as `file` for the caller to close, unless it fails. */
PLAIT_MUST_CHECK plait_status plait_file_map_and_hold(const char *path, plait_span *contents,
                                                      int *file, plait_error *error);
/* Takes what plait_file_map gave, or a span of zeros. */
void plait_file_unmap(plait_span contents);

/* Makes `path` hold the parts, one after another. Whoever opens it sees the old file or all of the
 * new one, and a failure leaves nothing behind. */
PLAIT_MUST_CHECK plait_status plait_file_write(const char *path, const plait_span *parts,
                                               size_t part_count, plait_error *error);

/* Makes a folder and its missing parents, with permissions `mode` less the umask. */
PLAIT_MUST_CHECK plait_status plait_folder_make(const char *path, unsigned mode,
                                                plait_error *error);

#endif
