/* The shared objects that an executor has loaded, one for each key. */
#ifndef PLAIT_EXECUTOR_OBJECTS_H
#define PLAIT_EXECUTOR_OBJECTS_H

#include "graph/program.h"
#include "kernels/runtime/abi.h"

/* It starts as all zeros, and is empty again once every program is unloaded. */
typedef struct plait_objects {
    struct plait_loaded_object *first;
} plait_objects;

/* Gives the address of each of the program's kernels. A failure leaves nothing to unload. */
PLAIT_MUST_CHECK plait_status plait_objects_load(plait_objects *objects,
                                                 const plait_program *program,
                                                 plait_kernel_function **kernels,
                                                 plait_error *error);
void plait_objects_unload(plait_objects *objects, const plait_program *program);

#endif
