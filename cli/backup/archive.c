#include "cli/backup/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/backup/meter.h"

#define BUFFER_BYTES (2 * MIB)
_Static_assert(BUFFER_BYTES >= MAX_RECORD_BYTES, "any record fits");

static int read_exactly(const struct archive *archive, uint64_t offset, uint8_t *bytes,
                        size_t length, struct error *error)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = pread(archive->fd, bytes + done, length - done, (off_t)(offset + done));
        if (count == 0)
            return error_set(error, "%s shrank while it was being read", archive->path);
        if (count < 0 && errno != EINTR)
            return error_system(error, "cannot read %s", archive->path);
        done += count > 0 ? (size_t)count : 0;
    }
    return 0;
}

static int read_head(struct archive *archive, uint64_t size, struct error *error)
{
    size_t length = min_u64(size, BACKUP_REPLY_BYTES);
    if (read_exactly(archive, 0, archive->start, length, error) != 0)
        return -1;
    if (backup_take_head(&archive->head, archive->start, length, error) != 0)
        return error_set(error, "%s %s", archive->path, error->text);
    uint64_t wanted = backup_file_bytes(&archive->head);
    if (size == wanted)
        return 0;
    return error_set(error, "%s is %s: it has %" PRIu64 " bytes, and should have %" PRIu64,
                     archive->path, size < wanted ? "truncated" : "too long", size, wanted);
}

int archive_open(struct archive *archive, const char *path, struct error *error)
{
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    *archive = (struct archive){.path = path, .fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
    struct stat found;
    if (archive->fd < 0 || fstat(archive->fd, &found) != 0)
        return error_system(error, "cannot open %s", path);
    if (!S_ISREG(found.st_mode))
        return error_set(
            error, "%s is not a regular file; a backup is read twice, so save it first", path);
    archive->start = malloc(BACKUP_REPLY_BYTES);
    archive->buffer = malloc(BUFFER_BYTES);
    if (archive->start == NULL || archive->buffer == NULL)
        return error_set(error, "out of memory");
    return read_head(archive, (uint64_t)found.st_size, error);
}

void archive_close(struct archive *archive)
{
    if (archive->fd >= 0)
        close(archive->fd);
    free(archive->start);
    free(archive->buffer);
}

static uint64_t offset_of(const struct archive *archive, struct log_point point)
{
    const struct backup_head *head = &archive->head;
    return sizeof *head + head->producers_bytes + point.position - head->first.position;
}

/* Fills the buffer from `from`, and finds the end of the good records in it: at least one. */
static int read_records(struct archive *archive, struct log_point from, struct log_point *end,
                        struct error *error)
{
    size_t length = min_u64(archive->head.end.position - from.position, BUFFER_BYTES);
    if (read_exactly(archive, offset_of(archive, from), archive->buffer, length, error) != 0)
        return -1;
    *end = cursor_checked_end(cursor_in_bytes(archive->buffer, length, from));
    if (end->position > from.position)
        return 0;
    return error_set(error,
                     "%s is damaged: the record after entry %" PRIu64 ", at offset %" PRIu64
                     ", fails its checksum",
                     archive->path, from.index, offset_of(archive, from));
}

int archive_walk(struct archive *archive, const char *doing, archive_visitor *visit, void *context,
                 struct error *error)
{
    const struct backup_head *head = &archive->head;
    struct meter meter = meter_start(doing, backup_file_bytes(head));
    struct log_point at = head->first;
    int result = 0;
    while (result == 0 && at.position < head->end.position) {
        struct log_point from = at;
        result = read_records(archive, from, &at, error);
        if (result == 0)
            result = visit(context, archive->buffer, from, at, error);
        meter_show(&meter, offset_of(archive, at));
    }
    meter_end(&meter);
    if (result == 0 && (at.index != head->end.index || at.chain != head->end.chain))
        return error_set(error, "%s is damaged: its records do not end as its header says",
                         archive->path);
    return result;
}

/* Member lists are left out, so that the restored cluster takes its own from the hosts file. */
static int add_to_history(void *context, const uint8_t *records, struct log_point at,
                          struct log_point end, struct error *error)
{
    (void)error;
    struct cursor cursor = cursor_in_bytes(records, end.position - at.position, at);
    for (; cursor_load(&cursor); cursor_advance(&cursor)) {
        if (cursor.record.kind != RECORD_MEMBERS && !record_has_entries(&cursor.record))
            history_apply(context, cursor.at, &cursor.record, cursor_payload(&cursor));
    }
    return 0;
}

int archive_check(struct archive *archive, struct history *history, struct error *error)
{
    const struct backup_head *head = &archive->head;
    const struct backup_recovery *recovery = &head->recovery;
    struct span span = {head->span_epoch,
                        head->span_start,
                        head->span_stamp,
                        {recovery->era, recovery->epoch, recovery->position, recovery->index,
                         recovery->configuration_version, recovery->previous_era}};
    history_restart(history, head->cluster_id, span, head->oldest_index);
    history_raise_level(history, head->level);
    if (archive_walk(archive, "checking", add_to_history, history, error) != 0)
        return -1;
    /* A machine would have held the backup's start before the registry that names it. */
    if (head->level >= MACHINES_LEVEL && history->registries.count == 0 && !head->lacks_registry)
        history_note_no_machines(history, head->first);
    if (history->proposed_level <= HIGHEST_LEVEL)
        return 0;
    return error_set(error,
                     "%s is at feature level %" PRIu64
                     ", and this Baton knows only up to level %d: "
                     "run a newer Baton",
                     archive->path, history->proposed_level, HIGHEST_LEVEL);
}
