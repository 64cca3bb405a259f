/* A benchmark as a table and as JSON. */
#include <string.h>

#include "graph/base/integer.h"
#include "launch/command/bench.h"

static int32_t count_hosts(const plait_machine *machine) {
    return machine->rank_count ? machine->ranks[machine->rank_count - 1].host + 1 : 1;
}

static void add_row(plait_text *text, const plait_bench_point *point) {
    plait_text_printf(text, "%5d  %-8s  ", point->ranks, point->ranks > 1 ? point->strategy : "");
    if (point->refusal) {
        plait_text_printf(text, "no plan: %s\n", point->refusal);
        return;
    }
    double spread = (point->high_seconds - point->low_seconds) / 2 / point->seconds;
    plait_text_printf(text, "%10.3f  %5.1f%%  %10.3f  %+5.0f%%  ", point->seconds * 1e3,
                      spread * 100, point->predicted_seconds * 1e3,
                      (point->predicted_seconds / point->seconds - 1) * 100);
    if (point->gain > 0)
        plait_text_printf(text, "%6.2f  %9.0f%%", point->gain, point->gain / point->ranks * 100);
    else
        plait_text_printf(text, "%6s  %10s", "-", "-");
    plait_text_printf(text, "  %s", point->plan);
    if (point->ranks_used > 1 && point->ranks_used < point->ranks)
        plait_text_printf(text, ", on %d ranks", point->ranks_used);
    plait_text_printf(text, "\n");
}

/* Whether the points from `first` on all have the same refusal. */
static bool are_all_refused(const plait_bench *bench, int32_t first) {
    const char *refusal = bench->points[first].refusal;
    for (int32_t i = first; i < bench->point_count && refusal; i++)
        if (!bench->points[i].refusal || strcmp(bench->points[i].refusal, refusal) != 0)
            return false;
    return refusal;
}

const char *plait_bench_table(const plait_bench *bench) {
    static const char *const titles[] = {"Strong scaling: the same inputs on more ranks",
                                         "Weak scaling: the batch grows with the ranks"};
    plait_text text = {.arena = bench->arena};
    plait_text_printf(&text, "%s; threads for each rank: %d; hosts: %d\n", bench->model,
                      bench->machine->controller.threads, count_hosts(bench->machine));
    for (int32_t i = (int32_t)plait_min(1, bench->point_count - 1), first = i;
         i < bench->point_count; i++) {
        const plait_bench_point *point = &bench->points[i];
        if (i == first || point->is_weak != point[-1].is_weak) {
            if (point->is_weak && are_all_refused(bench, i)) {
                plait_text_printf(&text, "\nSkipped: %s\n", point->refusal);
                break;
            }
            plait_text_printf(&text, "\n%s\n", titles[point->is_weak]);
            plait_text_printf(&text, "ranks  strategy   median ms  spread   predicted   error    "
                                     "gain  efficiency  plan\n");
            add_row(&text, &bench->points[0]);
        }
        if (i > 0)
            add_row(&text, point);
    }
    return plait_text_string(&text);
}

static void add_string(plait_text *text, const char *key, const char *value) {
    plait_text_printf(text, "\"%s\": \"", key);
    for (const unsigned char *at = (const unsigned char *)value; *at; at++)
        plait_text_printf(text, *at < ' ' || *at == '"' || *at == '\\' ? "\\u%04x" : "%c", *at);
    plait_text_printf(text, "\"");
}

static void add_point(plait_text *text, const plait_bench_point *point) {
    plait_text_printf(text, "{\"scaling\": \"%s\", \"ranks\": %d, \"strategy\": \"%s\", ",
                      point->is_weak ? "weak" : "strong", point->ranks, point->strategy);
    add_string(text, point->refusal ? "refusal" : "plan",
               point->refusal ? point->refusal : point->plan);
    if (!point->refusal)
        plait_text_printf(text,
                          ", \"ranks_used\": %d, \"calls\": %d, \"median_s\": %.6g, "
                          "\"quartiles_s\": [%.6g, %.6g], \"predicted_s\": %.6g",
                          point->ranks_used, point->samples.count, point->seconds,
                          point->low_seconds, point->high_seconds, point->predicted_seconds);
    if (point->gain > 0)
        plait_text_printf(text, ", \"gain\": %.6g", point->gain);
    plait_text_printf(text, "}");
}

const char *plait_bench_json(const plait_bench *bench) {
    plait_text text = {.arena = bench->arena};
    plait_text_printf(&text, "{\n  ");
    add_string(&text, "model", bench->model);
    plait_text_printf(&text, ",\n  \"version\": \"%s\",\n  \"threads\": %d,\n  \"hosts\": %d,\n",
                      PLAIT_VERSION, bench->machine->controller.threads,
                      count_hosts(bench->machine));
    plait_text_printf(&text, "  \"points\": [");
    for (int32_t i = 0; i < bench->point_count; i++) {
        plait_text_printf(&text, "%s\n    ", i ? "," : "");
        add_point(&text, &bench->points[i]);
    }
    plait_text_printf(&text, "\n  ]\n}\n");
    return plait_text_string(&text);
}
