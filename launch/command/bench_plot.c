/* A benchmark as an SVG plot: for each scaling, the gain over the ranks, on axes of powers of 2. */
#include <math.h>
#include <string.h>

#include "graph/base/integer.h"
#include "launch/command/bench.h"

enum { SIDE = 340, LEFT = 70, TOP = 70, PANEL_WIDTH = 440, HEIGHT = 520, LEGEND_STEP = 100 };

#define GREY "#888888"
#define DASHED " stroke-dasharray=\"5 4\""

/* They can be told apart with any kind of colour blindness. */
static const char *const colours[] = {"#0072b2", "#e69f00", "#009e73", "#cc79a7"};

typedef struct panel {
    plait_text *text;
    const plait_bench *bench;
    bool is_weak;
    double left;
    double most_ranks, least_gain, most_gain; /* as powers of 2 */
} panel;

typedef struct spot {
    double x, y;
} spot;

static spot locate(const panel *p, double ranks, double gain) {
    return (spot){p->left + SIDE * log2(ranks) / p->most_ranks,
                  TOP + SIDE * (p->most_gain - log2(gain)) / (p->most_gain - p->least_gain)};
}

static void draw_line(plait_text *text, spot from, spot to, const char *colour, const char *style) {
    plait_text_printf(text, "<path d=\"M%.1f %.1fL%.1f %.1f\" stroke=\"%s\"%s/>\n", from.x, from.y,
                      to.x, to.y, colour, style);
}

static void draw_words(plait_text *text, spot at, const char *anchor, const char *words) {
    plait_text_printf(text, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">", at.x, at.y, anchor);
    for (const unsigned char *c = (const unsigned char *)words; *c; c++)
        plait_text_printf(text, strchr("&<>", *c) ? "&#%d;" : "%c", *c < ' ' ? ' ' : *c);
    plait_text_printf(text, "</text>\n");
}

static bool is_shown(const plait_bench_point *point, bool is_weak) {
    return point->is_weak == is_weak && point->ranks > 1 && point->gain > 0;
}

/* Whether it has anything to show. */
static bool fit_axes(panel *p) {
    for (int32_t i = 0; i < p->bench->point_count; i++) {
        const plait_bench_point *point = &p->bench->points[i];
        if (!is_shown(point, p->is_weak))
            continue;
        double least = point->gain * point->seconds / point->high_seconds;
        double most = point->gain * point->seconds / point->low_seconds;
        p->most_ranks = log2(point->ranks);
        p->least_gain = fmin(p->least_gain, log2(fmin(least, point->predicted_gain)));
        p->most_gain =
            fmax(p->most_gain, log2(fmax(fmax(most, point->predicted_gain), point->ranks)));
    }
    return p->most_ranks > 0;
}

static void draw_axes(const panel *p) {
    plait_text *text = p->text;
    /* A short axis has room for marks between the powers of 2. */
    double step = p->most_gain - p->least_gain < 3 ? 0.25 : 0;
    double gain = step ? step : exp2(floor(p->least_gain));
    while (log2(gain) <= p->most_gain) {
        spot at = locate(p, 1, gain);
        if (log2(gain) >= p->least_gain) {
            draw_line(text, at, (spot){at.x + SIDE, at.y}, "#e4e4e4", "");
            draw_words(text, (spot){at.x - 8, at.y + 4}, "end",
                       plait_arena_printf(text->arena, "%.3g", gain));
        }
        gain += step ? step * fmax(1, exp2(floor(log2(gain)))) : gain;
    }
    for (int32_t i = 0, last = 0; i < p->bench->point_count; i++) {
        const plait_bench_point *point = &p->bench->points[i];
        if (point->ranks == last || (i > 0 && !is_shown(point, p->is_weak)))
            continue;
        last = point->ranks;
        double x = locate(p, last, 1).x;
        draw_line(text, (spot){x, TOP}, (spot){x, TOP + SIDE}, "#e4e4e4", "");
        draw_words(text, (spot){x, TOP + SIDE + 20}, "middle",
                   plait_arena_printf(text->arena, "%d", last));
    }
    double middle = p->left + SIDE / 2.0, ranks = exp2(p->most_ranks);
    draw_words(text, (spot){middle, TOP + SIDE + 40}, "middle", "ranks");
    draw_words(text, (spot){middle, TOP - 14}, "middle",
               p->is_weak ? "Weak scaling: throughput over one rank's"
                          : "Strong scaling: speed over one rank's");
    draw_line(text, locate(p, 1, 1), locate(p, ranks, ranks), GREY, "");
}

