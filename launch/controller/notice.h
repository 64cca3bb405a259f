/* The lines that the option `log` asks for, on standard error. */
#ifndef PLAIT_LAUNCH_NOTICE_H
#define PLAIT_LAUNCH_NOTICE_H

#include "launch/options.h"

/* One line, whatever the arguments hold. */
void plait_notice(const plait_options *options, const char *format, ...) PLAIT_PRINTF(2, 3);

#endif
