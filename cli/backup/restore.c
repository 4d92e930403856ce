/* baton restore */
#include <signal.h>
#include <stdio.h>
#include <time.h>

#include "cli/arguments.h"
#include "cli/backup/target.h"
#include "cli/backup/unpack.h"
#include "cli/members.h"
#include "cli/output.h"
#include "common/base/program.h"

struct restore {
    struct config config;
    struct target targets[MAX_MEMBERS];
    size_t target_count;
    size_t restored_count;
    struct archive archive;
    struct history history;
};

static int find_targets(struct restore *restore, const struct invocation *invocation,
                        struct error *error)
{
    uint16_t local = members_load_local(&restore->config, invocation->options.hosts_file,
                                        pinned_member(invocation), error);
    FOR_MEMBERS (member, local) {
        struct target *target = &restore->targets[restore->target_count++];
        if (target_init(target, &restore->config, member, error) != 0)
            return -1;
    }
    return local != 0 ? 0 : -1;
}

/* The quick checks come first, and nothing changes until all have passed. */
static int check_and_restore(struct restore *restore, const char *path, struct error *error)
{
    if (archive_open(&restore->archive, path, error) != 0)
        return -1;
    for (size_t i = 0; i < restore->target_count; i++) {
        if (target_check(&restore->targets[i], error) != 0)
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

static json_t *restore_json(const struct restore *restore)
{
    const struct backup_head *head = &restore->archive.head;
    json_t *members = json_array();
    for (size_t i = 0; i < restore->restored_count; i++)
        json_array_append_new(members, json_integer(restore->targets[i].member));
    return json_pack("{sI sI sI sI sI so}", "oldest", (json_int_t)head->oldest_index, "last",
                     (json_int_t)head->end.index, "commit", (json_int_t)head->commit.index, "bytes",
                     (json_int_t)backup_file_bytes(head), "taken_at", (json_int_t)head->taken_at_s,
                     "restored", members);
}

static void print_text(const struct restore *restore)
{
    const struct backup_head *head = &restore->archive.head;
    char entries[80];
    char when[64] = "at an unknown time";
    struct tm parts;
    backup_describe(head, entries, sizeof entries);
    if (gmtime_r(&(time_t){(time_t)head->taken_at_s}, &parts) != NULL)
        (void)strftime(when, sizeof when, "on %Y-%m-%d at %H:%M:%S UTC", &parts);
    printf("%s is whole: %s, taken %s\n", restore->archive.path, entries, when);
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
    if (!flag_given(invocation, "--check") && find_targets(&restore, invocation, &error) != 0) {
        complain("%s", error.text);
        return EXIT_USAGE;
    }
    program_set_member_limits();
    (void)signal(SIGXFSZ, SIG_IGN);

    bool done = check_and_restore(&restore, first_operand(invocation), &error) == 0;
    if (done || restore.restored_count > 0) {
        if (invocation->json)
            print_json(restore_json(&restore));
        else
            print_text(&restore);
    }
    if (!done)
        complain("%s", error.text);
    for (size_t i = 0; i < restore.target_count; i++)
        target_release(&restore.targets[i]);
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
