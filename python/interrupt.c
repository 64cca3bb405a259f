/* Ctrl-C during a call. Python's own handler only makes a note for the interpreter, which is not
 * running then, so Plait's stands in front of it. */
#include "python/native.h"

#include <signal.h>

typedef void handler(int);

/* A signal handler has no other way to its data. Each is set once. */
static plait_runtime *interrupted_runtime;
static handler *pythons_handler;

static void on_interrupt(int number) {
    plait_runtime_interrupt(interrupted_runtime);
    pythons_handler(number);
}

/* Before every call, since signal.signal puts Python's handler back, and a notebook calls that for
 * every cell. One that came later is left alone: it may call this one. */
static void catch_interrupts(void) {
    struct sigaction action;
    if (sigaction(SIGINT, NULL, &action) != 0 || (action.sa_flags & SA_SIGINFO) ||
        action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
        return;
    if (!pythons_handler)
        pythons_handler = action.sa_handler;
    if (action.sa_handler == pythons_handler) {
        action.sa_handler = on_interrupt;
        sigaction(SIGINT, &action, NULL);
    }
}

void prepare_interrupts(plait_runtime *runtime) {
    interrupted_runtime = runtime;
    catch_interrupts();
}

bool run_model(PyObject *module, plait_model *model, const plait_arguments *arguments,
               const plait_tensor *outputs) {
    plait_error error;
    plait_status status;
    /* If no handler raises, as in any thread but the main one, the call starts again. */
    do {
        catch_interrupts();
        WITHOUT_GIL(status = plait_model_run(model, arguments, outputs, &error));
        if (status == PLAIT_INTERRUPTED && PyErr_CheckSignals() != 0)
            return false;
    } while (status == PLAIT_INTERRUPTED);
    return status == PLAIT_OK || raise_error(module, &error);
}
