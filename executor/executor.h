/* Runs one rank's programs. A process needs one executor: its programs share a pool of pinned
 * threads, an arena, loaded objects and residents.
 *
 * Any thread may call any function, and calls take turns. A forked child may go on using the
 * executor. Programs are trusted: they come from the scheduler or through plait_program_decode. */
#ifndef PLAIT_EXECUTOR_EXECUTOR_H
#define PLAIT_EXECUTOR_EXECUTOR_H

#include "executor/collectives.h"
#include "executor/halt.h"
#include "executor/openmp.h"
#include "executor/placement.h"
#include "graph/program.h"

typedef struct plait_executor plait_executor;
/* A program that is loaded into an executor. */
typedef struct plait_executable plait_executable;

/* Which weight a source of the captured graph is, and which of its values. Functions take an array
 * of these, indexed by the source's number; entries that no recipe uses are not read.
 *
 * A resident is known by its recipe's key and the identities of its weights, so it is shared by
 * all programs that would make it, and one executable serves many instances of a model. It is
 * valid while their epochs are the ones that it was made from. */
typedef struct plait_weight_stamp {
    uint64_t identity;
    uint64_t epoch;
} plait_weight_stamp;

typedef struct plait_run {
    const int64_t *symbols;
    void *const *inputs;  /* the memory of each of main.inputs, in that piece's layout */
    void *const *outputs; /* and of each of main.outputs */
    const plait_weight_stamp *stamps;
    const plait_collectives *collectives; /* may be NULL if the program has none */
    /* If not NULL, each step of main runs alone, and its time is added to its entry. */
    int64_t *step_ns;
    const atomic_bool *halt; /* once it is set, kernels are skipped and the run fails */
} plait_run;

/* Has each thread do its share of each kernel in `count` parts, and call `after` after each. */
typedef struct plait_rounds {
    int32_t count;
    void (*after)(const void *context);
    const void *context;
} plait_rounds;

typedef struct plait_executor_counters {
    int64_t kernels_run; /* kernel steps of main routines */
    int64_t residents_made;
    int64_t resident_bytes; /* held now */
    int64_t arena_bytes;    /* held now, with the threads' scratch */
} plait_executor_counters;

/* The thread that asks for a run is its thread 0. A rank sets `pin_caller`, which binds the thread
 * that calls this as a worker is; threads that it starts later inherit that. Otherwise no
 * caller's affinity changes, and the workers keep off whichever core a caller is on. */
PLAIT_MUST_CHECK plait_status plait_executor_create(const plait_placement_request *request,
                                                    bool pin_caller, plait_executor **executor,
                                                    plait_error *error);
/* Its executables must have been destroyed. */
void plait_executor_destroy(plait_executor *executor);

/* Before the first run: has work run on these borrowed threads whenever it can. */
void plait_executor_prefer(plait_executor *executor, const plait_openmp *openmp);

const plait_placement *plait_executor_placement(const plait_executor *executor);
plait_executor_counters plait_executor_count(plait_executor *executor);

/* Frees every resident that was made from this weight. */
void plait_executor_forget(plait_executor *executor, uint64_t identity);

/* Loads the program's objects, apart from those whose key is loaded already; their files are not
 * needed afterwards. Objects with different keys must have different paths. The program is
 * borrowed, and must outlive the executable. */
PLAIT_MUST_CHECK plait_status plait_executable_create(plait_executor *executor,
                                                      const plait_program *program,
                                                      plait_executable **executable,
                                                      plait_error *error);
/* Also frees the residents and objects that no other executable has used. */
void plait_executable_destroy(plait_executable *executable);

/* Lists the recipes whose residents are missing or out of date, and returns how many there are.
 * `recipes` has room for all of the program's. */
int32_t plait_executable_find_stale(plait_executable *executable, const plait_weight_stamp *stamps,
                                    int32_t *recipes);

/* Runs one recipe and keeps its resident. `pieces` is the memory of each of the recipe's inputs,
 * and is not needed afterwards. `rounds` may be NULL. */
PLAIT_MUST_CHECK plait_status plait_executable_make_resident(
    plait_executable *executable, int32_t recipe, const plait_weight_stamp *stamps,
    void *const *pieces, const plait_rounds *rounds, plait_error *error);

/* Runs the main routine; collective if the program has collectives. With the sizes and stamps of
 * the last run, it allocates nothing.
 *
 * A failed check (PLAIT_CHECK), a halt (PLAIT_INTERRUPTED) and a refusal for want of a resident
 * (PLAIT_RANK) still enter every collective. Sizes that overflow (PLAIT_INVALID) and a lack of
 * memory for the arena (PLAIT_SYSTEM) enter none. After a collective fails, its error is returned
 * and no other is entered. */
PLAIT_MUST_CHECK plait_status plait_executable_run(plait_executable *executable,
                                                   const plait_run *run, plait_error *error);

#endif
