#include "launch/options.h"

#include <ctype.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "kernels/isa.h"

enum { MOST_THREADS = 1 << 12, USUAL_MAX_PLANS = 1024 };
enum { USUAL_TIMEOUT_MS = 30000, LONGEST_TIMEOUT_S = 86400 };

static const char *const strategy_names[] = {
    [PLAIT_STRATEGY_AUTO] = "auto",
    [PLAIT_STRATEGY_DATA] = "data",
    [PLAIT_STRATEGY_TENSOR] = "tensor",
    [PLAIT_STRATEGY_PIPELINE] = "pipeline",
};

/* The place of `word` among `words`, in any case, or -1. */
static int32_t find_word(const char *word, const char *const *words, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        if (strcasecmp(word, words[i]) == 0)
            return i;
    return -1;
}

static const char *copy_text(const plait_options *options, const char *text) {
    return plait_arena_copy(options->arena, text, strlen(text) + 1);
}

static bool parse_count(const char *text, int32_t most, int32_t automatic, int32_t *count) {
    if (strcasecmp(text, "auto") == 0) {
        *count = automatic;
        return true;
    }
    char *end;
    long value = strtol(text, &end, 10);
    *count = (int32_t)value;
    return !*end && value >= 1 && value <= most;
}

static const char *show_number(const plait_options *options, int64_t value) {
    return value ? plait_arena_printf(options->arena, "%" PRId64, value) : "";
}

static bool parse_ranks(plait_options *options, const char *text) {
    return parse_count(text, PLAIT_MOST_RANKS, PLAIT_RANKS_AUTO, &options->ranks);
}

static const char *show_ranks(const plait_options *options) {
    return options->ranks == PLAIT_RANKS_AUTO ? "auto" : show_number(options, options->ranks);
}

static bool parse_hosts(plait_options *options, const char *text) {
    options->hosts = copy_text(options, text);
    /* A host that began with a dash would be a flag to mpirun or ssh. */
    bool plain = text[0] != '-' && !strstr(text, ",-");
    for (const char *at = text; *at; at++)
        plain &= isalnum((unsigned char)*at) || strchr("-_.,:@", *at);
    return plain;
}

static const char *show_hosts(const plait_options *options) {
    return options->hosts ? options->hosts : "";
}

static bool parse_threads(plait_options *options, const char *text) {
    return parse_count(text, MOST_THREADS, 0, &options->threads);
}

static const char *show_threads(const plait_options *options) {
    return show_number(options, options->threads);
}

static bool parse_strategy(plait_options *options, const char *text) {
    int32_t found = find_word(text, strategy_names, PLAIT_COUNT_OF(strategy_names));
    options->strategy = (plait_strategy)found;
    return found >= 0;
}

static const char *show_strategy(const plait_options *options) {
    return strategy_names[options->strategy];
}

/* Not strtod, whose decimal point depends on the program's locale. */
static double parse_decimal(const char **text) {
    double value = 0, divisor = 1;
    for (; isdigit((unsigned char)**text); ++*text)
        value = 10 * value + (**text - '0');
    if (**text == '.')
        for (++*text; isdigit((unsigned char)**text); ++*text) {
            value = 10 * value + (**text - '0');
            divisor *= 10;
        }
    return value / divisor;
}

static bool parse_memory_limit(plait_options *options, const char *text) {
    static const char units[] = "KMGT";
    static const char *const endings[] = {"", "B", "iB"};
    double bytes = parse_decimal(&text);
    text += *text == ' ';
    const char *unit = *text ? strchr(units, toupper((unsigned char)*text)) : NULL;
    if (unit) {
        bytes *= (double)(INT64_C(1024) << (10 * (unit - units)));
        text++;
    }
    if (find_word(text, endings, unit ? 3 : 2) < 0 || !(bytes >= 1 && bytes < 0x1p62))
        return false;
    options->memory_limit_bytes = (int64_t)bytes;
    return true;
}

static const char *show_memory_limit(const plait_options *options) {
    return show_number(options, options->memory_limit_bytes);
}

