/* `plait run script.py`. The script's own Plait finds any ranks that are waiting for it. */
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launch/command/commands.h"

/* That of the virtual environment which holds this program, whether or not it is activated. */
static const char *find_python(plait_arena *arena) {
    char *path = PLAIT_NEW(arena, char, PATH_MAX);
    for (char *slash = realpath("/proc/self/exe", path); slash && (slash = strrchr(path, '/'));) {
        *slash = '\0';
        if (access(plait_arena_printf(arena, "%s/pyvenv.cfg", path), F_OK) == 0)
            return plait_arena_printf(arena, "%s/bin/python", path);
    }
    return "python3";
}

plait_status plait_command_script(const plait_command_line *line, plait_error *error) {
    plait_arena *arena = line->options.arena;
    if (access(line->script[0], R_OK) != 0)
        return plait_fail(error, PLAIT_SYSTEM, "cannot open %s: %s", line->script[0],
                          strerror(errno));
    for (int32_t i = 0; i < line->setting_count; i++) {
        char *name = plait_arena_printf(arena, "PLAIT_%s", line->settings[i].key);
        for (char *at = name; *at; at++)
            *at = (char)toupper((unsigned char)*at);
        setenv(name, line->settings[i].value, 1);
    }
    const char **words = NULL;
    int32_t count = 0;
    PLAIT_PUSH(arena, words, count, line->python ? line->python : find_python(arena));
    PLAIT_PUSH(arena, words, count, "--");
    for (char **word = line->script; *word; word++)
        PLAIT_PUSH(arena, words, count, *word);
    PLAIT_PUSH(arena, words, count, NULL);
    execvp(words[0], (char *const *)words);
    return plait_fail(error, PLAIT_SYSTEM, "cannot run %s: %s; name a Python with --python",
                      words[0], strerror(errno));
}
