/* From graphs to the plain data of a program. */
#include "scheduler/formula.h"
#include "scheduler/passes.h"

#include <xxhash.h>

typedef struct assembly {
    const plait_target *target;
    plait_sizes *sizes;
    plait_arena *scratch, *kept;
    plait_formula_writer formulas;
} assembly;

static plait_ref refer(assembly *a, plait_size size) {
    return plait_formula_write(&a->formulas, size);
}

static plait_piece make_piece(assembly *a, const plait_storage *storage) {
    const plait_port *port = storage->port;
    plait_piece piece = {.port = port->whole, .dtype = port->dtype, .dims = port->shape.dims};
    for (int32_t d = 0; d < piece.dims; d++) {
        piece.start[d] = refer(a, port->start[d]);
        piece.shape[d] = refer(a, port->shape.at[d]);
        piece.strides[d] = refer(a, port->strides[d]);
    }
    piece.bytes = refer(a, storage->bytes);
    return piece;
}

static plait_buffer add_port(assembly *a, plait_routine *routine, const plait_storage *storage) {
    plait_buffer buffer = {.place = PLAIT_PLACE_RESIDENT, .index = storage->port->whole};
    buffer.bytes = refer(a, storage->bytes);
    if (storage->port->role == PLAIT_ROLE_OUTPUT) {
        buffer.place = PLAIT_PLACE_OUTPUT;
        buffer.index = routine->output_count;
        PLAIT_PUSH(a->kept, routine->outputs, routine->output_count, make_piece(a, storage));
    } else if (storage->port->role != PLAIT_ROLE_RESIDENT) {
        buffer.place = PLAIT_PLACE_INPUT;
        buffer.index = routine->input_count;
        PLAIT_PUSH(a->kept, routine->inputs, routine->input_count, make_piece(a, storage));
    }
    return buffer;
}

/* Returns the buffer of each storage. */
static int32_t *add_buffers(assembly *a, plait_routine *routine, const plait_tasks *tasks,
                            const int32_t *waves) {
    int32_t *numbers = PLAIT_NEW(a->scratch, int32_t, tasks->storage_count), count;
    routine->buffers = PLAIT_NEW(a->kept, plait_buffer, tasks->storage_count);
    for (int32_t s = 0; s < tasks->storage_count; s++) {
        if (tasks->storages[s].port) {
            numbers[s] = routine->buffer_count++;
            routine->buffers[numbers[s]] = add_port(a, routine, &tasks->storages[s]);
        }
    }
    const plait_stacking *stack =
        plait_stack_temporaries(tasks, waves, a->target->frame->typical, a->scratch, &count);
    for (int32_t i = 0, first = routine->buffer_count; i < count; i++) {
        numbers[stack[i].storage] = routine->buffer_count++;
        plait_buffer *buffer = &routine->buffers[first + i];
        *buffer = (plait_buffer){.place = PLAIT_PLACE_ARENA,
                                 .bytes = refer(a, tasks->storages[stack[i].storage].bytes),
                                 .below = PLAIT_NEW(a->kept, int32_t, stack[i].below_count),
                                 .below_count = stack[i].below_count};
        for (int32_t j = 0; j < buffer->below_count; j++)
            buffer->below[j] = first + stack[i].below[j];
    }
    return numbers;
}

static void describe_collective(assembly *a, plait_step *step, plait_value node) {
    const plait_grid *grid = &a->target->frame->split->grid;
    plait_level level = (plait_level)node->attrs.integer;
    bool gathers = node->op == PLAIT_OP_ALL_GATHER;
    step->kind = gathers ? PLAIT_STEP_ALL_GATHER : PLAIT_STEP_ALL_REDUCE;
    step->dtype = node->dtype;
    step->function = node->attrs.function;
    step->group.first = (int32_t)level;
    step->count_count = gathers ? grid->mesh.ways[level] : 1;
    step->counts = PLAIT_NEW(a->kept, plait_ref, step->count_count);
    plait_size units = node->attrs.units;
    for (int32_t place = 0; place < step->count_count; place++) {
        plait_shape shape = node->shape;
        if (gathers)
            shape.at[0] = plait_size_mul(a->sizes, plait_size_div(a->sizes, shape.at[0], units),
                                         plait_deal(a->sizes, grid, level, units, place).length);
        step->counts[place] = refer(a, plait_shape_count(a->sizes, &shape));
    }
}