static bool parse_timeout(plait_options *options, const char *text) {
    double seconds = parse_decimal(&text);
    if (*text || seconds < 1 || seconds > LONGEST_TIMEOUT_S)
        return false;
    options->timeout_ms = (int32_t)(1000 * seconds);
    return true;
}

static const char *show_timeout(const plait_options *options) {
    return plait_arena_printf(options->arena, "%d.%03d", options->timeout_ms / 1000,
                              options->timeout_ms % 1000);
}

static bool parse_switch(const char *text, bool *is_on) {
    static const char *const words[] = {"0", "1", "false", "true", "off", "on", "no", "yes"};
    int32_t found = find_word(text, words, PLAIT_COUNT_OF(words));
    *is_on = found % 2 == 1;
    return found >= 0;
}

static bool parse_log(plait_options *options, const char *text) {
    return parse_switch(text, &options->log);
}

static const char *show_log(const plait_options *options) {
    return options->log ? "1" : "0";
}

static bool parse_max_plans(plait_options *options, const char *text) {
    return parse_count(text, INT32_MAX, USUAL_MAX_PLANS, &options->max_plans);
}

static const char *show_max_plans(const plait_options *options) {
    return show_number(options, options->max_plans);
}

static bool parse_calibrate(plait_options *options, const char *text) {
    return parse_switch(text, &options->calibrates);
}

static const char *show_calibrate(const plait_options *options) {
    return options->calibrates ? "1" : "0";
}

static bool parse_strict(plait_options *options, const char *text) {
    return parse_switch(text, &options->strict);
}

static const char *show_strict(const plait_options *options) {
    return options->strict ? "1" : "0";
}

static const char *home_folder(plait_arena *arena) {
    const char *home = getenv("HOME");
    if (home && home[0] == '/')
        return home;
    enum { ENTRY_BYTES = 16384 };
    struct passwd entry, *found = NULL;
    (void)getpwuid_r(getuid(), &entry, plait_arena_alloc(arena, ENTRY_BYTES), ENTRY_BYTES, &found);
    return found ? found->pw_dir : NULL;
}

/* Made absolute now, since the program may change its folder before anything is compiled. */
static bool parse_cache_dir(plait_options *options, const char *text) {
    if (text[0] == '/') {
        options->cache_dir = copy_text(options, text);
        return true;
    }
    bool in_home = strncmp(text, "~/", 2) == 0;
    char *current = in_home ? NULL : getcwd(NULL, 0);
    const char *base = in_home ? home_folder(options->arena) : current;
    options->cache_dir =
        base ? plait_arena_printf(options->arena, "%s/%s", base, in_home ? text + 2 : text) : NULL;
    free(current);
    return options->cache_dir != NULL;
}

static const char *show_cache_dir(const plait_options *options) {
    return options->cache_dir;
}

static bool parse_compiler(plait_options *options, const char *text) {
    options->compiler = copy_text(options, text);
    return true;
}

static const char *show_compiler(const plait_options *options) {
    return options->compiler;
}

static bool parse_isa(plait_options *options, const char *text) {
    options->isa = plait_isa_find(text);
    return options->isa >= 0;
}

static const char *show_isa(const plait_options *options) {
    return plait_isas[options->isa].name;
}

/* Words are parted by white space, except inside quotes. Nothing is expanded. */
static bool parse_mpirun(plait_options *options, const char *text) {
    const char **words = NULL;
    int32_t count = 0;
    char *out = plait_arena_alloc(options->arena, strlen(text) + 1);
    while (*(text += strspn(text, " \t\n"))) {
        PLAIT_PUSH(options->arena, words, count, out);
        char quote = '\0';
        for (; *text && (quote || !strchr(" \t\n", *text)); text++) {
            if (*text == quote)
                quote = '\0';
            else if (!quote && (*text == '\'' || *text == '"'))
                quote = *text;
            else
                *out++ = *text;
        }
        if (quote)
            return false;
        *out++ = '\0';
    }
    PLAIT_PUSH(options->arena, words, count, NULL);
    options->mpirun = words;
    return count > 1;
}

