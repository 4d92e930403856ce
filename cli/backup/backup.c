/* baton backup: fetches the log piece by piece, and keeps to one member while that serves. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/atomic_file.h"
#include "cli/backup/contents.h"
#include "cli/backup/meter.h"
#include "cli/output.h"
#include "client/pieces.h"
#include "client/requests.h"

#define MOST_ATTEMPTS 5

struct backup {
    struct pieces pieces; /* its portion is the next bytes of the file */
    bool stale;
    struct backup_head head;
    struct registry registry; /* the latest so far */

    struct atomic_file file;
    struct backup_head earlier; /* of the backup that is to be replaced, or zeros */
    struct error write_error;
};

/* What was acknowledged before now, as a majority confirms. */
static enum baton_code find_bounds(struct baton *client, struct backup_order *order)
{
    struct request oldest = {.kind = REQUEST_BARRIER, .barrier.question = BARRIER_OLDEST};
    enum baton_code code = requests_call(client, oldest, &order->oldest_index);
    if (code == BATON_OK)
        code = baton_barrier(client, &order->end.index);
    struct request sync = {.kind = REQUEST_MACHINE, .machine.step = MACHINE_SYNC};
    if (code == BATON_OK)
        code = requests_call(client, sync, &order->end.position);
    return code == BATON_INVALID ? BATON_OK
                                 : code; /* at level 1, every record that matters is an entry */
}

static bool has_met_fork(const struct session *session)
{
    const struct link *link = session->route.current;
    return !session->pinned && link != NULL && link_is_forked(link);
}

/* A forked copy is worth saving, but must not pass for the cluster's. */
static enum baton_code describe(struct backup *backup, const struct backup_order *order)
{
    struct baton *client = backup->pieces.client;
    enum baton_code code = pieces_ask(&backup->pieces, order);
    /* The handle may have asked before it saw that, and has turned to any other member by now. */
    if (code == BATON_OK && has_met_fork(&client->session)) {
        backup->pieces.member = NO_MEMBER;
        code = pieces_ask(&backup->pieces, order);
    }
    if (code == BATON_OK && has_met_fork(&client->session))
        return handle_fail(client, BATON_FORKED,
                           "logs have forked: to save member %d's, give --node %d",
                           backup->pieces.member, backup->pieces.member);
    return code;
}

/* Begins, or begins again. Gives the file's head and table. On failure, see baton_message(). */
static enum baton_code fetch_head(struct backup *backup)
{
    struct baton *client = backup->pieces.client;
    struct backup_order order = {.step = backup->stale ? BACKUP_DESCRIBE_STALE : BACKUP_DESCRIBE};
    backup->pieces.member = NO_MEMBER;
    enum baton_code code = backup->stale ? BATON_OK : find_bounds(client, &order);
    if (code == BATON_OK)
        code = describe(backup, &order);
    if (code != BATON_OK)
        return code;

    struct backup_head *head = &backup->head;
    size_t length = client->session.query.reply.length;
    if (length >= sizeof *head) {
        memcpy(head, backup->pieces.buffer, sizeof *head);
        head->taken_at_s = (uint64_t)time(NULL);
        backup_seal(head);
        memcpy(backup->pieces.buffer, head, sizeof *head);
    }
    struct error error;
    if (backup_take_head(head, backup->pieces.buffer, length, &error) != 0)
        return handle_fail(client, BATON_UNAVAILABLE, "what member %d sent %s",
                           backup->pieces.member, error.text);
    backup->registry.count = 0;
    backup->pieces.cursor = head->first;
    backup->pieces.portion = backup->pieces.buffer;
    backup->pieces.portion_length = sizeof *head + head->producers_bytes;
    return BATON_OK;
}

/* BATON_END after the last. BATON_TRIMMED, BATON_LOG_REPLACED: the rest is gone, so begin again. */
static enum baton_code fetch_records(struct backup *backup)
{
    struct baton *client = backup->pieces.client;
    const struct log_point *end = &backup->head.end;
    /* Every record's checksum is seeded with the one before, so the last vouches for them all. */
    if (backup->pieces.cursor.position >= end->position)
        return memcmp(&backup->pieces.cursor, end, sizeof *end) == 0
                   ? BATON_END
                   : handle_fail(client, BATON_LOG_REPLACED, "the log's end changed meanwhile");

    struct pieces *pieces = &backup->pieces;
    struct log_point from = pieces->cursor;
    enum baton_code code = pieces_next(pieces, *end);
    if (code == BATON_OK)
        contents_note(&backup->registry,
                      cursor_in_bytes(pieces->portion, pieces->portion_length, from));
    return code;
}

/* A nightly job must not put a wiped cluster's empty log in place of the only copy of the old. */
static int check_supersedes(struct backup *backup)
{
    const struct backup_head *earlier = &backup->earlier;
    const struct backup_head *head = &backup->head;
    if (earlier->cluster_id != 0 && earlier->cluster_id != head->cluster_id)
        return error_set(&backup->write_error,
                         "%s is a backup of another cluster, or of this one before all its members "
                         "were wiped: move it away, or choose another name",
                         backup->file.path);
    if (backup->stale && head->end.index < earlier->commit.index)
        return error_set(&backup->write_error,
                         "%s reaches to entry %" PRIu64 ", and member %" PRIu64
                         "'s copy only to %" PRIu64 ": choose another member or another name",
                         backup->file.path, earlier->commit.index, head->member, head->end.index);
    /* Changes to keys take no index. */
    if (backup->stale && head->end.position < earlier->commit.position)
        return error_set(&backup->write_error,
                         "%s reaches further than member %" PRIu64
                         "'s copy, and may have later changes to keys: choose another member or "
                         "another name",
                         backup->file.path, head->member);
    return 0;
}

