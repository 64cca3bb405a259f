/* `plait bench`. One job serves every number of ranks, since a launcher's cannot shrink: a point
 * plans for the job's first ranks, and the others stay idle. */
#include "launch/command/bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "graph/base/integer.h"
#include "launch/command/commands.h"
#include "launch/controller/model.h"
#include "launch/rates/machine.h"

enum { MOST_ROUNDS = 1000, MOST_SECONDS = 3600, MOST_PAUSE_MS = 1000 };

typedef struct session {
    plait_bench bench;
    plait_runtime *runtime;
    const plait_command_line *line;
    plait_site *local; /* with the threads of one rank */
    bool scalings[2];  /* strong and weak */
    double seconds, pause_ms;
    int32_t rounds;
} session;

static plait_status read_flags(session *s, plait_error *error) {
    const plait_command_line *line = s->line;
    PLAIT_TRY(plait_number_parse("--seconds", line->seconds, 0, MOST_SECONDS, &s->seconds, error));
    PLAIT_TRY(plait_number_parse("--pause", line->pause_ms, 0, MOST_PAUSE_MS, &s->pause_ms, error));
    PLAIT_TRY(plait_count_parse("--rounds", line->rounds, 1, MOST_ROUNDS, &s->rounds, error));
    s->scalings[0] = !line->scaling || strcmp(line->scaling, "strong") == 0;
    s->scalings[1] = !line->scaling || strcmp(line->scaling, "weak") == 0;
    if (!s->scalings[0] && !s->scalings[1])
        return plait_fail(error, PLAIT_INVALID, "--scaling takes strong or weak, not '%s'",
                          line->scaling);
    const char *list = line->strategies ? line->strategies : "auto,data,tensor,pipeline";
    plait_options options = line->options;
    if (!line->strategies && options.strategy != PLAIT_STRATEGY_AUTO)
        PLAIT_TRY(plait_options_get(&options, "strategy", &list, error));
    for (char *rest = plait_arena_printf(s->bench.arena, "%s", list); rest;) {
        const char *name;
        PLAIT_TRY(plait_options_set(&options, "strategy", strsep(&rest, ","), error));
        PLAIT_TRY(plait_options_get(&options, "strategy", &name, error));
        PLAIT_PUSH(s->bench.arena, s->bench.strategies, s->bench.strategy_count, name);
    }
    return PLAIT_OK;
}

static plait_status find_machine(session *s, plait_error *error) {
    plait_options options = s->line->options;
    plait_site *job, *none;
    PLAIT_TRY(plait_runtime_find_sites(s->runtime, &options, &s->local, &job, error));
    if (job) {
        PLAIT_TRY(job->ops->start(job, error));
        plait_options alone = {
            .arena = options.arena, .ranks = 1, .threads = job->executors[0].threads};
        PLAIT_TRY(plait_runtime_find_sites(s->runtime, &alone, &s->local, &none, error));
    }
    return plait_machine_find(s->runtime, &options, s->local, job, &s->bench.machine, error);
}

static plait_status list_points(session *s, plait_error *error) {
    plait_bench *bench = &s->bench;
    int32_t most = (int32_t)plait_max(bench->machine->rank_count, 1);
    bool *wanted = PLAIT_NEW(bench->arena, bool, most + 1);
    char *rest = s->line->counts ? plait_arena_printf(bench->arena, "%s", s->line->counts) : NULL;
    for (int32_t count = 2; !rest && count <= most; count++)
        wanted[count] = count == most || (count & (count - 1)) == 0;
    while (rest) {
        int32_t count;
        PLAIT_TRY(plait_count_parse("--counts", strsep(&rest, ","), 1, most, &count, error));
        wanted[count] = true;
    }
    PLAIT_PUSH(bench->arena, bench->points, bench->point_count, {.ranks = 1, .strategy = "auto"});
    for (int weak = 0; weak < 2; weak++)
        for (int32_t count = 2; count <= most && s->scalings[weak]; count++)
            for (int32_t i = 0; i < bench->strategy_count && wanted[count]; i++)
                PLAIT_PUSH(bench->arena, bench->points, bench->point_count,
                           {.is_weak = weak, .ranks = count, .strategy = bench->strategies[i]});
    return PLAIT_OK;
}

static plait_status repeat_rows(plait_tensor *input, int32_t times, plait_error *error) {
    plait_tensor longer = *input;
    longer.shape[0] *= times;
    PLAIT_TRY(plait_tensor_allocate(&longer, error));
    plait_tensor part = longer;
    part.shape[0] = input->shape[0];
    for (int32_t i = 0; i < times; i++) {
        plait_tensor_copy(&part, input);
        part.data = (char *)part.data + plait_tensor_span(&part).bytes;
    }
    free(input->data);
    *input = longer;
    return PLAIT_OK;
}

static plait_status grow_batch(const plait_command_call *call, int32_t times, plait_error *error) {
    const plait_model_info *info = plait_model_describe(call->model);
    bool has_grown = false;
    for (int32_t i = 0; i < info->input_count; i++) {
        if (info->inputs[i].dims == 0 || info->inputs[i].shape[0] >= 0)
            continue;
        PLAIT_TRY(repeat_rows((plait_tensor *)&call->arguments.inputs[i], times, error));
        has_grown = true;
    }
    return has_grown
               ? PLAIT_OK
               : plait_fail(error, PLAIT_INVALID,
                            "weak scaling needs a model that was exported with a dynamic batch");
}