static const char *show_mpirun(const plait_options *options) {
    plait_text text = {.arena = options->arena};
    for (const char *const *word = options->mpirun; *word; word++)
        plait_text_printf(&text, "%s%s", text.length ? " " : "", *word);
    return plait_text_string(&text);
}

typedef struct option {
    const char *key;
    const char *value_name; /* in the help; NULL for a switch */
    /* Given text that is not empty. May leave the options spoiled if it returns false. */
    bool (*parse)(plait_options *options, const char *text);
    const char *(*show)(const plait_options *options);
    const char *takes;
    const char *help;
} option;

static const option table[] = {
    {"ranks", "N", parse_ranks, show_ranks, "a number from 1 to 65536, or auto",
     "how many ranks to run on; auto is one for each NUMA node"},
    {"hosts", "LIST", parse_hosts, show_hosts, "host names parted by commas, such as a:2,b:2",
     "where the ranks run, such as a,b or a:2,b:2; one must be this host"},
    {"threads", "N", parse_threads, show_threads, "a number from 1 to 4096, or auto",
     "threads for each rank (default: its physical cores)"},
    {"strategy", "NAME", parse_strategy, show_strategy, "auto, data, tensor or pipeline",
     "how to split: auto (default), data, tensor or pipeline"},
    {"memory_limit", "SIZE", parse_memory_limit, show_memory_limit,
     "a size such as 500000, 512M or 1.5G", "bytes that a plan may use on each rank, such as 4G"},
    {"calibrate", "on|off", parse_calibrate, show_calibrate, "on or off",
     "plan by measured rates (default), or else by nominal ones"},
    {"strict", NULL, parse_strict, show_strict, "true or false",
     "fail on an op that Plait lacks, and do not hand it to PyTorch"},
    {"log", NULL, parse_log, show_log, "true or false",
     "say on standard error which guard failed, and which plan is evicted"},
    {"max_plans", "N", parse_max_plans, show_max_plans, "a number from 1 up",
     "how many plans this process keeps, of all its models (default: 1024)"},
    {"cache_dir", "DIR", parse_cache_dir, show_cache_dir, "the path of a folder",
     "where compiled kernels are kept (default: ~/.cache/plait)"},
    {"compiler", "PROGRAM", parse_compiler, show_compiler, "a program's name or path",
     "the C compiler that builds kernels (default: cc)"},
    {"isa", "NAME", parse_isa, show_isa, plait_isa_names,
     "the best instruction set that kernels may use (default: the CPU's)"},
    {"mpirun", "COMMAND", parse_mpirun, show_mpirun, "a command, with its quotes closed",
     "what starts the ranks, with any flags (default: mpirun)"},
    {"timeout", "SECONDS", parse_timeout, show_timeout, "a number of seconds from 1 to 86400",
     "how long a rank may be silent before the call fails (default: 30)"},
};

typedef enum spelling { AS_KEY, AS_FLAG, AS_VARIABLE } spelling;

static const char *spell(plait_arena *arena, const option *row, spelling as) {
    static const char *const prefixes[] = {
        [AS_KEY] = "", [AS_FLAG] = "--", [AS_VARIABLE] = "PLAIT_"};
    char *name = plait_arena_printf(arena, "%s%s", prefixes[as], row->key);
    for (char *at = name; *at; at++) {
        if (as == AS_FLAG && *at == '_')
            *at = '-';
        if (as == AS_VARIABLE && *at >= 'a' && *at <= 'z')
            *at += 'A' - 'a';
    }
    return name;
}

/* NULL, with an error that lists the options, if `name` spells none. */
static const option *find(plait_arena *arena, const char *name, spelling as, plait_error *error) {
    plait_text known = {.arena = arena};
    for (int32_t i = 0; i < PLAIT_COUNT_OF(table); i++) {
        const char *spelled = spell(arena, &table[i], as);
        if (strcmp(name, spelled) == 0)
            return &table[i];
        plait_text_printf(&known, "%s%s", i ? ", " : "", spelled);
    }
    plait_error_set(error, PLAIT_INVALID, "unknown option '%s'; the options are %s", name,
                    plait_text_string(&known));
    return NULL;
}

