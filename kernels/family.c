#include "kernels/family.h"

#include "graph/base/table.h"
#include "graph/base/text.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_CONSTANT = 16, MOST_DIGITS = 18, AGREED = -1 };

/* Stands for a number in a form. C has no use for it. */
#define BLANK "@"

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_in_word(char c) {
    return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

/* Of the name, the number or the other character that starts the text. */
static size_t token_length(const char *text) {
    size_t length = 0;
    while (is_in_word(text[length]) ||
           (is_digit(*text) && text[length] == '-' && text[length - 1] == 'p'))
        length++;
    return length ? length : 1;
}

plait_member plait_member_make(plait_arena *arena, const char *source) {
    char *form = plait_arena_alloc(arena, strlen(source) + 1);
    plait_member member = {.form = form};
    for (size_t length; *source; source += length) {
        length = token_length(source);
        char *end = NULL;
        int64_t number = is_digit(*source) && length <= MOST_DIGITS ? strtoll(source, &end, 10) : 0;
        if (number > LARGEST_CONSTANT && end == source + length) {
            PLAIT_PUSH(arena, member.numbers, member.number_count, number);
            *form++ = *BLANK;
        } else {
            form = mempcpy(form, source, length);
        }
    }
    return member;
}

/* For each blank, its variable or AGREED. Blanks that are equal in every member share one, so that
 * the compiler still sees which loops and addresses go in step. */
static int32_t *assign_variables(plait_arena *arena, plait_member *const *members, int32_t count,
                                 int32_t *variable_count) {
    int32_t *variables = PLAIT_NEW(arena, int32_t, members[0]->number_count);
    int64_t *column = PLAIT_NEW(arena, int64_t, count);
    plait_table known = {.arena = arena};
    for (int32_t blank = 0; blank < members[0]->number_count; blank++) {
        bool agreed = true;
        for (int32_t i = 0; i < count; i++) {
            column[i] = members[i]->numbers[blank];
            agreed &= column[i] == column[0];
        }
        variables[blank] = AGREED;
        if (agreed)
            continue;
        void **first = plait_table_slot(&known, column, (size_t)count * sizeof *column);
        variables[blank] = *first ? *(int32_t *)*first : (*variable_count)++;
        *first = &variables[blank];
    }
    return variables;
}

/* A function opens with a line that is not indented and ends in a brace. */
static const char *fill_form(plait_arena *arena, const plait_member *member,
                             const int32_t *variables, int32_t variable_count) {
    plait_text text = {.arena = arena};
    int32_t blank = 0;
    for (const char *at = member->form, *line = at; *at;) {
        int length = (int)strcspn(at, BLANK "\n");
        plait_text_printf(&text, "%.*s", length + (at[length] == '\n'), at);
        at += length;
        if (*at == *BLANK && variables[blank] == AGREED) {
            plait_text_printf(&text, "%" PRId64, member->numbers[blank++]);
        } else if (*at == *BLANK) {
            plait_text_printf(&text, "c%d", variables[blank++]);
        } else {
            bool opens = at > line && *line != ' ' && at[-1] == '{';
            for (int32_t i = 0; opens && i < variable_count; i++)
                plait_text_printf(&text, "    const i64 c%d = call->numbers[%d];\n", i, i);
            line = at + 1;
        }
        at += *at != '\0';
    }
    return plait_text_string(&text);
}

const char *plait_family_write(plait_arena *arena, plait_member *const *members, int32_t count) {
    int32_t variable_count = 0;
    const int32_t *variables = assign_variables(arena, members, count, &variable_count);
    const char *text = fill_form(arena, members[0], variables, variable_count);
    for (int32_t i = 0; i < count; i++) {
        int64_t *kept = PLAIT_NEW(arena, int64_t, variable_count);
        for (int32_t blank = 0; blank < members[i]->number_count; blank++)
            if (variables[blank] != AGREED)
                kept[variables[blank]] = members[i]->numbers[blank];
        members[i]->numbers = kept;
        members[i]->number_count = variable_count;
    }
    return text;
}