static plait_status plan_and_run(const session *s, plait_bench_point *point, plait_error *error) {
    plait_command_call *call = &point->call;
    plait_model *model = call->model;
    plait_machine *machine = plait_arena_copy(model->arena, s->bench.machine, sizeof *machine);
    machine->rank_count = point->ranks > 1 ? point->ranks : 0;
    model->machine = machine;
    model->local = s->local;
    PLAIT_TRY(plait_options_set(&model->options, "strategy", point->strategy, error));
    if (point->is_weak)
        PLAIT_TRY(grow_batch(call, point->ranks, error));
    PLAIT_TRY(plait_call_allocate_outputs(call, error));
    PLAIT_TRY(plait_model_run(model, &call->arguments, call->outputs, error));
    const plait_forecast *forecast = &model->current->plan->forecast;
    point->plan = plait_arena_printf(s->bench.arena, "%s", forecast->name);
    point->ranks_used = (int32_t)plait_max(forecast->rank_count, 1);
    point->predicted_seconds = forecast->seconds;
    return PLAIT_OK;
}

/* A wrong file or input ends the benchmark, but a refusal to plan ends only the point. */
static plait_status prepare(const session *s, plait_bench_point *point, plait_error *error) {
    plait_command_call *call = &point->call;
    *call = (plait_command_call){.line = s->line, .runtime = s->runtime};
    PLAIT_TRY(plait_call_load(call, error));
    PLAIT_TRY(plait_call_read_inputs(call, error));
    plait_tensor *shapes = PLAIT_NEW(s->bench.arena, plait_tensor, call->model->info.output_count);
    PLAIT_TRY(plait_model_shape_outputs(call->model, &call->arguments, shapes, error));
    plait_status status = plan_and_run(s, point, error);
    if (status != PLAIT_INVALID && status != PLAIT_UNSPLITTABLE && status != PLAIT_UNSUPPORTED)
        return status;
    point->refusal = plait_arena_printf(s->bench.arena, "%s", error->message);
    return PLAIT_OK;
}

static void put_away(plait_bench_point *point) {
    plait_call_free(&point->call);
    point->call = (plait_command_call){0};
}

static plait_status take_turn(const session *s, plait_bench_point *point, bool is_warm,
                              plait_error *error) {
    const plait_command_call *call = &point->call;
    /* Other points have had the caches, and have let this one's cores fall asleep. */
    if (!is_warm)
        PLAIT_TRY(plait_model_run(call->model, &call->arguments, call->outputs, error));
    return plait_call_time(call, s->seconds / s->rounds, s->pause_ms / 1e3, &point->samples, error);
}

static plait_status measure(const session *s, plait_error *error) {
    for (int32_t round = 1; round <= s->rounds; round++) {
        for (int32_t i = 0; i < s->bench.point_count; i++) {
            plait_bench_point *point = &s->bench.points[i];
            if (round == 1)
                PLAIT_TRY(prepare(s, point, error));
            if (!point->refusal)
                PLAIT_TRY(take_turn(s, point, round == 1, error));
            if (point->refusal || round == s->rounds)
                put_away(point);
        }
    }
    return PLAIT_OK;
}

static plait_status summarize(const plait_bench *bench, plait_error *error) {
    bool has_result = false;
    for (int32_t i = 0; i < bench->point_count; i++) {
        plait_bench_point *point = &bench->points[i];
        if (point->refusal)
            continue;
        has_result = true;
        point->low_seconds = plait_samples_quantile(&point->samples, 0.25);
        point->seconds = plait_samples_quantile(&point->samples, 0.5);
        point->high_seconds = plait_samples_quantile(&point->samples, 0.75);
        double work = point->is_weak ? point->ranks : 1;
        point->gain = work * bench->points[0].seconds / point->seconds;
        point->predicted_gain =
            work * bench->points[0].predicted_seconds / point->predicted_seconds;
    }
    return has_result ? PLAIT_OK : plait_fail(error, PLAIT_INVALID, "%s", bench->points[0].refusal);
}

static plait_status save(const session *s, const char *name, const char *text, plait_error *error) {
    const char *path = plait_arena_printf(s->bench.arena, "%s/%s", s->line->output_folder, name);
    return plait_file_write(path, &(plait_span){text, strlen(text)}, 1, error);
}

static plait_status conduct(session *s, plait_error *error) {
    const char *folder = s->line->output_folder;
    PLAIT_TRY(read_flags(s, error));
    if (folder)
        PLAIT_TRY(plait_folder_make(folder, PLAIT_OUTPUT_FOLDER_MODE, error));
    plait_runtime_lock(s->runtime);
    plait_status status = find_machine(s, error);
    plait_runtime_unlock(s->runtime);
    PLAIT_TRY(status);
    PLAIT_TRY(list_points(s, error));
    PLAIT_TRY(measure(s, error));
    PLAIT_TRY(summarize(&s->bench, error));
    printf("%s", plait_bench_table(&s->bench));
    if (!folder)
        return PLAIT_OK;
    PLAIT_TRY(save(s, "bench.json", plait_bench_json(&s->bench), error));
    return save(s, "bench.svg", plait_bench_plot(&s->bench), error);
}

plait_status plait_command_bench(plait_runtime *runtime, const plait_command_line *line,
                                 plait_error *error) {
    session s = {.bench = {.arena = line->options.arena, .model = line->operands[0]},
                 .runtime = runtime,
                 .line = line,
                 .seconds = 1,
                 .rounds = 1};
    plait_status status = conduct(&s, error);
    for (int32_t i = 0; i < s.bench.point_count; i++)
        put_away(&s.bench.points[i]);
    return status;
}