static plait_status assign(plait_options *options, const char *name, spelling as, const char *value,
                           plait_error *error) {
    const option *row = find(options->arena, name, as, error);
    if (!row)
        return PLAIT_INVALID;
    plait_options changed = *options;
    if (!*value || !row->parse(&changed, value))
        return plait_fail(error, PLAIT_INVALID, "option '%s' takes %s, not '%s'", name, row->takes,
                          value);
    *options = changed;
    return PLAIT_OK;
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The part of `text` before its first '=', after which `value` points; else all of it, and NULL. */
static const char *split_pair(plait_arena *arena, const char *text, const char **value) {
    int length = (int)strcspn(text, "=");
    *value = text[length] ? text + length + 1 : NULL;
    return plait_arena_printf(arena, "%.*s", length, text);
}

static const char *default_cache_dir(plait_arena *arena) {
    const char *cache = getenv("XDG_CACHE_HOME");
    if (cache && cache[0] == '/')
        return plait_arena_printf(arena, "%s/plait", cache);
    const char *home = home_folder(arena);
    return plait_arena_printf(arena, "%s/.cache/plait", home ? home : "");
}

plait_status plait_options_init(plait_options *options, plait_arena *arena, plait_error *error) {
    static const char *const mpirun[] = {"mpirun", NULL};
    *options = (plait_options){.arena = arena,
                               .cache_dir = default_cache_dir(arena),
                               .calibrates = true,
                               .compiler = "cc",
                               .mpirun = mpirun,
                               .max_plans = USUAL_MAX_PLANS,
                               .timeout_ms = USUAL_TIMEOUT_MS};
    for (char **entry = environ; entry && *entry; entry++) {
        if (!starts_with(*entry, "PLAIT_") || starts_with(*entry, "PLAIT_INTERNAL_"))
            continue;
        const char *value, *name = split_pair(arena, *entry, &value);
        if (value && *value && assign(options, name, AS_VARIABLE, value, error) != PLAIT_OK)
            return plait_error_wrap(error, "in the environment");
    }
    return PLAIT_OK;
}

plait_status plait_options_set(plait_options *options, const char *key, const char *value,
                               plait_error *error) {
    return assign(options, key, AS_KEY, value, error);
}

plait_status plait_options_get(const plait_options *options, const char *key, const char **value,
                               plait_error *error) {
    const option *row = find(options->arena, key, AS_KEY, error);
    if (!row)
        return PLAIT_INVALID;
    *value = row->show(options);
    return PLAIT_OK;
}

plait_status plait_options_parse_flag(plait_options *options, char *const *argv, int *at,
                                      plait_error *error) {
    const char *flag = argv[(*at)++];
    const char *value, *name = split_pair(options->arena, flag, &value);
    if (starts_with(flag, "-n") && (!flag[2] || isdigit((unsigned char)flag[2]))) {
        name = "--ranks";
        value = flag[2] ? flag + 2 : NULL;
    }
    const option *row = find(options->arena, name, AS_FLAG, error);
    if (!row)
        return PLAIT_INVALID;
    if (!value && row->value_name && !argv[*at])
        return plait_fail(error, PLAIT_INVALID, "option '%s' needs a value: %s", flag, row->takes);
    if (!value)
        value = row->value_name ? argv[(*at)++] : "true";
    return assign(options, name, AS_FLAG, value, error);
}

plait_request plait_options_request(const plait_options *options, const plait_machine *machine,
                                    const int64_t *symbols) {
    return (plait_request){.machine = machine,
                           .strategy = options->strategy,
                           .memory_limit_bytes = options->memory_limit_bytes,
                           .symbols = symbols,
                           .cache_dir = options->cache_dir,
                           .compiler = options->compiler,
                           .isa = options->isa};
}

void plait_options_print_help(plait_text *text) {
    for (int32_t i = 0; i < PLAIT_COUNT_OF(table); i++) {
        const option *row = &table[i];
        const char *usage = plait_arena_printf(
            text->arena, "%s%s %s", row->parse == parse_ranks ? "-n, " : "",
            spell(text->arena, row, AS_FLAG), row->value_name ? row->value_name : "");
        plait_text_printf(text, "  %-22s%s\n", usage, row->help);
    }
}
