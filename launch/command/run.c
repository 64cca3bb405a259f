/* `plait run` on a model file. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "graph/base/file.h"
#include "launch/command/call.h"
#include "launch/command/commands.h"
#include "launch/command/outputs.h"
#include "launch/npy.h"

static const double tolerance = 1e-4, timing_seconds = 0.3;

typedef plait_command_call call;

static plait_status give_outputs(const call *made, plait_error *error) {
    plait_arena *arena = made->line->options.arena;
    const char *folder = made->line->output_folder;
    if (folder)
        PLAIT_TRY(plait_folder_make(folder, PLAIT_OUTPUT_FOLDER_MODE, error));
    for (int32_t i = 0; i < made->output_count; i++) {
        const plait_tensor *output = &made->outputs[i];
        const char *shown = plait_output_preview(arena, output);
        if (folder) {
            const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
            shown = plait_arena_printf(arena, "%s%s%d.npy", folder, slash, i);
            PLAIT_TRY(plait_npy_write(shown, output, error));
        }
        printf("output %d: %s %s\n", i, plait_output_type(arena, output), shown);
    }
    return PLAIT_OK;
}

static plait_status check_outputs(const call *made, plait_error *error) {
    plait_arena *arena = made->line->options.arena;
    for (int32_t i = 0; i < made->line->expected_count; i++) {
        const char *path = made->line->expected[i];
        double share;
        PLAIT_TRY(plait_output_compare(arena, &made->outputs[i], path, &share, error));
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

static plait_status print_time(const call *made, plait_error *error) {
    plait_samples samples = {0};
    PLAIT_TRY(plait_call_time(made, timing_seconds, 0, &samples, error));
    printf("time: %.4g ms for a warm call (median of %d)\n",
           plait_samples_quantile(&samples, 0.5) * 1e3, samples.count);
    return PLAIT_OK;
}

static plait_status run(call *made, plait_error *error) {
    bool verbose = made->line->verbose;
    PLAIT_TRY(plait_call_load(made, error));
    PLAIT_TRY(plait_call_read_inputs(made, error));
    int32_t count = plait_model_describe(made->model)->output_count;
    if (made->line->expected_count > count)
        return plait_fail(error, PLAIT_INVALID, "--expect is given %d times, for %d outputs",
                          made->line->expected_count, count);
    PLAIT_TRY(plait_call_allocate_outputs(made, error));
    if (verbose)
        PLAIT_TRY(plait_print_plan(made->model, &made->arguments, error));
    PLAIT_TRY(plait_model_run(made->model, &made->arguments, made->outputs, error));
    if (verbose)
        PLAIT_TRY(print_ranks(made, error));
    PLAIT_TRY(give_outputs(made, error));
    PLAIT_TRY(check_outputs(made, error));
    /* Last, because further calls may change the model's state. */
    return verbose ? print_time(made, error) : PLAIT_OK;
}

plait_status plait_command_run(plait_runtime *runtime, const plait_command_line *line,
                               plait_error *error) {
    if (line->script)
        return plait_command_script(line, error);
    call made = {.line = line, .runtime = runtime};
    plait_status status = run(&made, error);
    plait_call_free(&made);
    return status;
}
