/* From a template to one rank's program: its symbols get their meaning, its collectives their
 * ranks, and its main routine is repeated for each micro-batch, between receives and sends. */
#include "scheduler/formula.h"
#include "scheduler/passes.h"

#include <string.h>
#include <xxhash.h>

/* A value that passes between stages has two buffers, which micro-batches use in turn. One is on
 * its way while kernels work on the other. */
enum { TURNS = 2 };

typedef struct neighbour {
    int32_t rank;
    const plait_passages *passages;
    int32_t first_buffer; /* then by turn, and by passage */
    plait_ref **bytes;    /* by micro-batch, and by passage */
} neighbour;

typedef struct linker {
    const plait_template *from;
    const plait_frame *frame;
    int32_t rank;
    plait_arena *kept, *scratch;
    plait_program *program;
    plait_formula_writer formulas;
    neighbour before, after;
    int32_t floor; /* the topmost of the passages' buffers, or -1 */
    /* By micro-batch: where its symbols start, and what each of the template's formulas became. */
    plait_ref *symbols, **refs;
    plait_table pieces;
} linker;

static plait_ref *write_bytes(linker *l, const plait_passages *passages) {
    plait_ref *refs = PLAIT_NEW(l->kept, plait_ref, passages->count);
    for (int32_t i = 0; i < passages->count; i++)
        refs[i] = plait_formula_write(&l->formulas, passages->bytes[i]);
    return refs;
}

static void write_formulas(linker *l, int32_t batch) {
    const plait_program *from = &l->from->program;
    int32_t count = l->frame->symbol_count, given = l->program->symbol_count;
    const plait_size *meanings = plait_frame_define(l->frame, batch, l->scratch);
    plait_ref *symbols = PLAIT_NEW(l->scratch, plait_ref, count);
    plait_ref zero =
        plait_formula_add(&l->formulas, (plait_formula){PLAIT_FORMULA_CONSTANT, 0, 0, 0});
    l->formulas.symbols = NULL;
    for (int32_t i = 0; i < count; i++)
        symbols[i] = i < given ? plait_formula_add(&l->formulas,
                                                   (plait_formula){PLAIT_FORMULA_SYMBOL, 0, 0, i})
                               : plait_formula_write(&l->formulas, meanings[i - given]);
    /* Kernels read them as an array. */
    l->symbols[batch] = count > given ? l->program->formula_count : 0;
    for (int32_t i = 0; i < count && count > given; i++)
        PLAIT_PUSH(l->kept, l->program->formulas, l->program->formula_count,
                   {PLAIT_FORMULA_ADD, symbols[i], zero, 0});

    l->formulas.symbols = symbols;
    plait_ref *refs = l->refs[batch] = PLAIT_NEW(l->scratch, plait_ref, from->formula_count);
    for (int32_t i = 0; i < from->formula_count; i++) {
        plait_formula formula = from->formulas[i];
        if (formula.op != PLAIT_FORMULA_CONSTANT && formula.op != PLAIT_FORMULA_SYMBOL)
            formula = (plait_formula){formula.op, refs[formula.left], refs[formula.right], 0};
        refs[i] = plait_formula_add(&l->formulas, formula);
    }
    l->before.bytes[batch] = write_bytes(l, l->before.passages);
    l->after.bytes[batch] = write_bytes(l, l->after.passages);
}

static plait_piece link_piece(plait_piece piece, const plait_ref *refs) {
    for (int32_t d = 0; d < piece.dims; d++) {
        piece.start[d] = refs[piece.start[d]];
        piece.shape[d] = refs[piece.shape[d]];
        piece.strides[d] = refs[piece.strides[d]];
    }
    piece.bytes = refs[piece.bytes];
    return piece;
}

/* `buffers` is NULL if they keep their numbers. */
static plait_step link_step(const linker *l, plait_step step, int32_t batch,
                            const int32_t *buffers) {
    const plait_ref *refs = l->refs[batch];
    if (buffers) {
        const int32_t *old = step.buffers;
        step.buffers = PLAIT_NEW(l->kept, int32_t, step.buffer_count);
        for (int32_t i = 0; i < step.buffer_count; i++)
            step.buffers[i] = buffers[old[i]];
    }
    step.work = refs[step.work];
    step.scratch_bytes = refs[step.scratch_bytes];
    step.trips = refs[step.trips];
    if (step.kind == PLAIT_STEP_KERNEL) {
        step.symbols = l->symbols[batch];
        return step;
    }
    const plait_ref *counts = step.counts;
    step.counts = PLAIT_NEW(l->kept, plait_ref, step.count_count);
    for (int32_t i = 0; i < step.count_count; i++)
        step.counts[i] = refs[counts[i]];
    step.group = plait_mesh_group(&l->frame->split->grid.mesh, step.group.first, l->rank);
    return step;
}

