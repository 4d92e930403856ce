/* Whether systemd-logind would delete a runtime folder when this user logs out. */
#ifndef BATON_STORAGE_LOGIND_H
#define BATON_STORAGE_LOGIND_H

#include "common/base/error.h"

#define LOGIND_REMEDY                                                                     \
    "run `loginctl enable-linger`, run batond as a system user, or set runtime_dir to a " \
    "folder of its own under /run"

/* Fails, saying why, if it would. */
int logind_check(const char *folder, struct error *error);

#endif
