/* A graph and a machine in, one compiled program for each rank out. */
#ifndef PLAIT_SCHEDULER_SCHEDULE_H
#define PLAIT_SCHEDULER_SCHEDULE_H

#include "graph/ir/graph.h"
#include "graph/machine.h"
#include "graph/program.h"

typedef enum plait_strategy {
    PLAIT_STRATEGY_AUTO,
    PLAIT_STRATEGY_DATA,
    PLAIT_STRATEGY_TENSOR,
    PLAIT_STRATEGY_PIPELINE,
} plait_strategy;

/* The ways in which the ranks of a stage share its work, from the outermost in. */
typedef enum plait_level {
    PLAIT_LEVEL_DATA,     /* the first dimension of the inputs */
    PLAIT_LEVEL_SEQUENCE, /* another dimension that leaves the weights whole */
    PLAIT_LEVEL_TENSOR,   /* dimensions of weights */
    PLAIT_LEVEL_COUNT,
} plait_level;

/* The machine's first ranks, as an array [stages][ways[0]][ways[1]][ways[2]]. The rest are idle. */
typedef struct plait_mesh {
    int32_t stages;
    int32_t ways[PLAIT_LEVEL_COUNT];
    int32_t micro_batches; /* in which each rank takes its share of the data */
} plait_mesh;

typedef struct plait_request {
    const plait_machine *machine;
    plait_strategy strategy;    /* has no effect with fewer than two ranks */
    int64_t memory_limit_bytes; /* for each rank; 0 for its `memory_bytes`, or else none */
    const int64_t *symbols;     /* the sizes to tune for; the plan is right for all */
    const char *cache_dir;      /* made, private to its user, if it is missing */
    const char *compiler;       /* a program's name or path */
    int32_t isa;                /* the best row of the table in kernels/isa.h that may be used */
    bool skips_compiler;        /* the programs then lack their kernels, and cannot be run */
    /* If it has stages, this mesh is taken in place of the strategy, and cut as far as it can be.
     * It must fit in the machine. */
    plait_mesh mesh;
} plait_request;

/* One way to run a graph, and what is predicted of it at the request's sizes. */
typedef struct plait_forecast {
    const char *name;   /* "in process", "tensor split", "pipeline and data split" */
    int32_t rank_count; /* that have work; 0 in process */
    plait_mesh mesh;
    double seconds;         /* of a whole call */
    double compute_seconds; /* that the busiest rank spends in kernels */
    int64_t peak_bytes;     /* on the fullest rank; for a plan that was not written, an estimate */
    bool fits;
} plait_forecast;

/* What one program holds and does in a call, at the request's sizes. */
typedef struct plait_usage {
    int64_t weight_bytes, arena_bytes;
    int64_t peak_bytes; /* all that counts against the memory limit */
    int64_t sent_bytes; /* that it gives to collectives and sends */
    int32_t kernels, transfers;
    double compute_seconds; /* predicted */
} plait_usage;

typedef struct plait_plan {
    plait_arena *arena;
    /* If set, there is one program, for the controller. If not, one for each of the machine's
     * ranks; the output pieces of all of them cover every output exactly once. */
    bool in_process;
    plait_program *programs;
    int32_t program_count;
    plait_usage *usages; /* for each program */
    plait_forecast forecast;
    plait_forecast
        *alternatives; /* the best of each other kind: those that fit, from the fastest */
    int32_t alternative_count;
    bool from_cache;     /* the C compiler did not have to run */
    const char *summary; /* a few lines for people: the split, and what each rank holds and does */
} plait_plan;

/* The plan does not refer to the graph or the request. The graph's table of sizes grows. */
PLAIT_MUST_CHECK plait_status plait_plan_create(const plait_graph *graph,
                                                const plait_request *request, plait_plan **plan,
                                                plait_error *error);
void plait_plan_destroy(plait_plan *plan);

enum { PLAIT_SIZE_CLASSES = 4 };

/* Requests in the same class, below PLAIT_SIZE_CLASSES, are well served by the same plan. This
 * takes time in proportion to the graph: ask only when the symbols change. */
int32_t plait_plan_classify(const plait_graph *graph, const plait_request *request);

#endif
