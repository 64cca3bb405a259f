/* A hash table from byte strings to pointers, inside an arena. */
#ifndef PLAIT_GRAPH_TABLE_H
#define PLAIT_GRAPH_TABLE_H

#include "graph/base/arena.h"

/* Start one as `plait_table table = {.arena = arena}`. */
typedef struct plait_table {
    plait_arena *arena;
    struct plait_table_entry *entries;
    size_t count;
    size_t capacity;
} plait_table;

/* Where the value for `key` is kept: NULL is there if the key is new. The key is copied. The
 * address is valid until the next call. */
void **plait_table_slot(plait_table *table, const void *key, size_t key_bytes);

#endif
