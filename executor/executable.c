#include <inttypes.h>
#include <string.h>

#include "executor/state.h"
#include "graph/base/integer.h"

/* One input of one recipe, and its stamp when the residents were last gathered. */
typedef struct watched_weight {
    int32_t port;
    plait_weight_stamp stamp;
} watched_weight;

struct plait_executable {
    plait_arena *arena;
    plait_executor *executor;
    const plait_program *program;
    plait_kernel_function **kernels;
    int64_t *constants; /* the values of the formulas that use no symbol, for recipes */

    plait_binding main;
    bool sized; /* `values` and `main` are those of `symbols` */
    int64_t *symbols;
    int64_t *values;

    bool gathered; /* `residents` are those of `watched`, as of the store's `generation` */
    void **residents;
    watched_weight *watched;
    int32_t watched_count;
    uint64_t generation;
};

/* Recipes may run before any sizes are known, and made-up sizes could divide by zero. */
static plait_status evaluate_constants(plait_executable *executable, plait_error *error) {
    plait_program known = *executable->program;
    plait_arena *arena = plait_arena_create();
    known.formulas = plait_arena_copy(arena, known.formulas,
                                      (size_t)known.formula_count * sizeof(plait_formula));
    bool *varies = PLAIT_NEW(arena, bool, known.formula_count);
    for (int32_t i = 0; i < known.formula_count; i++) {
        plait_formula *formula = &known.formulas[i];
        if (formula->op != PLAIT_FORMULA_CONSTANT)
            varies[i] = formula->op == PLAIT_FORMULA_SYMBOL || varies[formula->left] ||
                        varies[formula->right];
        if (varies[i])
            *formula = (plait_formula){.op = PLAIT_FORMULA_CONSTANT};
    }
    plait_status status = plait_program_evaluate(&known, NULL, executable->constants, error);
    plait_arena_destroy(arena);
    return status;
}

static plait_status load(plait_executable *executable, plait_error *error) {
    const plait_program *program = executable->program;
    plait_executor *executor = executable->executor;
    PLAIT_TRY(evaluate_constants(executable, error));
    pthread_mutex_lock(executor->lock);
    plait_status status =
        plait_objects_load(&executor->objects, program, executable->kernels, error);
    pthread_mutex_unlock(executor->lock);
    PLAIT_TRY(status);

    executable->main =
        plait_binding_make(executable->arena, program, &program->main, executable->kernels);
    for (int32_t i = 0; i < program->recipe_count; i++) {
        const plait_routine *routine = &program->recipes[i].routine;
        for (int32_t j = 0; j < routine->input_count; j++)
            PLAIT_PUSH(executable->arena, executable->watched, executable->watched_count,
                       {.port = routine->inputs[j].port});
    }
    return PLAIT_OK;
}

plait_status plait_executable_create(plait_executor *executor, const plait_program *program,
                                     plait_executable **executable, plait_error *error) {
    plait_arena *arena = plait_arena_create();
    plait_executable *made = PLAIT_NEW(arena, plait_executable, 1);
    *made = (plait_executable){
        .arena = arena,
        .executor = executor,
        .program = program,
        .kernels = PLAIT_NEW(arena, plait_kernel_function *, program->kernel_count),
        .constants = PLAIT_NEW(arena, int64_t, program->formula_count),
        .symbols = PLAIT_NEW(arena, int64_t, program->symbol_count),
        .values = PLAIT_NEW(arena, int64_t, program->formula_count),
        .residents = PLAIT_NEW(arena, void *, program->recipe_count),
    };
    plait_status status = load(made, error);
    if (status == PLAIT_OK)
        *executable = made;
    else
        plait_arena_destroy(arena);
    return status;
}

void plait_executable_destroy(plait_executable *executable) {
    if (!executable)
        return;
    plait_executor *executor = executable->executor;
    pthread_mutex_lock(executor->lock);
    plait_residents_leave(&executor->residents, executable);
    plait_objects_unload(&executor->objects, executable->program);
    /* The workspace may have grown for this program alone. The next run maps what it needs. */
    plait_workspace_release(executor);
    pthread_mutex_unlock(executor->lock);
    plait_arena_destroy(executable->arena);
}

static plait_status run_recipe(plait_executable *executable, plait_binding *binding,
                               void *const *pieces, const plait_rounds *rounds, void *result,
                               plait_error *error) {
    plait_executor *executor = executable->executor;
    plait_steps steps = {.program = executable->program,
                         .binding = binding,
                         .symbols = executable->symbols,
                         .rounds = rounds};
    PLAIT_TRY(plait_binding_set_sizes(binding, executable->constants, executor->placement.threads,
                                      error));
    int64_t bytes_before = executor->workspace_bytes;
    PLAIT_TRY(plait_workspace_reserve(executor, binding->arena_bytes, &steps, error));
    plait_binding_set_places(binding, &(plait_places){pieces, &result, NULL, executor->workspace});
    plait_status status = plait_steps_run(&steps, executor->pool, error);
    /* A recipe's temporaries can be as large as a weight, which no call should go on holding. */
    if (executor->workspace_bytes > bytes_before)
        plait_workspace_release(executor);
    return status;
}

