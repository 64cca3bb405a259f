/* The threads of an OpenMP library that the process already has, such as PyTorch's.
 *
 * They spin for milliseconds after each parallel region, so another pool on the same cores would
 * have to share them. Work that runs on those very threads loses nothing, and finds them awake. */
#ifndef PLAIT_EXECUTOR_OPENMP_H
#define PLAIT_EXECUTOR_OPENMP_H

#include <stdbool.h>
#include <stdint.h>

typedef struct plait_openmp plait_openmp;
typedef void plait_task(void *context, int32_t thread);

/* It has no threads until they are found, and never in a forked child, where OpenMP would wait for
 * the parent's. NULL if there is no memory. */
plait_openmp *plait_openmp_create(void);
/* Takes NULL too. */
void plait_openmp_destroy(plait_openmp *openmp);

/* Whether the loaded object at `path`, or the program if that is NULL, has OpenMP. */
bool plait_openmp_find(plait_openmp *openmp, const char *path);

/* Has `threads` threads call `task` at once, with the caller as thread 0. If that is not the size
 * of the caller's OpenMP team, none does, and the result is false. */
bool plait_openmp_run(const plait_openmp *openmp, int32_t threads, plait_task *task, void *context);

#endif
