/* Any part of a connection may end it, and say why. */
#include <stdarg.h>
#include <stdio.h>

#include "client/remote/remote.h"

bool remote_fail(struct remote *remote, const char *format, ...)
{
    if (remote->stage == REMOTE_OVER)
        return false;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(remote->why, sizeof remote->why, format, arguments);
    va_end(arguments);
    remote->stage = REMOTE_OVER;
    return false;
}
