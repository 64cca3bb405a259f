#include "launch/command/arguments.h"

#include <string.h>

static bool is_flag(const char *word, const char *brief, const char *full) {
    return strcmp(word, brief) == 0 || strcmp(word, full) == 0;
}

static bool is_script(const char *word) {
    const char *suffix = strrchr(word, '.');
    return suffix && strcmp(suffix, ".py") == 0;
}

/* Where the value of one of the flags of `plait run` goes, or NULL if `name` is none of them. */
static const char **find_value(plait_command_line *line, const char *name) {
    if (is_flag(name, "-o", "--output"))
        return &line->output_folder;
    if (strcmp(name, "--python") == 0)
        return &line->python;
    if (strcmp(name, "--expect") != 0)
        return NULL;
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

static plait_status parse_flag(plait_command_line *line, char **argv, int *at, bool runs,
                               plait_error *error) {
    const char *word = argv[*at];
    bool *on = is_flag(word, "-h", "--help")              ? &line->help
               : runs && is_flag(word, "-v", "--verbose") ? &line->verbose
                                                          : NULL;
    if (on) {
        *on = true;
        ++*at;
        return PLAIT_OK;
    }
    int length = (int)strcspn(word, "=");
    char *name = plait_arena_printf(line->options.arena, "%.*s", length, word);
    const char *value = word[length] ? word + length + 1 : NULL;
    const char **place = runs ? find_value(line, name) : NULL;
    if (!place)
        return parse_option(line, argv, at, name, value, error);
    *place = value ? value : argv[++*at];
    if (!*place || !**place)
        return plait_fail(error, PLAIT_INVALID, "option '%s' needs a path", name);
    ++*at;
    return PLAIT_OK;
}

plait_status plait_command_line_parse(plait_arena *arena, char **argv, bool runs,
                                      plait_command_line *line, plait_error *error) {
    *line = (plait_command_line){0};
    PLAIT_TRY(plait_options_init(&line->options, arena, error));
    bool takes_flags = true;
    for (int at = 0; argv[at] && !line->script;) {
        if (takes_flags && strcmp(argv[at], "--") == 0) {
            takes_flags = false;
            at++;
        } else if (takes_flags && argv[at][0] == '-') {
            PLAIT_TRY(parse_flag(line, argv, &at, runs, error));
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