static plait_status make_resident(plait_executable *executable, const plait_recipe *recipe,
                                  const plait_weight_stamp *stamps, void *const *pieces,
                                  const plait_rounds *rounds, plait_error *error) {
    plait_executor *executor = executable->executor;
    int64_t bytes = executable->constants[recipe->routine.outputs[0].bytes];
    plait_resident *resident =
        plait_residents_begin(&executor->residents, recipe, stamps, bytes, executable);
    if (!resident)
        return plait_fail(error, PLAIT_SYSTEM,
                          "out of memory: a copy of a weight needs %" PRId64 " bytes", bytes);
    plait_arena *arena = plait_arena_create();
    plait_binding binding =
        plait_binding_make(arena, executable->program, &recipe->routine, executable->kernels);
    plait_status status =
        run_recipe(executable, &binding, pieces, rounds, plait_resident_data(resident), error);
    plait_arena_destroy(arena);
    PLAIT_TRY(status);
    plait_resident_commit(resident);
    executor->residents_made++;
    return PLAIT_OK;
}

plait_status plait_executable_make_resident(plait_executable *executable, int32_t recipe,
                                            const plait_weight_stamp *stamps, void *const *pieces,
                                            const plait_rounds *rounds, plait_error *error) {
    pthread_mutex_lock(executable->executor->lock);
    plait_status status = make_resident(executable, &executable->program->recipes[recipe], stamps,
                                        pieces, rounds, error);
    pthread_mutex_unlock(executable->executor->lock);
    return status;
}

static void *find_resident(plait_executable *executable, int32_t recipe,
                           const plait_weight_stamp *stamps) {
    return plait_residents_find(&executable->executor->residents,
                                &executable->program->recipes[recipe], stamps, executable);
}

static bool still_gathered(const plait_executable *executable, const plait_weight_stamp *stamps) {
    if (!executable->gathered ||
        executable->generation != executable->executor->residents.generation)
        return false;
    for (int32_t i = 0; i < executable->watched_count; i++) {
        const watched_weight *weight = &executable->watched[i];
        if (memcmp(&weight->stamp, &stamps[weight->port], sizeof weight->stamp) != 0)
            return false;
    }
    return true;
}

/* Points `residents` at those for these stamps. False if one is missing. */
static bool gather_residents(plait_executable *executable, const plait_weight_stamp *stamps) {
    if (still_gathered(executable, stamps))
        return true;
    executable->gathered = false;
    for (int32_t i = 0; i < executable->program->recipe_count; i++) {
        executable->residents[i] = find_resident(executable, i, stamps);
        if (!executable->residents[i])
            return false;
    }
    for (int32_t i = 0; i < executable->watched_count; i++)
        executable->watched[i].stamp = stamps[executable->watched[i].port];
    executable->generation = executable->executor->residents.generation;
    executable->gathered = true;
    return true;
}

int32_t plait_executable_find_stale(plait_executable *executable, const plait_weight_stamp *stamps,
                                    int32_t *recipes) {
    int32_t count = 0;
    pthread_mutex_lock(executable->executor->lock);
    if (!gather_residents(executable, stamps))
        for (int32_t i = 0; i < executable->program->recipe_count; i++)
            if (!find_resident(executable, i, stamps))
                recipes[count++] = i;
    pthread_mutex_unlock(executable->executor->lock);
    return count;
}

static plait_status set_sizes(plait_executable *executable, const int64_t *symbols,
                              plait_error *error) {
    const plait_program *program = executable->program;
    for (int32_t i = 0; i < program->symbol_count; i++) {
        if (executable->symbols[i] != symbols[i]) {
            executable->sized = false;
            executable->symbols[i] = symbols[i];
        }
    }
    if (executable->sized)
        return PLAIT_OK;
    PLAIT_TRY(plait_program_evaluate(program, symbols, executable->values, error));
    PLAIT_TRY(plait_binding_set_sizes(&executable->main, executable->values,
                                      executable->executor->placement.threads, error));
    executable->sized = true;
    return PLAIT_OK;
}

static plait_status run_steps(plait_executable *executable, const plait_run *run, bool refusing,
                              plait_error *error) {
    plait_executor *executor = executable->executor;
    plait_binding *binding = &executable->main;
    plait_steps steps = {
        .program = executable->program,
        .binding = binding,
        .symbols = executable->symbols,
        .collectives = run->collectives,
        .step_ns = run->step_ns,
        .halt = run->halt,
        .collectives_only = refusing,
    };
    /* A collective may read a resident, so a refusal has spare workspace stand in for them all. */
    int64_t arena_end = plait_round_up(binding->arena_bytes, PLAIT_BUFFER_ALIGNMENT);
    int64_t spare_bytes = refusing ? binding->largest_resident_bytes : 0;
    PLAIT_TRY(plait_workspace_reserve(executor, arena_end + spare_bytes, &steps, error));
    for (int32_t i = 0; refusing && i < executable->program->recipe_count; i++)
        executable->residents[i] = executor->workspace + arena_end;

    plait_places places = {run->inputs, run->outputs, executable->residents, executor->workspace};
    plait_binding_set_places(binding, &places);
    executor->kernels_run += refusing ? 0 : binding->kernel_steps;
    return plait_steps_run(&steps, executor->pool, error);
}

static plait_status run_main(plait_executable *executable, const plait_run *run,
                             plait_error *error) {
    PLAIT_TRY(set_sizes(executable, run->symbols, error));
    bool ready = gather_residents(executable, run->stamps);
    PLAIT_TRY(run_steps(executable, run, !ready, error));
    if (!ready)
        return plait_fail(error, PLAIT_RANK,
                          "the run was refused, because a weight's present value is not here");
    return PLAIT_OK;
}

plait_status plait_executable_run(plait_executable *executable, const plait_run *run,
                                  plait_error *error) {
    pthread_mutex_lock(executable->executor->lock);
    plait_status status = run_main(executable, run, error);
    pthread_mutex_unlock(executable->executor->lock);
    return status;
}
