/* The cache folder, which processes share. It holds code that its user will run, so it is private;
 * and an entry ends with a checksum, so a damaged one counts as missing. */
#ifndef PLAIT_GRAPH_CACHE_H
#define PLAIT_GRAPH_CACHE_H

#include <stdbool.h>

#include "graph/base/arena.h"
#include "graph/base/file.h"

/* Gives the absolute path of the folder `name` in `cache_dir`, and makes what is missing of both.
 * Fails if another user could have put anything there. */
PLAIT_MUST_CHECK plait_status plait_cache_open(plait_arena *arena, const char *cache_dir,
                                               const char *name, const char **folder,
                                               plait_error *error);

/* Whole or not at all. `path` is in a folder that plait_cache_open gave. */
PLAIT_MUST_CHECK plait_status plait_cache_write(const char *path, plait_span contents,
                                                plait_error *error);

/* Whether the entry is as it was written, under that name. */
bool plait_cache_is_intact(const char *path);

/* The same, and copies the contents of an entry that is. */
bool plait_cache_read(plait_arena *arena, const char *path, plait_span *contents);

#endif
