#include "launch/job/hosts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "graph/base/integer.h"
#include "graph/base/text.h"
#include "launch/options.h"

typedef struct host {
    const char *name;
    int64_t count; /* 0 if it was not given */
} host;

static plait_status parse(plait_arena *arena, const char *text, host **hosts, int32_t *count,
                          plait_error *error) {
    for (char *rest = plait_arena_printf(arena, "%s", text); rest;) {
        char *number = strsep(&rest, ",");
        host entry = {.name = strsep(&number, ":")};
        if (number)
            entry.count = strtoll(number, &number, 10);
        if (!*entry.name ||
            (number && (*number || entry.count < 1 || entry.count > PLAIT_MOST_RANKS)))
            return plait_fail(error, PLAIT_INVALID,
                              "hosts is '%s', but each needs a name, and any count must be from 1 "
                              "to %d, as in a:2,b:2",
                              text, PLAIT_MOST_RANKS);
        PLAIT_PUSH(arena, *hosts, *count, entry);
    }
    return PLAIT_OK;
}

plait_status plait_hosts_deal(plait_arena *arena, const char *hosts, int32_t each,
                              int32_t *rank_count, const char **dealt, plait_error *error) {
    host *list = NULL;
    int32_t count = 0;
    PLAIT_TRY(parse(arena, hosts, &list, &count, error));
    int64_t fixed = 0;
    int64_t open = 0;
    for (int32_t i = 0; i < count; i++) {
        fixed += list[i].count;
        open += list[i].count == 0;
    }
    int64_t total = *rank_count ? *rank_count : fixed + open * each;
    if (total > PLAIT_MOST_RANKS)
        return plait_fail(error, PLAIT_INVALID, "hosts has more than %d ranks", PLAIT_MOST_RANKS);
    if (total > fixed && open == 0)
        return plait_fail(error, PLAIT_INVALID,
                          "ranks is %d, but hosts '%s' has room for only %" PRId64, *rank_count,
                          hosts, fixed);
    plait_text text = {.arena = arena};
    int64_t left = plait_max(total - fixed, 0);
    for (int32_t i = 0; i < count; i++) {
        if (list[i].count == 0) {
            list[i].count = (left + open - 1) / open;
            left -= list[i].count;
            open--;
        }
        if (list[i].count > 0)
            plait_text_printf(&text, "%s%s:%" PRId64, text.length ? "," : "", list[i].name,
                              list[i].count);
    }
    *rank_count = (int32_t)total;
    *dealt = plait_text_string(&text);
    return PLAIT_OK;
}