static plait_step make_step(assembly *a, const plait_task *task, const int32_t *buffers) {
    plait_value node = task->node;
    plait_step step = {
        .kind = PLAIT_STEP_KERNEL, .buffer_count = task->storage_count, .driver = -1};
    step.name =
        plait_arena_printf(a->kept, "%s%s%s",
                           node->op == PLAIT_OP_MAP ? plait_functions[node->attrs.function].name
                                                    : plait_primitives[node->op].name,
                           *node->origin->module ? " " : "", node->origin->module);
    step.loop_steps = task->loop_tasks;
    step.trips = task->loop_tasks ? refer(a, task->trips) : 0;
    step.work = refer(a, task->cycles);
    step.scratch_bytes = refer(a, task->scratch_bytes);
    step.buffers = PLAIT_NEW(a->kept, int32_t, task->storage_count);
    for (int32_t i = 0; i < task->storage_count; i++)
        step.buffers[i] = buffers[task->storages[i]];
    if (!task->source)
        describe_collective(a, &step, node);
    else
        step.kernel = plait_library_add(a->target->library, task->source);
    if (task->driver != PLAIT_DRIVER_NONE)
        step.driver = plait_library_add_driver(a->target->library, task->driver);
    return step;
}

static plait_status make_routine(assembly *a, const plait_graph *graph, plait_routine *routine,
                                 plait_error *error) {
    PLAIT_TRY(plait_graph_status(graph, error));
    plait_tasks tasks =
        plait_kernels_fuse(graph, a->target->cpu, a->target->frame->typical, a->scratch);
    const int32_t *waves = plait_find_waves(&tasks, a->scratch);
    const int32_t *buffers = add_buffers(a, routine, &tasks, waves);
    routine->step_count = tasks.task_count;
    routine->steps = PLAIT_NEW(a->kept, plait_step, tasks.task_count);
    for (int32_t t = 0; t < tasks.task_count; t++) {
        routine->steps[t] = make_step(a, &tasks.tasks[t], buffers);
        routine->steps[t].waits = t > 0 && waves[t] != waves[t - 1];
    }
    /* Index arithmetic may have overflowed. */
    return plait_graph_status(graph, error);
}

static bool has_symbols(const plait_graph *recipe) {
    for (int32_t id = 0; id < recipe->node_count; id++)
        if (recipe->nodes[id]->attrs.start && !plait_size_is_const(recipe->nodes[id]->attrs.start))
            return true;
    return false;
}

static plait_hash hash_recipe(const assembly *a, const plait_graph *recipe) {
    plait_text text = {.arena = a->scratch};
    plait_graph_print(&text, recipe);
    XXH128_hash_t hash = XXH3_128bits(text.data, text.length);
    return (plait_hash){hash.low64, hash.high64};
}

plait_status plait_assemble(const plait_hoisted *graphs, const plait_target *target,
                            plait_arena *arena, plait_template *made, plait_error *error) {
    plait_program *program = &made->program;
    const plait_graph *graph = graphs->main;
    plait_arena *kept = target->library->arena;
    assembly a = {target, graph->sizes, arena, kept, {program, kept, {.arena = arena}, NULL}};
    made->recipes_have_symbols = PLAIT_NEW(kept, bool, graphs->recipe_count);
    *program = (plait_program){.symbol_count = graph->symbol_count,
                               .checks = PLAIT_NEW(kept, const char *, graph->effect_count),
                               .check_count = graph->effect_count,
                               .recipes = PLAIT_NEW(kept, plait_recipe, graphs->recipe_count),
                               .recipe_count = graphs->recipe_count};
    for (int32_t i = 0; i < graph->effect_count; i++) {
        plait_value effect = graph->effects[i];
        program->checks[i] = effect->attrs.message
                                 ? plait_origin_add(kept, effect->attrs.message, effect->origin)
                                 : "";
    }
    for (int32_t i = 0; i < graphs->recipe_count; i++) {
        a.scratch = plait_arena_create();
        plait_status status =
            make_routine(&a, graphs->recipes[i], &program->recipes[i].routine, error);
        program->recipes[i].key = hash_recipe(&a, graphs->recipes[i]);
        made->recipes_have_symbols[i] = has_symbols(graphs->recipes[i]);
        plait_arena_destroy(a.scratch);
        PLAIT_TRY(status);
    }
    a.scratch = arena;
    return make_routine(&a, graph, &program->main, error);
}
