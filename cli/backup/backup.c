/* baton backup */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/atomic_file.h"
#include "cli/backup/meter.h"
#include "cli/backup/source.h"
#include "cli/output.h"

#define MOST_ATTEMPTS 5

struct backup {
    struct source source;
    struct atomic_file file;
    struct backup_head earlier; /* of the backup that is to be replaced, or zeros */
    struct error write_error;
};

/* A nightly job must not put a wiped cluster's empty log in place of the only copy of the old. */
static int check_supersedes(struct backup *backup)
{
    const struct backup_head *earlier = &backup->earlier;
    const struct backup_head *head = &backup->source.head;
    if (earlier->cluster_id != 0 && earlier->cluster_id != head->cluster_id)
        return error_set(&backup->write_error,
                         "%s is a backup of another cluster, or of this one before all its members "
                         "were wiped: move it away, or choose another name",
                         backup->file.path);
    if (backup->source.stale && head->end.index < earlier->commit.index)
        return error_set(&backup->write_error,
                         "%s reaches to entry %" PRIu64 ", and member %" PRIu64
                         "'s copy only to %" PRIu64 ": choose another member or another name",
                         backup->file.path, earlier->commit.index, head->member, head->end.index);
    return 0;
}

/* BATON_END once the file is whole. BATON_OK means that the file is the trouble. */
static enum baton_code copy(struct backup *backup)
{
    struct portion portion;
    if (atomic_file_truncate(&backup->file, &backup->write_error) != 0)
        return BATON_OK;
    enum baton_code code = source_begin(&backup->source, &portion);
    if (code == BATON_OK && check_supersedes(backup) != 0)
        return BATON_OK;
    struct meter meter = meter_start("backing up", backup_file_bytes(&backup->source.head));
    uint64_t done = 0;
    while (code == BATON_OK && atomic_file_write(&backup->file, portion.bytes, portion.length,
                                                 &backup->write_error) == 0) {
        done += portion.length;
        meter_show(&meter, done);
        code = source_next(&backup->source, &portion);
    }
    meter_end(&meter);
    return code;
}

static void report(const struct invocation *invocation, const struct backup_head *head)
{
    if (invocation->json) {
        print_json(json_pack("{sI sI sI sI sI}", "oldest", (json_int_t)head->oldest_index, "last",
                             (json_int_t)head->end.index, "commit", (json_int_t)head->commit.index,
                             "bytes", (json_int_t)backup_file_bytes(head), "node",
                             (json_int_t)head->member));
        return;
    }
    char entries[80];
    backup_describe(head, entries, sizeof entries);
    printf("backed up %s from member %" PRIu64 " to %s (%" PRIu64 " bytes)\n", entries,
           head->member, first_operand(invocation), backup_file_bytes(head));
    if (head->commit.index < head->end.index)
        printf("Those after %" PRIu64 " are not known to be committed. They are included, since "
               "they may have been acknowledged.\n",
               head->commit.index);
}

static enum exit_status back_up(const struct invocation *invocation, struct backup *backup)
{
    struct baton *client = backup->source.client;
    enum baton_code code = copy(backup);
    for (int attempt = 1;
         attempt < MOST_ATTEMPTS && (code == BATON_TRIMMED || code == BATON_LOG_REPLACED);
         attempt++) {
        complain("%s; starting the backup again", baton_message(client));
        code = copy(backup);
    }
    if (code != BATON_OK && code != BATON_END) {
        (void)report_failure(code, baton_message(client));
        if (!backup->source.stale && (code == BATON_NO_LEADER || code == BATON_TIMED_OUT))
            fputs("With no majority, `baton backup --stale` takes one member's copy.\n", stderr);
        return EXIT_FAILED;
    }
    if (code == BATON_OK || atomic_file_commit(&backup->file, &backup->write_error) != 0) {
        complain("%s", backup->write_error.text);
        return EXIT_FAILED;
    }
    report(invocation, &backup->source.head);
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
    static uint8_t buffer[BACKUP_REPLY_BYTES];
    const char *path = first_operand(invocation);
    if (path[0] == '\0' || strcmp(path, "-") == 0) {
        complain("a backup needs a file's name: it cannot go to standard output");
        return EXIT_USAGE;
    }
    struct backup backup = {
        .source = {.stale = flag_given(invocation, "--stale"), .buffer = buffer}};
    if (check_replaceable(path, &backup.earlier, &backup.write_error) != 0 ||
        atomic_file_open(&backup.file, path, &backup.write_error) != 0) {
        complain("%s", backup.write_error.text);
        return EXIT_FAILED;
    }
    enum baton_code code = baton_open(&invocation->options, &backup.source.client);
    enum exit_status status = code == BATON_OK
                                  ? back_up(invocation, &backup)
                                  : report_failure(code, baton_message(backup.source.client));
    baton_close(backup.source.client);
    atomic_file_close(&backup.file);
    return status;
}

const struct command backup_command = {
    .name = "backup",
    .operands = "FILE",
    .operand_count = 1,
    .summary = "copy the running cluster's log to a file",
    .details = "Writes every entry that was acknowledged before the command started, from the\n"
               "oldest kept. Appends, trims and failovers may go on meanwhile. FILE appears, or\n"
               "replaces an earlier backup of this cluster, only once it is whole and synced.\n"
               "--stale needs no majority. It takes one member's copy, which may lack the newest\n"
               "entries: choose the member with --node.",
    .flags =
        (const struct flag[]){
            {"--stale", NULL, "take one member's copy, without a majority"},
            {0},
        },
    .run = run_backup,
};