static plait_routine link_recipe(const linker *l, const plait_routine *from) {
    const plait_ref *refs = l->refs[0];
    plait_routine made = *from;
    made.inputs = PLAIT_NEW(l->kept, plait_piece, from->input_count);
    for (int32_t i = 0; i < from->input_count; i++)
        made.inputs[i] = link_piece(from->inputs[i], refs);
    made.outputs = PLAIT_NEW(l->kept, plait_piece, 1);
    made.outputs[0] = link_piece(from->outputs[0], refs);
    made.buffers = plait_arena_copy(l->kept, from->buffers,
                                    (size_t)from->buffer_count * sizeof *from->buffers);
    for (int32_t i = 0; i < from->buffer_count; i++)
        made.buffers[i].bytes = refs[from->buffers[i].bytes];
    made.steps = PLAIT_NEW(l->kept, plait_step, from->step_count);
    for (int32_t i = 0; i < from->step_count; i++)
        made.steps[i] = link_step(l, from->steps[i], 0, NULL);
    return made;
}

static plait_hash mix(plait_hash key, const int64_t *numbers, int32_t count) {
    XXH128_hash_t hash =
        XXH3_128bits_withSeed(numbers, (size_t)count * sizeof *numbers, key.low ^ key.high);
    return (plait_hash){key.low ^ hash.low64, key.high ^ hash.high64};
}

/* A template's key has the arithmetic. This adds which part of each weight goes into it. */
static plait_status link_recipes(const linker *l, plait_error *error) {
    plait_program *program = l->program;
    int64_t *values = PLAIT_NEW(l->scratch, int64_t, program->formula_count);
    PLAIT_TRY(plait_program_evaluate(program, l->frame->split->request->symbols, values, error));
    program->recipes = PLAIT_NEW(l->kept, plait_recipe, program->recipe_count);
    for (int32_t r = 0; r < program->recipe_count; r++) {
        const plait_recipe *from = &l->from->program.recipes[r];
        plait_recipe made = {from->key, link_recipe(l, &from->routine)};
        for (int32_t i = 0; i < made.routine.input_count; i++) {
            int64_t starts[PLAIT_MAX_DIMS];
            for (int32_t d = 0; d < made.routine.inputs[i].dims; d++)
                starts[d] = values[made.routine.inputs[i].start[d]];
            made.key = mix(made.key, starts, made.routine.inputs[i].dims);
        }
        if (l->from->recipes_have_symbols[r])
            made.key = mix(made.key, &values[l->symbols[0]], l->frame->symbol_count);
        program->recipes[r] = made;
    }
    return PLAIT_OK;
}

/* An arena buffer with nothing below it is put on the floor. */
static int32_t add_buffer(const linker *l, plait_buffer buffer) {
    plait_routine *main = &l->program->main;
    if (buffer.place == PLAIT_PLACE_ARENA && buffer.below_count == 0 && l->floor >= 0) {
        buffer.below = plait_arena_copy(l->kept, &l->floor, sizeof l->floor);
        buffer.below_count = 1;
    }
    main->buffers[main->buffer_count] = buffer;
    return main->buffer_count++;
}

/* The first micro-batch is the largest. */
static void add_passage_buffers(linker *l, neighbour *with, int32_t turns) {
    with->first_buffer = l->program->main.buffer_count;
    for (int32_t turn = 0; turn < turns; turn++)
        for (int32_t i = 0; i < with->passages->count; i++)
            l->floor = add_buffer(
                l, (plait_buffer){.place = PLAIT_PLACE_ARENA, .bytes = with->bytes[0][i]});
}

static int32_t find_passage_buffer(const neighbour *with, int32_t batch, int32_t passage) {
    return with->first_buffer + batch % TURNS * with->passages->count + passage;
}

/* Micro-batches share a piece that is the same for them all. */
static int32_t add_port(linker *l, plait_buffer buffer, int32_t batch) {
    const plait_routine *from = &l->from->program.main;
    plait_routine *main = &l->program->main;
    bool is_input = buffer.place == PLAIT_PLACE_INPUT;
    plait_piece piece =
        link_piece((is_input ? from->inputs : from->outputs)[buffer.index], l->refs[batch]);
    int32_t passage = piece.port - PLAIT_FIRST_PASSAGE;
    if (passage >= 0)
        return find_passage_buffer(is_input ? &l->before : &l->after, batch, passage);
    int32_t key[1 + sizeof piece / sizeof(int32_t)] = {is_input};
    memcpy(&key[1], &piece, sizeof piece);
    void **slot = plait_table_slot(&l->pieces, key, sizeof key);
    if (!*slot) {
        buffer.index = is_input ? main->input_count++ : main->output_count++;
        (is_input ? main->inputs : main->outputs)[buffer.index] = piece;
        *slot = &main->buffers[add_buffer(l, buffer)];
    }
    return (int32_t)((plait_buffer *)*slot - main->buffers);
}