/* Earlier strategies are drawn thicker, so that they still show beneath equal ones. */
static void draw_strategy(const panel *p, int32_t number) {
    const plait_bench *bench = p->bench;
    const char *colour = colours[number % PLAIT_COUNT_OF(colours)];
    const char *width = number ? " stroke-width=\"1.5\"" : " stroke-width=\"4\"";
    spot measured = locate(p, 1, 1), predicted = measured;
    for (int32_t i = 0; i < bench->point_count; i++) {
        const plait_bench_point *point = &bench->points[i];
        if (!is_shown(point, p->is_weak) || strcmp(point->strategy, bench->strategies[number]) != 0)
            continue;
        spot at = locate(p, point->ranks, point->gain);
        spot foreseen = locate(p, point->ranks, point->predicted_gain);
        double work = point->gain * point->seconds;
        draw_line(p->text, predicted, foreseen, colour, DASHED);
        draw_line(p->text, measured, at, colour, width);
        draw_line(p->text, locate(p, point->ranks, work / point->low_seconds),
                  locate(p, point->ranks, work / point->high_seconds), colour, width);
        plait_text_printf(p->text, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"%d\" fill=\"%s\"/>\n", at.x,
                          at.y, number ? 3 : 5, colour);
        measured = at;
        predicted = foreseen;
    }
}

static void draw_key(plait_text *text, spot at, const char *colour, const char *style,
                     const char *words) {
    draw_line(text, (spot){at.x, at.y - 4}, (spot){at.x + 24, at.y - 4}, colour, style);
    draw_words(text, (spot){at.x + 30, at.y}, "start", words);
}

static void draw_legend(plait_text *text, const plait_bench *bench) {
    enum { X = 30, Y = HEIGHT - 40 };
    for (int32_t i = 0; i < bench->strategy_count; i++)
        draw_key(text, (spot){X + i * LEGEND_STEP, Y}, colours[i % PLAIT_COUNT_OF(colours)],
                 " stroke-width=\"3\"", bench->strategies[i]);
    draw_key(text, (spot){X, Y + 22}, GREY, "", "ideal");
    draw_key(text, (spot){X + LEGEND_STEP, Y + 22}, GREY, DASHED, "predicted");
    draw_words(text, (spot){X + 2.1 * LEGEND_STEP, Y + 22}, "start", "bars: quartiles");
}

const char *plait_bench_plot(const plait_bench *bench) {
    plait_text body = {.arena = bench->arena};
    int32_t panels = 0;
    for (int weak = 0; weak < 2; weak++) {
        panel p = {&body, bench, weak, LEFT + panels * PANEL_WIDTH, 0, 0, 0};
        if (!fit_axes(&p))
            continue;
        panels++;
        draw_axes(&p);
        for (int32_t i = 0; i < bench->strategy_count; i++)
            draw_strategy(&p, i);
    }
    if (panels)
        draw_legend(&body, bench);
    else
        draw_words(&body, (spot){LEFT, TOP}, "start",
                   "A plot needs times on one rank and on more.");
    int32_t width = (int32_t)plait_max(panels, 1) * PANEL_WIDTH + 20;
    const char *folder_end = strrchr(bench->model, '/');
    draw_words(&body, (spot){width / 2.0, 26}, "middle",
               plait_arena_printf(bench->arena, "%s; threads for each rank: %d",
                                  folder_end ? folder_end + 1 : bench->model,
                                  bench->machine->controller.threads));
    return plait_arena_printf(
        bench->arena,
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
        "font-family=\"sans-serif\" font-size=\"13\">\n"
        "<rect width=\"%d\" height=\"%d\" fill=\"white\"/>\n%s</svg>\n",
        width, HEIGHT, width, HEIGHT, plait_text_string(&body));
}
