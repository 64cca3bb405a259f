/* Linked into a copy of the `plait` command whose ranks run under ThreadSanitizer. A race ends the
 * rank, and so fails the call. It cannot see how the threads inside libraries keep order. */

/* NOLINTBEGIN(bugprone-reserved-identifier): the sanitizer chooses this name. */
__attribute__((visibility("default"))) const char *__tsan_default_options(void);

const char *__tsan_default_options(void) {
    return "halt_on_error=1:ignore_noninstrumented_modules=1";
}
/* NOLINTEND(bugprone-reserved-identifier) */
