/* Reads a backup file. Nothing leaves here unchecked. */
#ifndef BATON_CLI_BACKUP_ARCHIVE_H
#define BATON_CLI_BACKUP_ARCHIVE_H

#include "common/wire/backup.h"
#include "consensus/history.h"

struct archive {
    const char *path;
    int fd;
    struct backup_head head;
    uint8_t *start; /* the file's first bytes: the head, and the table of producers */
    uint8_t *buffer;
};

/* Is given the whole records from `from` to `end`. */
typedef int archive_visitor(void *context, const uint8_t *records, struct log_point from,
                            struct log_point end, struct error *error);

/* Checks the head, the table and the file's size. Close it even after a failure. */
int archive_open(struct archive *archive, const char *path, struct error *error);
void archive_close(struct archive *archive);

/* Checks and visits every record, and shows its progress as `doing`. */
int archive_walk(struct archive *archive, const char *doing, archive_visitor *visit, void *context,
                 struct error *error);

/* The same, to work out the history that a member restored from it starts with. */
int archive_check(struct archive *archive, struct history *history, struct error *error);

#endif
