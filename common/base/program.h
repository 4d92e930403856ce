/* What baton and batond, as processes, have in common. */
#ifndef BATON_COMMON_BASE_PROGRAM_H
#define BATON_COMMON_BASE_PROGRAM_H

#include <limits.h>

/* The program beside this executable, which belongs with it; or else `name`, for the PATH. */
void program_find_beside(char path[PATH_MAX], const char *name);

/* Sets the umask and the resource limits that a member runs under. */
void program_set_member_limits(void);

#endif
