/* Making errors, and adding context to them on the way up. */
#ifndef PLAIT_GRAPH_STATUS_H
#define PLAIT_GRAPH_STATUS_H

#include <stdarg.h>

#include "plait/types.h"

#define PLAIT_PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))

/* Returns from the calling function if `call` fails. */
#define PLAIT_TRY(call)                                                                            \
    do {                                                                                           \
        plait_status tried_ = (call);                                                              \
        if (tried_ != PLAIT_OK)                                                                    \
            return tried_;                                                                         \
    } while (0)

/* Fills in `error`, with control characters turned into spaces, and yields `status`. A macro, so
 * that static analysis sees which status comes back. */
#define plait_fail(error, status, ...) (plait_error_set(error, status, __VA_ARGS__), (status))

void plait_error_set(plait_error *error, plait_status status, const char *format, ...)
    PLAIT_PRINTF(3, 4);
void plait_error_setv(plait_error *error, plait_status status, const char *format, va_list args)
    PLAIT_PRINTF(3, 0);

/* Puts "context: " before the message of a failure, and returns its status. */
plait_status plait_error_wrap(plait_error *error, const char *format, ...) PLAIT_PRINTF(2, 3);

#endif
