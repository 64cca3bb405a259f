/* Arenas: many small allocations with one lifetime. An arena belongs to one thread at a time.
 *
 * They hold descriptions (graphs, plans, text), whose sizes the readers bound, and so allocation
 * does not return failure. Tensor memory never comes from an arena, and is always checked. */
#ifndef PLAIT_GRAPH_ARENA_H
#define PLAIT_GRAPH_ARENA_H

#include <stddef.h>
#include <stdint.h>

#include "graph/base/status.h"

typedef struct plait_arena plait_arena;

plait_arena *plait_arena_create(void);
void plait_arena_destroy(plait_arena *arena);

/* Zeroed memory, aligned for any scalar type. Never NULL, even for zero bytes. */
void *plait_arena_alloc(plait_arena *arena, size_t bytes) __attribute__((returns_nonnull));
void *plait_arena_copy(plait_arena *arena, const void *data, size_t bytes)
    __attribute__((returns_nonnull));
char *plait_arena_printf(plait_arena *arena, const char *format, ...) PLAIT_PRINTF(2, 3)
    __attribute__((returns_nonnull));
char *plait_arena_vprintf(plait_arena *arena, const char *format, va_list args) PLAIT_PRINTF(2, 0);

#define PLAIT_NEW(arena, type, count)                                                              \
    ((type *)plait_arena_alloc(arena, sizeof(type) * (size_t)(count)))

#define PLAIT_COUNT_OF(array) ((int32_t)(sizeof(array) / sizeof((array)[0])))

/* Appends to an array that began as NULL with a count of 0 and has only grown by this macro. */
#define PLAIT_PUSH(arena, items, count, ...)                                                       \
    do {                                                                                           \
        __typeof__(*(items)) pushed_ = __VA_ARGS__;                                                \
        (items) = plait_arena_grow(arena, (items), (size_t)(count), sizeof(__typeof__(*(items)))); \
        (items)[(count)++] = pushed_;                                                              \
    } while (0)

void *plait_arena_grow(plait_arena *arena, void *items, size_t count, size_t item_bytes)
    __attribute__((returns_nonnull));

#endif
