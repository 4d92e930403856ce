/* baton restore */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "cli/backup/archive.h"
#include "cli/backup/contents.h"
#include "cli/members.h"
#include "cli/output.h"
#include "common/base/clock.h"
#include "common/base/program.h"
#include "storage/folder.h"
#include "storage/posix_files.h"
#include "storage/restoring.h"
#include "storage/store.h"

/* A member on this host whose data folder is to be restored. */
struct target {
    int member;
    char data_folder[PATH_MAX];
    char runtime_folder[PATH_MAX];
    int lock;            /* -1 until it is taken */
    struct files *files; /* NULL until then */
};

struct restore {
    struct target targets[MAX_MEMBERS];
    size_t target_count;
    size_t restored_count;
    bool of_service;
    struct archive archive;
    struct history history;
};

static int check_no_data(const struct target *target, struct files *files, struct error *error)
{
    enum folder_content content;
    if (restoring_survey(files, &content, error) != 0)
        return -1;
    if (content != FOLDER_HAS_DATA)
        return 0;
    return error_set(error,
                     "member %d already has data in %s. To replace that with the backup, move the "
                     "folder away first; to restore another member, name it with --node",
                     target->member, target->data_folder);
}

/* Root can write into the service's folder, but the service could not open what it wrote. */
static int check_user(const struct target *target, struct error *error)
{
    if (geteuid() != 0)
        return 0;
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%s", target->data_folder);
    struct stat found = {0};
    folder_find_nearest(folder, &found);
    if (found.st_uid == 0)
        return 0;
    return error_set(error,
                     "%s belongs to user %u, who could not open what root restores there: run "
                     "this as the service's user, with `sudo -u baton`",
                     folder, found.st_uid);
}

/* Refuses a member that runs or has data. Changes nothing. */
static int target_check(const struct target *target, struct error *error)
{
    /* A daemon whose data folder was deleted under it still holds its runtime folder. */
    if (folder_probe_lock(target->data_folder) == EWOULDBLOCK ||
        folder_probe_lock(target->runtime_folder) == EWOULDBLOCK)
        return error_set(error,
                         "member %d is running, or is being restored. Stop it first, with `baton "
                         "local down --node %d` or its service manager",
                         target->member, target->member);
    if (access(target->data_folder, F_OK) != 0 && errno == ENOENT)
        return 0;
    struct files *files = posix_files_open(target->data_folder, error);
    int result = files != NULL ? check_no_data(target, files, error) : -1;
    posix_files_close(files);
    return result;
}

/* Makes the folder if it is missing, locks it, and checks again that it has no data. */
static int target_take(struct target *target, struct error *error)
{
    /* The runtime folder may lie beside it, and a group's clients must be able to get there. */
    if (folder_make_reachable(target->data_folder, error) != 0)
        return -1;
    target->lock = folder_lock(target->data_folder, error);
    if (target->lock < 0)
        return -1;
    target->files = posix_files_open(target->data_folder, error);
    return target->files != NULL ? check_no_data(target, target->files, error) : -1;
}

static int outcome(const struct store *store, enum store_result result, struct error *error)
{
    return result == STORE_OK ? 0 : error_set(error, "%s", store_error(store));
}

static int append_records(void *context, const uint8_t *records, struct log_point from,
                          struct log_point end, struct error *error)
{
    struct slice bytes = slice_of(records, end.position - from.position);
    return outcome(context, store_append(context, bytes, end), error);
}

/*
 * A recovery takes an epoch above every ceiling. The old cluster, or an earlier restore of this
 * backup, may have gone on to epochs that the backup knows nothing of. Epochs rise far more slowly
 * than microseconds pass, so the time puts the new ones above those too.
 */
static uint64_t restored_ceiling(const struct backup_head *head)
{
    return max_u64(head->ceiling, clock_wall_us()) | EPOCH_OWNER_MASK;
}

/* Rule 9: blank. It counts as stopped cleanly, or the ceiling would become its promise. */
static int save_state(struct store *store, const struct backup_head *head, int member,
                      struct error *error)
{
    struct store_state state = {.ceiling = restored_ceiling(head),
                                .member = (uint32_t)member,
                                .standing = STANDING_BLANK,
                                .clean = true};
    /* No ring that an earlier daemon left behind may pass for this folder's. */
    if (getrandom(&state.run, sizeof state.run, 0) != sizeof state.run)
        return error_system(error, "cannot draw a random number");
    state.run |= 1;
    return outcome(store, store_save_state(store, &state), error);
}

static enum store_result begin_log(struct store *store, const struct backup_head *head,
                                   const struct history *history)
{
    struct store_history checkpoint;
    void *bytes = history_encode(history, head->commit, &checkpoint.length);
    checkpoint.bytes = bytes;
    enum store_result result = store_restart(store, head->first, checkpoint);
    free(bytes);
    return result;
}

/* Two syncs leave the mark at the tail, so start-up takes the checkpoint's word for all of it. */
static enum store_result finish_log(struct store *store, const struct archive *archive)
{
    struct store_history table = {archive->start + sizeof archive->head,
                                  archive->head.producers_bytes};
    enum store_result result = store_sync(store);
    if (result == STORE_OK)
        result = store_sync(store);
    return result == STORE_OK ? store_save_producers(store, table) : result;
}

static int fill(struct archive *archive, const struct history *history, struct files *files,
                int member, struct error *error)
{
    struct store *store = store_open(files, STORE_SEGMENT_BYTES, error);
    if (store == NULL)
        return -1;
    char doing[32];
    (void)snprintf(doing, sizeof doing, "restoring member %d", member);
    bool filled = outcome(store, begin_log(store, &archive->head, history), error) == 0 &&
                  archive_walk(archive, doing, append_records, store, error) == 0 &&
                  outcome(store, finish_log(store, archive), error) == 0 &&
                  save_state(store, &archive->head, member, error) == 0;
    store_close(store);
    return filled ? 0 : -1;
}

