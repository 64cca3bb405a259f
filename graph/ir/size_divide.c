/* Division of sizes. A remainder is written a - b * (a / b), so that splitting an index and putting
 * it together again cancels like any other polynomial. */
#include "graph/base/integer.h"
#include "graph/ir/size_table.h"

static int64_t integer_gcd(int64_t a, int64_t b) {
    uint64_t x = a < 0 ? -(uint64_t)a : (uint64_t)a, y = b < 0 ? -(uint64_t)b : (uint64_t)b;
    while (y) {
        uint64_t rest = x % y;
        x = y;
        y = rest;
    }
    return x > INT64_MAX ? 1 : (int64_t)x;
}

static plait_size atom_size(plait_sizes *sizes, const plait_atom *atom) {
    return plait_size_from_atom(sizes, *atom);
}

/* a / b if that is a whole term, or NULL. b's coefficient is positive. */
static plait_size divide_term(plait_sizes *sizes, const plait_term *a, const plait_term *b) {
    if (a->coefficient % b->coefficient != 0)
        return NULL;
    plait_size quotient = plait_size_const(sizes, a->coefficient / b->coefficient);
    int32_t matched = 0;
    for (int32_t i = 0; i < a->atom_count; i++) {
        if (matched < b->atom_count && a->atoms[i] == b->atoms[matched])
            matched++;
        else
            quotient = plait_size_mul(sizes, quotient, atom_size(sizes, a->atoms[i]));
    }
    return matched == b->atom_count ? quotient : NULL;
}

/* Long division: finds the quotient, and leaves in `rest` the terms that b does not divide. */
static plait_size divide_long(plait_sizes *sizes, plait_size *rest, plait_size b) {
    plait_term leading = b->term_count ? b->terms[0] : (plait_term){b->constant, 0, NULL};
    plait_size quotient = plait_size_const(sizes, 0);
    if (leading.coefficient <= 0)
        return quotient;
    for (int32_t i = 0; i < (*rest)->term_count && !sizes->failed; i++) {
        plait_size part = divide_term(sizes, &(*rest)->terms[i], &leading);
        if (!part)
            continue;
        quotient = plait_size_add(sizes, quotient, part);
        *rest = plait_size_sub(sizes, *rest, plait_size_mul(sizes, part, b));
        i--;
    }
    int64_t whole;
    if (plait_size_is_const(b) && plait_floor_div((*rest)->constant, b->constant, &whole)) {
        quotient = plait_size_affine(sizes, quotient, 1, whole);
        *rest = plait_size_sub(sizes, *rest, plait_size_affine(sizes, b, whole, 0));
    }
    return quotient;
}

static bool is_remainder(plait_sizes *sizes, plait_size rest, plait_size b) {
    return plait_size_at_most(sizes, plait_size_const(sizes, 0), rest) &&
           plait_size_at_most(sizes, rest, plait_size_affine(sizes, b, 1, -1));
}

/* (g x + y) / (g d) is x / d when 0 <= y < g. */
static plait_size cancel_factor(plait_sizes *sizes, plait_size a, int64_t b) {
    for (int32_t i = 0; i < a->term_count; i++) {
        int64_t common = integer_gcd(a->terms[i].coefficient, b);
        if (common == 1 || common == b)
            continue;
        plait_size factor = plait_size_const(sizes, common), rest = a;
        plait_size multiple = divide_long(sizes, &rest, factor);
        if (is_remainder(sizes, rest, factor))
            return plait_size_div(sizes, multiple, plait_size_const(sizes, b / common));
    }
    return NULL;
}

static int64_t bound_div(int64_t bound, int64_t divisor) {
    int64_t quotient = bound;
    if (bound == INT64_MIN || bound == INT64_MAX || !plait_floor_div(bound, divisor, &quotient))
        return bound;
    return quotient;
}

static plait_size divide_rest(plait_sizes *sizes, plait_size a, plait_size b) {
    if (plait_size_is(a, 0) || is_remainder(sizes, a, b))
        return plait_size_const(sizes, 0);
    const plait_atom *inner = plait_size_as_atom(a);
    if (inner && inner->kind == PLAIT_ATOM_DIV && inner->right->low >= 0 && b->low >= 0)
        return plait_size_div(sizes, inner->left, plait_size_mul(sizes, inner->right, b));
    plait_size cancelled = plait_size_is_const(b) ? cancel_factor(sizes, a, b->constant) : NULL;
    if (cancelled)
        return cancelled;

    plait_atom atom = {
        .kind = PLAIT_ATOM_DIV, .left = a, .right = b, .low = INT64_MIN, .high = INT64_MAX};
    if (b->low >= 0) {
        int64_t least = plait_max(b->low, 1), most = plait_max(b->high, 1);
        atom.low = bound_div(a->low, a->low < 0 ? least : most);
        atom.high = bound_div(a->high, a->high < 0 ? most : least);
    }
    return atom.low == atom.high ? plait_size_const(sizes, atom.low)
                                 : plait_size_from_atom(sizes, atom);
}

plait_size plait_size_div(plait_sizes *sizes, plait_size a, plait_size b) {
    sizes->failed |= plait_size_is(b, 0);
    if (sizes->failed || plait_size_is(b, 1))
        return a;
    if (b->high < 0)
        return plait_size_div(sizes, plait_size_affine(sizes, a, -1, 0),
                              plait_size_affine(sizes, b, -1, 0));
    plait_size key[] = {a, b};
    plait_size known = *plait_table_slot(&sizes->quotients, key, sizeof key);
    if (known)
        return known;
    plait_size rest = a, quotient = divide_long(sizes, &rest, b);
    /* Dividing by a sum can leave more than it took, and is then no help. */
    if (b->term_count + (b->constant != 0) > 1 && rest->term_count >= a->term_count)
        quotient = divide_rest(sizes, a, b);
    else
        quotient = plait_size_add(sizes, quotient, divide_rest(sizes, rest, b));
    *plait_table_slot(&sizes->quotients, key, sizeof key) = (void *)quotient;
    return quotient;
}

plait_size plait_size_mod(plait_sizes *sizes, plait_size a, plait_size b) {
    return plait_size_sub(sizes, a, plait_size_mul(sizes, b, plait_size_div(sizes, a, b)));
}

plait_size plait_size_ceil_div(plait_sizes *sizes, plait_size a, int64_t b) {
    return plait_size_div(sizes, plait_size_affine(sizes, a, 1, b - 1), plait_size_const(sizes, b));
}

static bool divides(plait_sizes *sizes, plait_size divisor, plait_size size) {
    divide_long(sizes, &size, divisor);
    return plait_size_is(size, 0);
}

static int64_t content(plait_size size) {
    int64_t common = size->constant;
    for (int32_t i = 0; i < size->term_count; i++)
        common = integer_gcd(common, size->terms[i].coefficient);
    return common;
}

plait_size plait_size_gcd(plait_sizes *sizes, plait_size a, plait_size b) {
    if (divides(sizes, a, b))
        return a;
    if (divides(sizes, b, a))
        return b;
    plait_size common = plait_size_const(sizes, integer_gcd(content(a), content(b)));
    for (int32_t i = 0; a->term_count && i < a->terms[0].atom_count; i++) {
        plait_size more = plait_size_mul(sizes, common, atom_size(sizes, a->terms[0].atoms[i]));
        if (divides(sizes, more, a) && divides(sizes, more, b))
            common = more;
    }
    return common;
}
