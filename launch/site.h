/* Where plans run: the executor inside this process, or a job of ranks. The controller drives both
 * through the same table of functions, under its runtime's lock. */
#ifndef PLAIT_LAUNCH_SITE_H
#define PLAIT_LAUNCH_SITE_H

#include "executor/executor.h"
#include "graph/capture/model_file.h"
#include "launch/tensor.h"
#include "plait.h"
#include "scheduler/schedule.h"

/* What a model is being called with. The arrays follow the ports of its graph. */
typedef struct plait_binding {
    const plait_graph *graph;
    const plait_model_file *file; /* zeroed, unless weights may lie in its mapping */
    int64_t *symbols;
    const plait_tensor **sources;
    const plait_tensor **outputs;
    plait_weight_stamp *stamps; /* for each source */
    bool fresh; /* the plan, the symbols or a weight may differ from those of the last run */
} plait_binding;

/* One program of a plan, under the symbols that are bound. */
typedef struct plait_share {
    const plait_program *program;
    int64_t *values;
    plait_box *inputs;
    plait_box *outputs;
    int64_t elapsed_ns; /* that its rank took over the last run; 0 in process */
} plait_share;

/* A plan, and what its site holds of it. */
typedef struct plait_deployment {
    plait_plan *plan;
    plait_share *shares; /* for each program */
    bool *copied;        /* for each source, whether a recipe reads it */
    bool *read_in_place; /* and whether a main routine does */
    struct plait_site *site;
    int64_t id;
    int64_t generation; /* the site's when the plan was installed; 0 if it never was */
    int64_t epoch;      /* under which the executors will run it; 0 while they will not */
    int64_t clock;      /* the site's when its residents were last found current */
    void *local;        /* the site's own */
} plait_deployment;

typedef struct plait_site plait_site;

typedef struct plait_site_ops {
    /* Starts the executors unless they are running, and describes them. */
    plait_status (*start)(plait_site *site, plait_error *error);
    plait_status (*install)(plait_deployment *deployment, plait_error *error);
    /* Has the executors hold the deployment's epoch, and make the residents that are stale. */
    plait_status (*supply)(plait_deployment *deployment, const plait_binding *binding,
                           plait_error *error);
    /* Returns once every executor has confirmed that it no longer holds the epoch. */
    plait_status (*invalidate)(plait_deployment *deployment, plait_error *error);
    plait_status (*run)(plait_deployment *deployment, const plait_binding *binding,
                        plait_error *error);
    /* Undoes an install of this generation. */
    void (*release)(plait_deployment *deployment);
    /* Frees what was made from these weights. */
    void (*forget)(plait_site *site, const int64_t *identities, int32_t count);
    /* The result points into the site. */
    plait_rank_stats (*report)(plait_site *site, int32_t rank);
    void (*destroy)(plait_site *site);
} plait_site_ops;

struct plait_site {
    const plait_site_ops *ops;
    const plait_machine_rank *executors;
    int32_t executor_count; /* 0 while they are not running */
    int64_t generation;     /* from 1; rises whenever the executors are lost, with all they held */
    int64_t clock;          /* rises whenever a resident, which plans may share, is made or freed */
    const atomic_bool *interrupted; /* its runtime's */
    /* What calibrations have added to each executor's counts, in that generation. */
    plait_rank_stats *probed;
    int64_t probed_generation;
};

/* Puts recipes in the order in which to run them, largest first: a weight is in memory beside its
 * copy, for which there is most room then. */
void plait_share_order_recipes(const plait_share *share, int32_t *recipes, int32_t count);

#endif
