#include "launch/controller/notice.h"

#include <stdio.h>

void plait_notice(const plait_options *options, const char *format, ...) {
    if (!options->log)
        return;
    plait_error line;
    va_list args;
    va_start(args, format);
    plait_error_setv(&line, PLAIT_OK, format, args);
    va_end(args);
    (void)fprintf(stderr, "plait: %s\n", line.message);
}
