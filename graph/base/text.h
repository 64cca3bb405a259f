/* Text that grows inside an arena. */
#ifndef PLAIT_GRAPH_TEXT_H
#define PLAIT_GRAPH_TEXT_H

#include "graph/base/arena.h"

/* Start one as `plait_text text = {.arena = arena}`. */
typedef struct plait_text {
    plait_arena *arena;
    char *data;
    size_t length;
    size_t capacity;
} plait_text;

void plait_text_printf(plait_text *text, const char *format, ...) PLAIT_PRINTF(2, 3);
void plait_text_vprintf(plait_text *text, const char *format, va_list args) PLAIT_PRINTF(2, 0);

/* The text so far, valid until the next append. */
const char *plait_text_string(const plait_text *text);

#endif
