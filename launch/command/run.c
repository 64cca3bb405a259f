/* `plait run` and `plait explain` on a model file. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "executor/clock.h"
#include "graph/base/dtype.h"
#include "launch/command/commands.h"
#include "launch/command/inputs.h"
#include "launch/command/outputs.h"
#include "launch/npy.h"
#include "launch/tensor.h"

enum { FEWEST_TIMINGS = 3, MOST_TIMINGS = 101, TIMING_MS = 300, FOLDER_MODE = 0777 };

static const double tolerance = 1e-4;

typedef struct call {
    const plait_command_line *line;
    plait_arena *arena;
    plait_runtime *runtime;
    plait_model *model;
    plait_arguments arguments;
    plait_tensor *outputs;
    int32_t output_count;
} call;

static plait_status load(call *made, bool needs_inputs, plait_error *error) {
    const plait_command_line *line = made->line;
    PLAIT_TRY(plait_model_load(made->runtime, line->operands[0], line->settings,
                               line->setting_count, &made->model, error));
    if (!needs_inputs)
        return PLAIT_OK;
    return plait_inputs_read(made->arena, made->model, line->operands + 1, line->operand_count - 1,
                             &made->arguments, error);
}

static plait_status print_plan(const call *made, const plait_arguments *arguments,
                               plait_error *error) {
    char *summary;
    PLAIT_TRY(plait_model_explain(made->model, arguments, &summary, error));
    size_t length = strlen(summary);
    printf("%s%s", summary, length > 0 && summary[length - 1] == '\n' ? "" : "\n");
    plait_free(summary);
    return PLAIT_OK;
}

static plait_status allocate_outputs(call *made, plait_error *error) {
    int32_t count = plait_model_describe(made->model)->output_count;
    if (made->line->expected_count > count)
        return plait_fail(error, PLAIT_INVALID, "--expect is given %d times, for %d outputs",
                          made->line->expected_count, count);
    made->outputs = PLAIT_NEW(made->arena, plait_tensor, count);
    PLAIT_TRY(plait_model_shape_outputs(made->model, &made->arguments, made->outputs, error));
    for (; made->output_count < count; made->output_count++) {
        plait_tensor *output = &made->outputs[made->output_count];
        int64_t elements = 1;
        for (int32_t i = output->dims - 1; i >= 0; i--) {
            output->strides[i] = elements;
            elements *= output->shape[i];
        }
        plait_store store = {0};
        PLAIT_TRY(plait_store_reserve(&store, elements * plait_dtypes[output->dtype].bytes, error));
        output->data = store.data;
    }
    return PLAIT_OK;
}

static plait_status give_outputs(const call *made, plait_error *error) {
    const char *folder = made->line->output_folder;
    if (folder)
        PLAIT_TRY(plait_folder_make(folder, FOLDER_MODE, error));
    for (int32_t i = 0; i < made->output_count; i++) {
        const plait_tensor *output = &made->outputs[i];
        const char *shown = plait_output_preview(made->arena, output);
        if (folder) {
            const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
            shown = plait_arena_printf(made->arena, "%s%s%d.npy", folder, slash, i);
            PLAIT_TRY(plait_npy_write(shown, output, error));
        }
        printf("output %d: %s %s\n", i, plait_output_type(made->arena, output), shown);
    }
    return PLAIT_OK;
}

static plait_status check_outputs(const call *made, plait_error *error) {
    for (int32_t i = 0; i < made->line->expected_count; i++) {
        const char *path = made->line->expected[i];
        double share;
        PLAIT_TRY(plait_output_compare(made->arena, &made->outputs[i], path, &share, error));
        printf("output %d: error %.2g of the largest value in %s\n", i, share, path);
        if (share > tolerance)
            return plait_fail(error, PLAIT_CHECK, "output %d differs from %s by more than %g", i,
                              path, tolerance);
    }
    return PLAIT_OK;
}

static plait_status print_ranks(const call *made, plait_error *error) {
    plait_stats *stats;
    PLAIT_TRY(plait_runtime_stats(made->runtime, &stats, error));
    for (int32_t i = 0; i < stats->rank_count; i++) {
        const plait_rank_stats *rank = &stats->ranks[i];
        plait_print_rank(i, rank);
        printf("; ran %" PRId64 " kernels, sent %" PRId64 " bytes, holds %" PRId64
               " bytes of weights\n",
               rank->kernels_run, rank->bytes_sent, rank->weight_bytes);
    }
    plait_free(stats);
    return PLAIT_OK;
}

static int compare_times(const void *a, const void *b) {
    int64_t left = *(const int64_t *)a;
    int64_t right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

static plait_status print_time(const call *made, plait_error *error) {
    int64_t times_ns[MOST_TIMINGS];
    size_t count = 0;
    for (int64_t end = plait_clock_ms() + TIMING_MS;
         count < FEWEST_TIMINGS || (count < MOST_TIMINGS && plait_clock_ms() < end);) {
        int64_t start_ns = plait_clock_ns();
        PLAIT_TRY(plait_model_run(made->model, &made->arguments, made->outputs, error));
        times_ns[count++] = plait_clock_ns() - start_ns;
    }
    qsort(times_ns, count, sizeof *times_ns, compare_times);
    int64_t median_ns = times_ns[count / 2];
    printf("time: %.4g ms for a warm call (median of %zu)\n", (double)median_ns / 1e6, count);
    return PLAIT_OK;
}

static plait_status run(call *made, plait_error *error) {
    bool verbose = made->line->verbose;
    PLAIT_TRY(load(made, true, error));
    PLAIT_TRY(allocate_outputs(made, error));
    if (verbose)
        PLAIT_TRY(print_plan(made, &made->arguments, error));
    PLAIT_TRY(plait_model_run(made->model, &made->arguments, made->outputs, error));
    if (verbose)
        PLAIT_TRY(print_ranks(made, error));
    PLAIT_TRY(give_outputs(made, error));
    PLAIT_TRY(check_outputs(made, error));
    /* Last, because further calls may change the model's state. */
    return verbose ? print_time(made, error) : PLAIT_OK;
}

static plait_status explain(call *made, plait_error *error) {
    bool has_inputs = made->line->operand_count > 1;
    PLAIT_TRY(load(made, has_inputs, error));
    return print_plan(made, has_inputs ? &made->arguments : NULL, error);
}

static plait_status with_call(plait_status (*action)(call *, plait_error *), plait_runtime *runtime,
                              const plait_command_line *line, plait_error *error) {
    if (line->operand_count == 0)
        return plait_fail(error, PLAIT_INVALID, "no model file is given; see plait --help");
    call made = {.line = line, .arena = line->options.arena, .runtime = runtime};
    plait_status status = action(&made, error);
    for (int32_t i = 0; i < made.output_count; i++)
        free(made.outputs[i].data);
    plait_inputs_free(&made.arguments);
    plait_model_destroy(made.model);
    return status;
}

plait_status plait_command_run(plait_runtime *runtime, const plait_command_line *line,
                               plait_error *error) {
    return line->script ? plait_command_script(line, error) : with_call(run, runtime, line, error);
}

plait_status plait_command_explain(plait_runtime *runtime, const plait_command_line *line,
                                   plait_error *error) {
    return with_call(explain, runtime, line, error);
}
