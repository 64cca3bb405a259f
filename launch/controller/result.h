/* What the C API hands to its caller. */
#ifndef PLAIT_LAUNCH_RESULT_H
#define PLAIT_LAUNCH_RESULT_H

#include "plait.h"

/* A copy for the caller to give to plait_free. */
PLAIT_MUST_CHECK plait_status plait_result_text(const char *text, char **copy, plait_error *error);

#endif
