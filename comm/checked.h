/* Turning what an MPI function returns into a status. */
#ifndef PLAIT_COMM_CHECKED_H
#define PLAIT_COMM_CHECKED_H

#include <mpi.h>
#include <stdbool.h>

#include "graph/base/status.h"

/* Returns from the calling function, whose `error` it fills in, if the call fails. */
#define MPI_TRY(function, ...) PLAIT_TRY(checked(function(__VA_ARGS__), #function, error))

static inline plait_status checked(int code, const char *function, plait_error *error) {
    if (code == MPI_SUCCESS)
        return PLAIT_OK;
    char text[MPI_MAX_ERROR_STRING];
    int length;
    bool known = MPI_Error_string(code, text, &length) == MPI_SUCCESS;
    return plait_fail(error, PLAIT_SYSTEM, "%s: %s", function, known ? text : "unknown error");
}

#endif
