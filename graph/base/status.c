#include "graph/base/status.h"

#include <stdio.h>
#include <string.h>

void plait_error_setv(plait_error *error, plait_status status, const char *format, va_list args) {
    /* The arguments may point into the message that is being replaced. */
    plait_error made = {.status = status};
    int length = vsnprintf(made.message, sizeof made.message, format, args);
    if (length >= (int)sizeof made.message)
        memcpy(made.message + sizeof made.message - sizeof "...", "...", sizeof "...");
    for (char *at = made.message; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            *at = ' ';
    *error = made;
}

void plait_error_set(plait_error *error, plait_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    plait_error_setv(error, status, format, args);
    va_end(args);
}

plait_status plait_error_wrap(plait_error *error, const char *format, ...) {
    plait_error context;
    va_list args;
    va_start(args, format);
    plait_error_setv(&context, error->status, format, args);
    va_end(args);
    return plait_fail(error, context.status, "%s: %s", context.message, error->message);
}
