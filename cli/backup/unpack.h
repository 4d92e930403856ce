/* Writes a checked backup into one member's data folder. */
#ifndef BATON_CLI_BACKUP_UNPACK_H
#define BATON_CLI_BACKUP_UNPACK_H

#include "cli/backup/archive.h"
#include "storage/files.h"

/* The folder must be locked, and hold nothing worth keeping. A failure leaves it without data. */
int unpack(struct archive *archive, const struct history *history, struct files *files, int member,
           struct error *error);

#endif
