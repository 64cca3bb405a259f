/* Sizes as the formulas of a program. */
#ifndef PLAIT_SCHEDULER_FORMULA_H
#define PLAIT_SCHEDULER_FORMULA_H

#include "graph/base/table.h"
#include "graph/ir/size.h"
#include "graph/program.h"

typedef struct plait_formula_writer {
    plait_program *program;
    plait_arena *arena;       /* the program's */
    plait_table known;        /* equal formulas are written once */
    const plait_ref *symbols; /* if not NULL, what each symbol stands for */
} plait_formula_writer;

plait_ref plait_formula_add(plait_formula_writer *writer, plait_formula formula);
plait_ref plait_formula_write(plait_formula_writer *writer, plait_size size);

#endif
