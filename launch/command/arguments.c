#include "launch/command/arguments.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define FIELD(name) offsetof(plait_command_line, name)

/* The flags that are not options. */
static const struct flag {
    const char *name, *brief;
    const char *commands; /* that take it; NULL for all */
    const char *needs;    /* NULL for a switch */
    size_t offset;
} flags[] = {
    {"--help", "-h", NULL, NULL, FIELD(help)},
    {"--output", "-o", "run bench", "a path", FIELD(output_folder)},
    {"--verbose", "-v", "run", NULL, FIELD(verbose)},
    {"--python", "", "run", "a path", FIELD(python)},
    {"--expect", "", "run", "a path", FIELD(expected)},
    {"--cluster", "", "explain", "a path", FIELD(cluster)},
    {"--time-rank", "", "explain", "a rank", FIELD(timed_rank)},
    {"--counts", "", "bench", "numbers of ranks", FIELD(counts)},
    {"--strategies", "", "bench", "names of strategies", FIELD(strategies)},
    {"--scaling", "", "bench", "strong or weak", FIELD(scaling)},
    {"--seconds", "", "bench", "a number", FIELD(seconds)},
    {"--rounds", "", "bench", "a number", FIELD(rounds)},
    {"--pause", "", "bench", "a number of milliseconds", FIELD(pause_ms)},
    {"--describe", "", "topo", NULL, FIELD(describes)},
};

static bool is_script(const char *word) {
    const char *suffix = strrchr(word, '.');
    return suffix && strcmp(suffix, ".py") == 0;
}

static const struct flag *find_flag(const char *command, const char *name) {
    for (const struct flag *flag = flags; flag < flags + PLAIT_COUNT_OF(flags); flag++)
        if ((strcmp(name, flag->name) == 0 || strcmp(name, flag->brief) == 0) &&
            (!flag->commands || strstr(flag->commands, command)))
            return flag;
    return NULL;
}

static const char **find_value(plait_command_line *line, const struct flag *flag) {
    if (flag->offset != FIELD(expected))
        return (const char **)((char *)line + flag->offset);
    PLAIT_PUSH(line->options.arena, line->expected, line->expected_count, NULL);
    return &line->expected[line->expected_count - 1];
}

/* `value` is what followed an equals sign, if anything did. */
static plait_status parse_option(plait_command_line *line, char **argv, int *at, char *name,
                                 const char *value, plait_error *error) {
    int first = *at;
    PLAIT_TRY(plait_options_parse_flag(&line->options, argv, at, error));
    for (char *dash = name; (dash = strchr(dash, '-'));)
        *dash = '_';
    plait_setting setting = {name[1] == 'n' ? "ranks" : name + 2,
                             *at - first > 1 ? argv[first + 1] : value};
    if (!setting.value)
        PLAIT_TRY(plait_options_get(&line->options, setting.key, &setting.value, error));
    PLAIT_PUSH(line->options.arena, line->settings, line->setting_count, setting);
    return PLAIT_OK;
}

static plait_status parse_flag(plait_command_line *line, const char *command, char **argv, int *at,
                               plait_error *error) {
    const char *word = argv[*at];
    int length = (int)strcspn(word, "=");
    char *name = plait_arena_printf(line->options.arena, "%.*s", length, word);
    const char *value = word[length] ? word + length + 1 : NULL;
    const struct flag *flag = find_flag(command, name);
    if (!flag)
        return parse_option(line, argv, at, name, value, error);
    if (!flag->needs && value)
        return plait_fail(error, PLAIT_INVALID, "option '%s' takes no value", name);
    value = !flag->needs ? name : value ? value : argv[++*at];
    if (!value || !*value)
        return plait_fail(error, PLAIT_INVALID, "option '%s' needs %s", name, flag->needs);
    *find_value(line, flag) = value;
    ++*at;
    return PLAIT_OK;
}

plait_status plait_command_line_parse(plait_arena *arena, const char *command, char **argv,
                                      plait_command_line *line, plait_error *error) {
    bool runs = strcmp(command, "run") == 0;
    *line = (plait_command_line){0};
    PLAIT_TRY(plait_options_init(&line->options, arena, error));
    bool takes_flags = true;
    for (int at = 0; argv[at] && !line->script;) {
        if (takes_flags && strcmp(argv[at], "--") == 0) {
            takes_flags = false;
            at++;
        } else if (takes_flags && argv[at][0] == '-') {
            PLAIT_TRY(parse_flag(line, command, argv, &at, error));
        } else if (runs && line->operand_count == 0 && is_script(argv[at])) {
            line->script = &argv[at];
        } else {
            PLAIT_PUSH(arena, line->operands, line->operand_count, argv[at++]);
        }
    }
    if (line->script && (line->output_folder || line->expected || line->verbose))
        return plait_fail(error, PLAIT_INVALID,
                          "-o, --expect and --verbose are for a model file, not a script");
    return PLAIT_OK;
}

plait_status plait_number_parse(const char *name, const char *text, double least, double most,
                                double *value, plait_error *error) {
    if (!text)
        return PLAIT_OK;
    char *end;
    *value = strtod(text, &end);
    if (end == text || *end)
        return plait_fail(error, PLAIT_INVALID,
                          "%s takes a number such as 12.5, with no comma or unit, not '%s'", name,
                          text);
    if (!(*value >= least && *value <= most))
        return plait_fail(error, PLAIT_INVALID, "%s takes a number from %g to %g, not '%s'", name,
                          least, most, text);
    return PLAIT_OK;
}

plait_status plait_count_parse(const char *name, const char *text, int32_t least, int32_t most,
                               int32_t *value, plait_error *error) {
    if (!text)
        return PLAIT_OK;
    char *end;
    long number = strtol(text, &end, 10);
    if (end == text || *end || number < least || number > most)
        return plait_fail(error, PLAIT_INVALID, "%s takes a whole number from %d to %d, not '%s'",
                          name, least, most, text);
    *value = (int32_t)number;
    return PLAIT_OK;
}
