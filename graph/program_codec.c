/* Every structure is an array of its fields, in the order in which they are written here. */
#include "graph/program_codec.h"

#include "graph/base/pack.h"

/* The one count that the length of the message does not bound. */
enum { MOST_SYMBOLS = 1 << 20 };

#define WRITE_LIST(packer, items, count, write)                                                    \
    do {                                                                                           \
        plait_pack_array(packer, count);                                                           \
        for (int32_t i_ = 0; i_ < (count); i_++)                                                   \
            write(packer, &(items)[i_]);                                                           \
    } while (0)

static void write_indices(plait_packer *packer, const int32_t *indices, int32_t count) {
    plait_pack_array(packer, count);
    for (int32_t i = 0; i < count; i++)
        plait_pack_int(packer, indices[i]);
}

static void write_hash(plait_packer *packer, plait_hash hash) {
    plait_pack_array(packer, 2);
    plait_pack_uint(packer, hash.low);
    plait_pack_uint(packer, hash.high);
}

static void write_formula(plait_packer *packer, const plait_formula *formula) {
    bool leaf = formula->op == PLAIT_FORMULA_CONSTANT || formula->op == PLAIT_FORMULA_SYMBOL;
    plait_pack_array(packer, leaf ? 2 : 3);
    plait_pack_int(packer, formula->op);
    plait_pack_int(packer, leaf ? formula->value : formula->left);
    if (!leaf)
        plait_pack_int(packer, formula->right);
}

static void write_piece(plait_packer *packer, const plait_piece *piece) {
    plait_pack_array(packer, 6);
    plait_pack_int(packer, piece->port);
    plait_pack_int(packer, piece->dtype);
    write_indices(packer, piece->start, piece->dims);
    write_indices(packer, piece->shape, piece->dims);
    write_indices(packer, piece->strides, piece->dims);
    plait_pack_int(packer, piece->bytes);
}

static void write_buffer(plait_packer *packer, const plait_buffer *buffer) {
    plait_pack_array(packer, 3);
    plait_pack_int(packer, buffer->place);
    plait_pack_int(packer, buffer->bytes);
    if (buffer->place == PLAIT_PLACE_ARENA)
        write_indices(packer, buffer->below, buffer->below_count);
    else
        plait_pack_int(packer, buffer->index);
}

static void write_step(plait_packer *packer, const plait_step *step) {
    plait_pack_array(packer, step->kind == PLAIT_STEP_KERNEL ? 11 : 10);
    plait_pack_int(packer, step->kind);
    plait_pack_string(packer, step->name);
    plait_pack_bool(packer, step->waits);
    write_indices(packer, step->buffers, step->buffer_count);
    if (step->kind == PLAIT_STEP_KERNEL) {
        plait_pack_int(packer, step->kernel);
        plait_pack_int(packer, step->driver);
        plait_pack_int(packer, step->work);
        plait_pack_int(packer, step->scratch_bytes);
        plait_pack_int(packer, step->loop_steps);
        plait_pack_int(packer, step->trips);
        plait_pack_int(packer, step->symbols);
    } else {
        plait_pack_int(packer, step->dtype);
        plait_pack_int(packer, step->function);
        write_indices(packer, step->counts, step->count_count);
        plait_pack_int(packer, step->group.first);
        plait_pack_int(packer, step->group.stride);
        plait_pack_int(packer, step->group.count);
    }
}

static void write_routine(plait_packer *packer, const plait_routine *routine) {
    plait_pack_array(packer, 4);
    WRITE_LIST(packer, routine->inputs, routine->input_count, write_piece);
    WRITE_LIST(packer, routine->outputs, routine->output_count, write_piece);
    WRITE_LIST(packer, routine->buffers, routine->buffer_count, write_buffer);
    WRITE_LIST(packer, routine->steps, routine->step_count, write_step);
}

static void write_object(plait_packer *packer, const plait_object *object) {
    write_hash(packer, object->key);
}

static void write_number(plait_packer *packer, const int64_t *number) {
    plait_pack_int(packer, *number);
}

static void write_kernel(plait_packer *packer, const plait_kernel *kernel) {
    plait_pack_array(packer, 3);
    plait_pack_int(packer, kernel->object);
    plait_pack_string(packer, kernel->symbol);
    WRITE_LIST(packer, kernel->numbers, kernel->number_count, write_number);
}

static void write_check(plait_packer *packer, const char *const *message) {
    plait_pack_string(packer, *message);
}

static void write_recipe(plait_packer *packer, const plait_recipe *recipe) {
    plait_pack_array(packer, 2);
    write_hash(packer, recipe->key);
    write_routine(packer, &recipe->routine);
}

plait_span plait_program_encode(plait_arena *arena, const plait_program *program) {
    plait_packer packer = {.arena = arena};
    plait_pack_array(&packer, 7);
    plait_pack_int(&packer, program->symbol_count);
    WRITE_LIST(&packer, program->formulas, program->formula_count, write_formula);
    WRITE_LIST(&packer, program->objects, program->object_count, write_object);
    WRITE_LIST(&packer, program->kernels, program->kernel_count, write_kernel);
    WRITE_LIST(&packer, program->checks, program->check_count, write_check);
    WRITE_LIST(&packer, program->recipes, program->recipe_count, write_recipe);
    write_routine(&packer, &program->main);
    return (plait_span){packer.data, packer.length};
}

