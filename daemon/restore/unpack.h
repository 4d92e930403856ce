/* Writes a checked backup into one member's data folder. */
#ifndef BATON_DAEMON_RESTORE_UNPACK_H
#define BATON_DAEMON_RESTORE_UNPACK_H

#include "daemon/restore/archive.h"
#include "storage/files.h"

/* The folder must be locked, and hold nothing worth keeping. A failure leaves it without data. */
int unpack(struct archive *archive, const struct history *history, struct files *files, int member,
           struct error *error);

#endif
