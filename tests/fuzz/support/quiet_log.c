/* Stands in for common/base/log.c. Lines are formatted, so that sanitizers see it, and dropped. */
#include <stdarg.h>
#include <stdio.h>

#include "common/base/log.h"

#define FORMAT_AND_DROP(format)                                \
    do {                                                       \
        char text[1024];                                       \
        va_list arguments;                                     \
        va_start(arguments, format);                           \
        (void)vsnprintf(text, sizeof text, format, arguments); \
        va_end(arguments);                                     \
    } while (0)

void log_line(const char *format, ...)
{
    FORMAT_AND_DROP(format);
}

void log_nuisance(const char *format, ...)
{
    FORMAT_AND_DROP(format);
}