/* Each micro-batch stacks its temporaries on the same floor. */
static void add_body(linker *l, int32_t batch) {
    const plait_routine *from = &l->from->program.main;
    plait_routine *main = &l->program->main;
    int32_t *numbers = PLAIT_NEW(l->scratch, int32_t, from->buffer_count);
    for (int32_t i = 0; i < from->buffer_count; i++) {
        plait_buffer buffer = from->buffers[i];
        buffer.bytes = l->refs[batch][buffer.bytes];
        buffer.below = PLAIT_NEW(l->kept, int32_t, buffer.below_count);
        for (int32_t j = 0; j < buffer.below_count; j++)
            buffer.below[j] = numbers[from->buffers[i].below[j]];
        bool is_port = buffer.place == PLAIT_PLACE_INPUT || buffer.place == PLAIT_PLACE_OUTPUT;
        numbers[i] = is_port ? add_port(l, buffer, batch) : add_buffer(l, buffer);
    }
    for (int32_t i = 0; i < from->step_count; i++) {
        plait_step step = link_step(l, from->steps[i], batch, numbers);
        step.waits |= i == 0 && main->step_count > 0;
        main->steps[main->step_count++] = step;
    }
}

/* Does nothing for a micro-batch that there is not. */
static void add_transfers(const linker *l, plait_step_kind kind, const neighbour *with,
                          int32_t batch) {
    static const char *const names[] = {
        [PLAIT_STEP_SEND] = "send", [PLAIT_STEP_RECEIVE] = "receive", [PLAIT_STEP_AWAIT] = "await"};
    plait_routine *main = &l->program->main;
    if (batch < 0 || batch >= l->frame->split->grid.mesh.micro_batches)
        return;
    for (int32_t i = 0; i < with->passages->count; i++) {
        int32_t buffer = find_passage_buffer(with, batch, i);
        main->steps[main->step_count++] =
            (plait_step){.kind = kind,
                         .name = names[kind],
                         .waits = true,
                         .buffers = plait_arena_copy(l->kept, &buffer, sizeof buffer),
                         .buffer_count = 1,
                         .dtype = PLAIT_U8,
                         .counts = &with->bytes[batch][i],
                         .count_count = 1,
                         .group = {with->rank, 1, 1}};
    }
}

static void link_main(linker *l, int32_t batches) {
    const plait_routine *from = &l->from->program.main;
    size_t passages = (size_t)l->before.passages->count + (size_t)l->after.passages->count;
    size_t count = (size_t)batches;
    l->program->main = (plait_routine){
        .inputs = PLAIT_NEW(l->kept, plait_piece, count * from->input_count),
        .outputs = PLAIT_NEW(l->kept, plait_piece, count * from->output_count),
        .buffers = PLAIT_NEW(l->kept, plait_buffer, count * from->buffer_count + TURNS * passages),
        .steps = PLAIT_NEW(l->kept, plait_step, count * (from->step_count + 2 * passages))};
    add_passage_buffers(l, &l->before, batches < TURNS ? batches : TURNS);
    add_passage_buffers(l, &l->after, batches < TURNS ? batches : TURNS);
    add_transfers(l, PLAIT_STEP_RECEIVE, &l->before, 0);
    for (int32_t batch = 0; batch < batches; batch++) {
        add_transfers(l, PLAIT_STEP_RECEIVE, &l->before, batch + 1);
        add_transfers(l, PLAIT_STEP_AWAIT, &l->before, batch);
        add_transfers(l, PLAIT_STEP_AWAIT, &l->after, batch - TURNS);
        add_body(l, batch);
        add_transfers(l, PLAIT_STEP_SEND, &l->after, batch);
    }
    for (int32_t batch = batches - TURNS; batch < batches; batch++)
        add_transfers(l, PLAIT_STEP_AWAIT, &l->after, batch);
}

plait_status plait_link_program(const plait_template *from, const plait_frame *frame, int32_t rank,
                                plait_arena *arena, plait_program *program, plait_error *error) {
    const plait_mesh *mesh = &frame->split->grid.mesh;
    int32_t batches = mesh->micro_batches, stage_size = plait_mesh_stage_size(mesh);
    plait_arena *scratch = plait_arena_create();
    linker l = {
        .from = from,
        .frame = frame,
        .rank = rank,
        .kept = arena,
        .scratch = scratch,
        .program = program,
        .formulas = {program, arena, {.arena = scratch}, NULL},
        .before = {rank - stage_size, &from->received, 0, PLAIT_NEW(scratch, plait_ref *, batches)},
        .after = {rank + stage_size, &from->sent, 0, PLAIT_NEW(scratch, plait_ref *, batches)},
        .floor = -1,
        .symbols = PLAIT_NEW(scratch, plait_ref, batches),
        .refs = PLAIT_NEW(scratch, plait_ref *, batches),
        .pieces.arena = scratch};
    *program = (plait_program){.symbol_count = frame->split->axes->graph->symbol_count,
                               .checks = from->program.checks,
                               .check_count = from->program.check_count,
                               .recipe_count = from->program.recipe_count};
    for (int32_t batch = 0; batch < batches; batch++)
        write_formulas(&l, batch);
    link_main(&l, batches);
    plait_status status = link_recipes(&l, error);
    plait_arena_destroy(scratch);
    return status;
}
