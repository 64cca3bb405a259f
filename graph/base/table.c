#include "graph/base/table.h"

#include <string.h>
#include <xxhash.h>

typedef struct plait_table_entry {
    uint64_t hash;
    const void *key;
    size_t key_bytes;
    void *value;
} entry;

static entry *probe(const plait_table *table, uint64_t hash, const void *key, size_t key_bytes) {
    for (size_t at = hash;; at++) {
        entry *found = &table->entries[at & (table->capacity - 1)];
        if (!found->key || (found->hash == hash && found->key_bytes == key_bytes &&
                            memcmp(found->key, key, key_bytes) == 0))
            return found;
    }
}

static void grow(plait_table *table) {
    plait_table old = *table;
    table->capacity = old.capacity ? 2 * old.capacity : 16;
    table->entries = PLAIT_NEW(table->arena, entry, table->capacity);
    for (size_t i = 0; i < old.capacity; i++) {
        const entry *moved = &old.entries[i];
        if (moved->key)
            *probe(table, moved->hash, moved->key, moved->key_bytes) = *moved;
    }
}

void **plait_table_slot(plait_table *table, const void *key, size_t key_bytes) {
    if (2 * table->count >= table->capacity)
        grow(table);
    uint64_t hash = XXH3_64bits(key, key_bytes);
    entry *found = probe(table, hash, key, key_bytes);
    if (!found->key) {
        *found = (entry){hash, plait_arena_copy(table->arena, key, key_bytes), key_bytes, NULL};
        table->count++;
    }
    return &found->value;
}
