#include "common/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int error_set(struct error *error, const char *format, ...)
{
    /* Formatted aside, so that an argument may be the error's own earlier text. */
    struct error formatted;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(formatted.text, sizeof formatted.text, format, arguments);
    va_end(arguments);
    *error = formatted;
    return -1;
}

int error_system(struct error *error, const char *format, ...)
{
    int cause = errno;
    struct error context;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(context.text, sizeof context.text, format, arguments);
    va_end(arguments);

    char buffer[128];
    error_set(error, "%s: %s", context.text, strerror_r(cause, buffer, sizeof buffer));
    errno = cause;
    return -1;
}
