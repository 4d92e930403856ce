/* A failure described for a person: the cause and, where there is one, the remedy. */
#ifndef BATON_COMMON_BASE_ERROR_H
#define BATON_COMMON_BASE_ERROR_H

struct error {
    char text[1024];
};

/* Both return -1, so that a caller can `return error_set(...)`. */
int error_set(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Adds ": " and the text of the current errno, which it leaves unchanged. */
int error_system(struct error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
