/* Hands a client the log's raw records, for `baton backup`. common/wire/backup.h has the steps. */
#ifndef BATON_MEMBER_CLIENTS_BACKUP_H
#define BATON_MEMBER_CLIENTS_BACKUP_H

#include "member/clients/session.h"

/* All sessions share one reader, whose buffer has room for a backup_piece before it. */
struct backups {
    struct context *context;
    struct member_sessions *sessions;
    struct log_reader reader;
};

/* Whether that REQUEST_BACKUP is the first of a whole backup. */
bool backup_starts(const struct request *request, struct slice payload);

void backup_begin(struct backups *backups, struct member_session *session,
                  const struct request *request, struct slice payload);

/* Answers the requests that can be, or starts the disk on one. True while any backup runs. */
bool backups_tend(struct backups *backups);

void backups_read_done(void *owner, struct log_reader *reader);

/* What the running backups still need. */
struct log_hold backups_hold(const struct backups *backups);

#endif