/* BATON_END once the file is whole. BATON_OK means that the file is the trouble. */
static enum baton_code copy(struct backup *backup)
{
    if (atomic_file_truncate(&backup->file, &backup->write_error) != 0)
        return BATON_OK;
    enum baton_code code = fetch_head(backup);
    if (code == BATON_OK && check_supersedes(backup) != 0)
        return BATON_OK;
    struct meter meter = meter_start("backing up", backup_file_bytes(&backup->head));
    uint64_t done = 0;
    while (code == BATON_OK &&
           atomic_file_write(&backup->file, backup->pieces.portion, backup->pieces.portion_length,
                             &backup->write_error) == 0) {
        done += backup->pieces.portion_length;
        meter_show(&meter, done);
        code = fetch_records(backup);
    }
    meter_end(&meter);
    return code;
}

static void report(const struct invocation *invocation, const struct backup *backup)
{
    const struct backup_head *head = &backup->head;
    if (invocation->json) {
        json_t *object = json_pack(
            "{sI sI sI sI sI}", "oldest", (json_int_t)head->oldest_index, "last",
            (json_int_t)head->end.index, "commit", (json_int_t)head->commit.index, "bytes",
            (json_int_t)backup_file_bytes(head), "node", (json_int_t)head->member);
        print_json(contents_json(object, &backup->registry));
        return;
    }
    printf("backed up %s from member %" PRIu64 " to %s (%" PRIu64 " bytes)\n",
           contents_text(head, &backup->registry).text, head->member, invocation->operands[0],
           backup_file_bytes(head));
    if (head->commit.index < head->end.index)
        printf("Those after %" PRIu64 " are not known to be committed. They are included, since "
               "they may have been acknowledged.\n",
               head->commit.index);
}

static enum exit_status back_up(const struct invocation *invocation, struct backup *backup)
{
    struct baton *client = backup->pieces.client;
    enum baton_code code = copy(backup);
    for (int attempt = 1;
         attempt < MOST_ATTEMPTS && (code == BATON_TRIMMED || code == BATON_LOG_REPLACED);
         attempt++) {
        complain("%s; starting the backup again", baton_message(client));
        code = copy(backup);
    }
    if (code != BATON_OK && code != BATON_END) {
        (void)report_failure(code, baton_message(client));
        if (!backup->stale && (code == BATON_NO_LEADER || code == BATON_TIMED_OUT))
            fputs("With no majority, `baton backup --stale` takes one member's copy.\n", stderr);
        return EXIT_FAILED;
    }
    if (code == BATON_OK || atomic_file_commit(&backup->file, &backup->write_error) != 0)
        return fail_with(EXIT_FAILED, "%s", backup->write_error.text);
    report(invocation, backup);
    return EXIT_DONE;
}

static int check_replaceable(const char *path, struct backup_head *head, struct error *error)
{
    struct stat found;
    if (stat(path, &found) != 0)
        return errno == ENOENT ? 0 : error_system(error, "cannot use %s", path);
    if (!S_ISREG(found.st_mode))
        return error_set(error, "%s is not a regular file: name a file for the backup", path);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_system(error, "cannot read %s", path);
    bool replaceable = read(fd, head, sizeof *head) == 0 || head->magic == BACKUP_MAGIC;
    close(fd);
    if (replaceable)
        return 0;
    return error_set(error, "%s exists and is not a backup: remove it, or choose another name",
                     path);
}

static enum exit_status run_backup(const struct invocation *invocation)
{
    const char *path = invocation->operands[0];
    if (path[0] == '\0' || strcmp(path, "-") == 0)
        exit_usage("a backup needs a file's name: it cannot go to standard output");
    static struct backup backup;
    backup.stale = flag_given(invocation, "--stale");
    if (check_replaceable(path, &backup.earlier, &backup.write_error) != 0 ||
        atomic_file_open(&backup.file, path, &backup.write_error) != 0)
        return fail_with(EXIT_FAILED, "%s", backup.write_error.text);
    enum baton_code code = baton_open(&invocation->options, &backup.pieces.client);
    enum exit_status status = code == BATON_OK
                                  ? back_up(invocation, &backup)
                                  : report_failure(code, baton_message(backup.pieces.client));
    baton_close(backup.pieces.client);
    atomic_file_close(&backup.file);
    return status;
}

const struct command backup_command = {
    .name = "backup",
    .operands = "FILE",
    .operand_count = 1,
    .is_operators = true,
    .summary = "copy the running cluster's log to a file",
    .details = "Writes the kept entries, the keys and the machines, with all that was\n"
               "acknowledged before the command started. Appends, trims and failovers may go on\n"
               "meanwhile. FILE appears, or replaces an earlier backup of this cluster, only once\n"
               "it is whole and synced.\n"
               "--stale needs no majority. It takes one member's copy, which may lack the newest\n"
               "entries: choose the member with --node.",
    .flags =
        (const struct flag[]){
            {"--stale", NULL, "take one member's copy, without a majority"},
            {0},
        },
    .run = run_backup,
};
