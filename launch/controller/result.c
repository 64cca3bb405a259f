#include "launch/controller/result.h"

#include <stdlib.h>
#include <string.h>

#include "graph/base/dtype.h"
#include "graph/base/status.h"

plait_status plait_result_text(const char *text, char **copy, plait_error *error) {
    *copy = strdup(text);
    return *copy ? PLAIT_OK : plait_fail(error, PLAIT_SYSTEM, "no memory for the result");
}

void plait_free(void *memory) {
    free(memory);
}

const char *plait_version(void) {
    return PLAIT_VERSION;
}

const char *plait_dtype_name(plait_dtype dtype) {
    return (unsigned)dtype < PLAIT_DTYPE_COUNT ? plait_dtypes[dtype].name : "unknown";
}