/* The folder must be locked, and hold nothing worth keeping. A failure leaves it without data. */
static int unpack(struct archive *archive, const struct history *history, struct files *files,
                  int member, struct error *error)
{
    if (restoring_begin(files, error) == 0 && fill(archive, history, files, member, error) == 0)
        return restoring_end(files, error);
    /* If this fails too, the marker stays, and keeps batond from starting. */
    struct error ignored;
    (void)restoring_undo(files, &ignored);
    return -1;
}

static void find_targets(struct restore *restore, const struct invocation *invocation)
{
    const struct config *config = read_hosts_file(invocation);
    uint16_t local = members_required_here(config, pinned_member(invocation));
    restore->of_service = config->of_service;
    FOR_MEMBERS (member, local) {
        struct target *target = &restore->targets[restore->target_count++];
        struct error error;
        *target = (struct target){.member = member, .lock = -1};
        if (config_node_path(target->data_folder, config->data_dir, member, NULL, &error) != 0 ||
            config_node_path(target->runtime_folder, config->runtime_dir, member, NULL, &error) !=
                0)
            exit_usage("%s", error.text);
    }
}

/* The quick checks come first, and nothing changes until all have passed. */
static int check_and_restore(struct restore *restore, const char *path, struct error *error)
{
    if (archive_open(&restore->archive, path, error) != 0)
        return -1;
    for (size_t i = 0; i < restore->target_count; i++) {
        if ((restore->of_service && check_user(&restore->targets[i], error) != 0) ||
            target_check(&restore->targets[i], error) != 0)
            return -1;
    }
    if (archive_check(&restore->archive, &restore->history, error) != 0)
        return -1;
    for (size_t i = 0; i < restore->target_count; i++) {
        if (target_take(&restore->targets[i], error) != 0)
            return -1;
    }
    for (; restore->restored_count < restore->target_count; restore->restored_count++) {
        const struct target *target = &restore->targets[restore->restored_count];
        if (unpack(&restore->archive, &restore->history, target->files, target->member, error) != 0)
            return error_set(error, "member %d was not restored: %s", target->member, error->text);
    }
    return 0;
}

static const struct registry *registry_of(const struct restore *restore)
{
    return registry_at(&restore->history.registries, UINT64_MAX);
}

static json_t *restore_json(const struct restore *restore)
{
    const struct backup_head *head = &restore->archive.head;
    json_t *members = json_array();
    for (size_t i = 0; i < restore->restored_count; i++)
        json_array_append_new(members, json_integer(restore->targets[i].member));
    json_t *object =
        json_pack("{sI sI sI sI sI so}", "oldest", (json_int_t)head->oldest_index, "last",
                  (json_int_t)head->end.index, "commit", (json_int_t)head->commit.index, "bytes",
                  (json_int_t)backup_file_bytes(head), "taken_at", (json_int_t)head->taken_at_s,
                  "restored", members);
    return contents_json(object, registry_of(restore));
}

static void print_text(const struct restore *restore)
{
    const struct backup_head *head = &restore->archive.head;
    char when[64] = "at an unknown time";
    struct tm parts;
    if (gmtime_r(&(time_t){(time_t)head->taken_at_s}, &parts) != NULL)
        (void)strftime(when, sizeof when, "on %Y-%m-%d at %H:%M:%S UTC", &parts);
    printf("%s is whole: %s, taken %s\n", restore->archive.path,
           contents_text(head, registry_of(restore)).text, when);
    for (size_t i = 0; i < restore->restored_count; i++)
        printf("member %d: restored in %s\n", restore->targets[i].member,
               restore->targets[i].data_folder);
    if (restore->restored_count > 0 && restore->restored_count == restore->target_count)
        puts("Once started, a restored member catches up with a running cluster. If there is "
             "none,\nstart every member, and run `baton recover --yes`.");
}

static enum exit_status run_restore(const struct invocation *invocation)
{
    static struct restore restore;
    struct error error;
    if (!flag_given(invocation, "--check"))
        find_targets(&restore, invocation);
    program_set_member_limits();
    (void)signal(SIGXFSZ, SIG_IGN);

    bool done = check_and_restore(&restore, invocation->operands[0], &error) == 0;
    bool has_news = done || restore.restored_count > 0;
    if (has_news && invocation->json)
        print_json(restore_json(&restore));
    else if (has_news)
        print_text(&restore);
    if (!done)
        complain("%s", error.text);
    for (size_t i = 0; i < restore.target_count; i++) {
        posix_files_close(restore.targets[i].files);
        if (restore.targets[i].lock >= 0)
            close(restore.targets[i].lock);
    }
    history_free(&restore.history);
    archive_close(&restore.archive);
    return done ? EXIT_DONE : EXIT_FAILED;
}

const struct command restore_command = {
    .name = "restore",
    .operands = "FILE",
    .operand_count = 1,
    .summary = "fill this host's empty data folders from a backup",
    .details = "Checks the whole backup, then writes it to the data folder of each member on this\n"
               "host, or with --node N of that one. The members must be stopped, and have no\n"
               "data. Run it as batond's user. A member that is then started catches up with a\n"
               "running cluster. To bring a whole cluster back, start every member, and run\n"
               "`baton recover --yes`.",
    .flags =
        (const struct flag[]){
            {"--check", NULL, "only check the backup, and say what it holds"},
            {0},
        },
    .run = run_restore,
};
