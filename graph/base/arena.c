#include "graph/base/arena.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_BYTES = 64 * 1024, FIRST_CAPACITY = 4 };

typedef struct block {
    struct block *next;
    alignas(max_align_t) char data[];
} block;

struct plait_arena {
    block *blocks;
    char *unused;
    size_t unused_bytes;
};

static void *zeroed(size_t bytes) {
    void *memory = calloc(1, bytes);
    if (!memory) {
        perror("plait: allocating a description of the graph");
        abort();
    }
    return memory;
}

plait_arena *plait_arena_create(void) {
    return zeroed(sizeof(plait_arena));
}

void plait_arena_destroy(plait_arena *arena) {
    if (!arena)
        return;
    for (block *at = arena->blocks, *next; at; at = next) {
        next = at->next;
        free(at);
    }
    free(arena);
}

static char *add_block(plait_arena *arena, size_t bytes) {
    block *added = zeroed(sizeof(block) + bytes);
    added->next = arena->blocks;
    arena->blocks = added;
    return added->data;
}

void *plait_arena_alloc(plait_arena *arena, size_t bytes) {
    size_t unit = alignof(max_align_t);
    bytes = bytes ? (bytes + unit - 1) / unit * unit : unit;
#ifdef PLAIT_SANITIZE
    /* A block each, so that the sanitizer sees an overrun. */
    return add_block(arena, bytes);
#endif
    if (bytes > BLOCK_BYTES / 4)
        return add_block(arena, bytes);
    if (bytes > arena->unused_bytes) {
        arena->unused = add_block(arena, BLOCK_BYTES);
        arena->unused_bytes = BLOCK_BYTES;
    }
    char *memory = arena->unused;
    arena->unused += bytes;
    arena->unused_bytes -= bytes;
    return memory;
}

void *plait_arena_copy(plait_arena *arena, const void *data, size_t bytes) {
    void *copy = plait_arena_alloc(arena, bytes);
    return bytes ? memcpy(copy, data, bytes) : copy;
}

char *plait_arena_vprintf(plait_arena *arena, const char *format, va_list args) {
    va_list measured;
    va_copy(measured, args);
    size_t bytes = (size_t)vsnprintf(NULL, 0, format, measured) + 1;
    va_end(measured);
    char *text = plait_arena_alloc(arena, bytes);
    (void)vsnprintf(text, bytes, format, args);
    return text;
}

char *plait_arena_printf(plait_arena *arena, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text = plait_arena_vprintf(arena, format, args);
    va_end(args);
    return text;
}

void *plait_arena_grow(plait_arena *arena, void *items, size_t count, size_t item_bytes) {
    /* The capacity is implied: the count rounded up to a power of two. */
    if (count == 0)
        return plait_arena_alloc(arena, FIRST_CAPACITY * item_bytes);
    if (count < FIRST_CAPACITY || (count & (count - 1)) != 0)
        return items;
    return memcpy(plait_arena_alloc(arena, 2 * count * item_bytes), items, count * item_bytes);
}
