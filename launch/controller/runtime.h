/* What a process's models share. One lock covers the runtime, its sites and its models. */
#ifndef PLAIT_LAUNCH_RUNTIME_H
#define PLAIT_LAUNCH_RUNTIME_H

#include <pthread.h>

#include "launch/options.h"
#include "launch/site.h"

struct plait_runtime {
    plait_arena *arena;
    pthread_mutex_t *lock;   /* open in a forked child, whoever held it */
    bool destroyed;          /* it is freed with its last model */
    atomic_bool interrupted; /* since the lock was last taken */
    const char *executable;
    plait_openmp *openmp;
    plait_model *models;
    plait_table known_sites; /* by the options that tell them apart */
    plait_site **sites;
    int32_t site_count;
    int32_t launcher_threads; /* the option that the ranks of the user's launcher were given */
    plait_site *latest;       /* of the latest run */
    int64_t serial;           /* the last number given to a plan, an epoch or a file's weight */
    int64_t uses;             /* of any plan */
    int32_t plan_count;       /* of all the models */
    plait_stats counts;
    /* Weights that were forgotten while somebody held the lock. */
    struct plait_forgotten *_Atomic forgotten;
};

/* Also frees the copies of weights that have been forgotten. */
void plait_runtime_lock(plait_runtime *runtime);
/* Frees a destroyed runtime that has no model left. */
void plait_runtime_unlock(plait_runtime *runtime);

/* The sites that these options call for, started or not. `ranks` is NULL if there is only this
 * process. The caller holds the lock. */
PLAIT_MUST_CHECK plait_status plait_runtime_find_sites(plait_runtime *runtime,
                                                       const plait_options *options,
                                                       plait_site **local, plait_site **ranks,
                                                       plait_error *error);

#endif
