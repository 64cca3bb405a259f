/* Writing msgpack, and reading msgpack that may be damaged. */
#ifndef PLAIT_GRAPH_PACK_H
#define PLAIT_GRAPH_PACK_H

#include <msgpack.h>
#include <stdbool.h>

#include "graph/base/arena.h"

/* A message that grows inside an arena. Start one as `plait_packer packer = {.arena = arena}`. */
typedef struct plait_packer {
    plait_arena *arena;
    char *data;
    size_t length;
    size_t capacity;
} plait_packer;

void plait_pack_nil(plait_packer *packer);
void plait_pack_bool(plait_packer *packer, bool value);
void plait_pack_int(plait_packer *packer, int64_t value);
void plait_pack_uint(plait_packer *packer, uint64_t value);
void plait_pack_real(plait_packer *packer, double value);
void plait_pack_string(plait_packer *packer, const char *text);
/* Fewer than 2^32 bytes. */
void plait_pack_bytes(plait_packer *packer, const void *data, size_t bytes);
/* The next `count` values, or key and value pairs, are the contents. */
void plait_pack_array(plait_packer *packer, int32_t count);
void plait_pack_map(plait_packer *packer, int32_t count);

enum { PLAIT_MAX_ITEMS = 1000000 }; /* in one array or map */

/* Reads one message. The first failure is kept, and every later read gives an empty or lowest
 * value, so a reader checks once, in plait_unpack_finish. An index is then not to be trusted:
 * test plait_unpack_ok before using one. */
typedef struct plait_unpacker {
    plait_arena *arena;
    msgpack_unpacked tree;
    plait_error error;
} plait_unpacker;

/* A part of a message, valid until plait_unpack_finish. NULL stands for one that is missing. */
typedef const msgpack_object *plait_item;

/* Parses `data`, which must be exactly one value and outlive the unpacker, and returns its root.
 * Whatever is too long, too deep or cut short is refused before anything is allocated. */
plait_item plait_unpack_start(plait_unpacker *unpacker, plait_arena *arena, const void *data,
                              size_t bytes);
/* Frees the items, and copies out the first failure. Every start needs one finish. */
PLAIT_MUST_CHECK plait_status plait_unpack_finish(plait_unpacker *unpacker, plait_error *error);

/* Records a PLAIT_INVALID failure, unless there is one already. */
void plait_unpack_fail(plait_unpacker *unpacker, const char *format, ...) PLAIT_PRINTF(2, 3);

static inline bool plait_unpack_ok(const plait_unpacker *unpacker) {
    return unpacker->error.status == PLAIT_OK;
}

/* The value under a string key, or item `index` of an array. NULL if there is no such thing, which
 * only becomes a failure when it is read. */
plait_item plait_item_find(plait_item map, const char *key);
plait_item plait_item_at(plait_item array, int32_t index);

/* In all of these, `what` names the item in the message of a failure. */

/* The length of an array. */
int32_t plait_unpack_count(plait_unpacker *unpacker, plait_item item, const char *what);
bool plait_unpack_bool(plait_unpacker *unpacker, plait_item item, const char *what);
/* An integer in low..high, both included. */
int64_t plait_unpack_int(plait_unpacker *unpacker, plait_item item, int64_t low, int64_t high,
                         const char *what);
/* An integer in 0..count - 1. */
int32_t plait_unpack_index(plait_unpacker *unpacker, plait_item item, int32_t count,
                           const char *what);
uint64_t plait_unpack_uint(plait_unpacker *unpacker, plait_item item, const char *what);
double plait_unpack_real(plait_unpacker *unpacker, plait_item item, const char *what);
/* A copy in the arena. A string with a NUL inside is refused. */
const char *plait_unpack_string(plait_unpacker *unpacker, plait_item item, const char *what);
/* Points into the data that is being read. */
const void *plait_unpack_bytes(plait_unpacker *unpacker, plait_item item, size_t *bytes,
                               const char *what);

#endif