typedef struct reader {
    plait_unpacker in;
    plait_program *program;
    const plait_routine *routine; /* the one that is being read */
} reader;

/* `count` grows as the items are read, so each may refer only to those before it. */
#define READ_LIST(from, list, items, count, read)                                                  \
    do {                                                                                           \
        int32_t length_ = plait_unpack_count(&(from)->in, list, #items);                           \
        (items) = PLAIT_NEW((from)->in.arena, __typeof__(*(items)), length_);                      \
        for ((count) = 0; (count) < length_ && plait_unpack_ok(&(from)->in); (count)++)            \
            (items)[count] = read(from, plait_item_at(list, count));                               \
    } while (0)

static int32_t read_index(reader *from, plait_item array, int32_t at, int32_t count,
                          const char *what) {
    return plait_unpack_index(&from->in, plait_item_at(array, at), count, what);
}

static plait_ref read_ref(reader *from, plait_item array, int32_t at) {
    return read_index(from, array, at, from->program->formula_count, "a formula's number");
}

static int32_t *read_indices(reader *from, plait_item list, int32_t limit, int32_t *count,
                             const char *what) {
    *count = plait_unpack_count(&from->in, list, what);
    int32_t *indices = PLAIT_NEW(from->in.arena, int32_t, *count);
    for (int32_t i = 0; i < *count; i++)
        indices[i] = read_index(from, list, i, limit, what);
    return indices;
}

static plait_hash read_hash(reader *from, plait_item item) {
    return (plait_hash){plait_unpack_uint(&from->in, plait_item_at(item, 0), "a key"),
                        plait_unpack_uint(&from->in, plait_item_at(item, 1), "a key")};
}

static plait_formula read_formula(reader *from, plait_item item) {
    plait_formula formula = {.op = read_index(from, item, 0, PLAIT_FORMULA_MAX + 1, "an operator")};
    if (formula.op == PLAIT_FORMULA_CONSTANT) {
        formula.value =
            plait_unpack_int(&from->in, plait_item_at(item, 1), INT64_MIN, INT64_MAX, "a constant");
    } else if (formula.op == PLAIT_FORMULA_SYMBOL) {
        formula.value = read_index(from, item, 1, from->program->symbol_count, "a symbol");
    } else {
        formula.left = read_ref(from, item, 1);
        formula.right = read_ref(from, item, 2);
    }
    return formula;
}

static plait_piece read_piece(reader *from, plait_item item) {
    plait_piece piece = {
        .port = read_index(from, item, 0, INT32_MAX, "a port"),
        .dtype = read_index(from, item, 1, PLAIT_DTYPE_COUNT, "a dtype"),
        .dims = plait_unpack_count(&from->in, plait_item_at(item, 2), "a piece's start"),
        .bytes = read_ref(from, item, 5),
    };
    if (piece.dims > PLAIT_MAX_DIMS)
        plait_unpack_fail(&from->in, "a piece has %d dimensions", piece.dims);
    for (int32_t d = 0; d < piece.dims && plait_unpack_ok(&from->in); d++) {
        piece.start[d] = read_ref(from, plait_item_at(item, 2), d);
        piece.shape[d] = read_ref(from, plait_item_at(item, 3), d);
        piece.strides[d] = read_ref(from, plait_item_at(item, 4), d);
    }
    return piece;
}

static bool in_recipe(const reader *from) {
    return from->routine != &from->program->main;
}

static plait_buffer read_buffer(reader *from, plait_item item) {
    const int32_t limits[] = {
        [PLAIT_PLACE_INPUT] = from->routine->input_count,
        [PLAIT_PLACE_OUTPUT] = from->routine->output_count,
        [PLAIT_PLACE_RESIDENT] = in_recipe(from) ? 0 : from->program->recipe_count,
    };
    plait_buffer buffer = {
        .place = read_index(from, item, 0, PLAIT_PLACE_ARENA + 1, "a buffer's place"),
        .bytes = read_ref(from, item, 1),
    };
    if (buffer.place == PLAIT_PLACE_ARENA)
        buffer.below = read_indices(from, plait_item_at(item, 2), from->routine->buffer_count,
                                    &buffer.below_count, "a buffer below another");
    else
        buffer.index = read_index(from, item, 2, limits[buffer.place], "a buffer's index");
    return buffer;
}

static plait_step read_step(reader *from, plait_item item) {
    const plait_program *program = from->program;
    plait_step step = {
        .kind = read_index(from, item, 0, PLAIT_STEP_AWAIT + 1, "a step's kind"),
        .name = plait_unpack_string(&from->in, plait_item_at(item, 1), "a step's name"),
        .waits = plait_unpack_bool(&from->in, plait_item_at(item, 2), "whether a step waits"),
    };
    step.buffers = read_indices(from, plait_item_at(item, 3), from->routine->buffer_count,
                                &step.buffer_count, "a step's buffer");
    if (step.kind == PLAIT_STEP_KERNEL) {
        step.kernel = read_index(from, item, 4, program->kernel_count, "a step's kernel");
        step.driver = (int32_t)plait_unpack_int(&from->in, plait_item_at(item, 5), -1,
                                                program->kernel_count - 1, "a step's driver");
        step.work = read_ref(from, item, 6);
        step.scratch_bytes = read_ref(from, item, 7);
        step.loop_steps = read_index(from, item, 8, INT32_MAX, "the steps of a loop");
        step.trips = read_ref(from, item, 9);
        step.symbols = read_ref(from, item, 10);
        return step;
    }
    step.dtype = read_index(from, item, 4, PLAIT_DTYPE_COUNT, "a dtype");
    step.function = read_index(from, item, 5, PLAIT_FN_COUNT, "a function");
    step.counts = read_indices(from, plait_item_at(item, 6), program->formula_count,
                               &step.count_count, "a collective's count");
    step.group.first = read_index(from, item, 7, INT32_MAX, "a group's first rank");
    step.group.stride = read_index(from, item, 8, INT32_MAX, "a group's stride");
    step.group.count = read_index(from, item, 9, INT32_MAX, "a group's count");
    bool is_collective = step.kind == PLAIT_STEP_ALL_REDUCE || step.kind == PLAIT_STEP_ALL_GATHER;
    if (in_recipe(from))
        plait_unpack_fail(&from->in, "a recipe has a collective");
    if (step.buffer_count != 1 + is_collective || step.count_count == 0)
        plait_unpack_fail(&from->in, "%s and a count",
                          is_collective ? "a collective needs two buffers"
                                        : "a send needs a buffer");
    if (step.kind == PLAIT_STEP_ALL_GATHER && step.count_count < step.group.count)
        plait_unpack_fail(&from->in, "an all-gather needs a count for each rank");
    return step;
}

static void read_routine(reader *from, plait_item item, plait_routine *routine) {
    from->routine = routine;
    READ_LIST(from, plait_item_at(item, 0), routine->inputs, routine->input_count, read_piece);
    READ_LIST(from, plait_item_at(item, 1), routine->outputs, routine->output_count, read_piece);
    READ_LIST(from, plait_item_at(item, 2), routine->buffers, routine->buffer_count, read_buffer);
    READ_LIST(from, plait_item_at(item, 3), routine->steps, routine->step_count, read_step);
    for (int32_t i = 0; i < routine->step_count; i++)
        if (routine->steps[i].loop_steps > routine->step_count - i)
            plait_unpack_fail(&from->in, "a loop runs past the last step");
    from->routine = NULL;
}

static plait_object read_object(reader *from, plait_item item) {
    return (plait_object){.key = read_hash(from, item)};
}

static int64_t read_number(reader *from, plait_item item) {
    return plait_unpack_int(&from->in, item, 0, INT64_MAX, "a kernel's number");
}

static plait_kernel read_kernel(reader *from, plait_item item) {
    plait_kernel kernel = {
        .object = read_index(from, item, 0, from->program->object_count, "a kernel's object"),
        .symbol = plait_unpack_string(&from->in, plait_item_at(item, 1), "a kernel's symbol"),
    };
    READ_LIST(from, plait_item_at(item, 2), kernel.numbers, kernel.number_count, read_number);
    return kernel;
}

static const char *read_check(reader *from, plait_item item) {
    return plait_unpack_string(&from->in, item, "a check's message");
}

static plait_recipe read_recipe(reader *from, plait_item item) {
    plait_recipe recipe = {.key = read_hash(from, plait_item_at(item, 0))};
    read_routine(from, plait_item_at(item, 1), &recipe.routine);
    if (recipe.routine.output_count != 1)
        plait_unpack_fail(&from->in, "a recipe has %d outputs", recipe.routine.output_count);
    return recipe;
}

plait_status plait_program_decode(plait_arena *arena, plait_span encoded, plait_program *program,
                                  plait_error *error) {
    reader from = {.program = program};
    plait_item root = plait_unpack_start(&from.in, arena, encoded.data, encoded.bytes);
    *program = (plait_program){
        .symbol_count = read_index(&from, root, 0, MOST_SYMBOLS + 1, "the number of symbols")};
    READ_LIST(&from, plait_item_at(root, 1), program->formulas, program->formula_count,
              read_formula);
    READ_LIST(&from, plait_item_at(root, 2), program->objects, program->object_count, read_object);
    READ_LIST(&from, plait_item_at(root, 3), program->kernels, program->kernel_count, read_kernel);
    READ_LIST(&from, plait_item_at(root, 4), program->checks, program->check_count, read_check);
    READ_LIST(&from, plait_item_at(root, 5), program->recipes, program->recipe_count, read_recipe);
    read_routine(&from, plait_item_at(root, 6), &program->main);
    if (plait_unpack_finish(&from.in, error) != PLAIT_OK)
        return plait_error_wrap(error, "damaged rank program");
    return PLAIT_OK;
}
