#include "graph/base/text.h"

#include <stdio.h>
#include <string.h>

void plait_text_vprintf(plait_text *text, const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    size_t room = text->capacity - text->length;
    size_t added = (size_t)vsnprintf(room ? text->data + text->length : NULL, room, format, args);
    if (added >= room) {
        text->capacity = 2 * (text->length + added) + 32;
        char *grown = plait_arena_alloc(text->arena, text->capacity);
        memcpy(grown, plait_text_string(text), text->length);
        text->data = grown;
        (void)vsnprintf(text->data + text->length, added + 1, format, again);
    }
    va_end(again);
    text->length += added;
}

void plait_text_printf(plait_text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    plait_text_vprintf(text, format, args);
    va_end(args);
}

const char *plait_text_string(const plait_text *text) {
    return text->data ? text->data : "";
}
