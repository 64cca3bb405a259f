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

typedef struct plait_request {
    const plait_machine *machine;
    plait_strategy strategy;    /* has no effect with fewer than two ranks */
    int64_t memory_limit_bytes; /* for each rank; 0 for none */
    const int64_t *symbols;     /* the sizes to tune for; the plan is right for all */
    const char *cache_dir;      /* made, private to its user, if it is missing */
    const char *compiler;       /* a program's name or path */
    int32_t isa;                /* the best row of the table in kernels/isa.h that may be used */
} plait_request;

typedef struct plait_plan {
    plait_arena *arena;
    /* If set, there is one program, for the controller. If not, one for each of the machine's
     * ranks; the output pieces of all of them cover every output exactly once. */
    bool in_process;
    plait_program *programs;
    int32_t program_count;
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
