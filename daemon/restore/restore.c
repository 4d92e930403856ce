#include "daemon/restore/restore.h"

#include <inttypes.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "daemon/restore/target.h"
#include "daemon/restore/unpack.h"

struct restore {
    const struct options *options;
    struct config config;
    struct target targets[MAX_MEMBERS];
    size_t target_count;
    size_t restored_count;
    struct archive archive;
    struct history history;
};

static int find_targets(struct restore *restore, struct error *error)
{
    const struct config *config = &restore->config;
    int wanted = restore->options->index;
    if (config_load(&restore->config, restore->options->path, error) != 0)
        return -1;
    for (size_t i = 0; i < config->member_count; i++) {
        const struct config_member *member = &config->members[i];
        if ((wanted == NO_MEMBER || member->index == wanted) && config_member_is_local(member) &&
            target_init(&restore->targets[restore->target_count++], config, member->index, error))
            return -1;
    }
    if (restore->target_count > 0)
        return 0;
    if (wanted != NO_MEMBER)
        return error_set(error, "%s lists no member %d on this host", config->path, wanted);
    return error_set(error, "%s lists no address of this host; `batond --check` compares them",
                     config->path);
}

/* The quick checks come first, and nothing changes until all have passed. */
static int check_and_restore(struct restore *restore, struct error *error)
{
    if (archive_open(&restore->archive, restore->options->restore, error) != 0)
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

static int print_json(const struct restore *restore, struct error *error)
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
    if (object == NULL)
        return error_set(error, "out of memory");
    (void)json_dumpf(object, stdout, 0);
    putchar('\n');
    json_decref(object);
    return 0;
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
}

static int report(const struct restore *restore, struct error *error)
{
    if (restore->options->json)
        return print_json(restore, error);
    print_text(restore);
    if (restore->restored_count > 0 && restore->restored_count == restore->target_count)
        puts("Once started, a restored member catches up with a running cluster. If there is "
             "none,\nstart every member, and run `baton recover --yes`.");
    return 0;
}

static int complain(int status, const struct error *error)
{
    (void)fflush(stdout);
    (void)fprintf(stderr, "batond: %s\n", error->text);
    return status;
}

int restore_run(const struct options *options)
{
    static struct restore restore;
    struct error error;
    restore.options = options;
    if (!options->check && find_targets(&restore, &error) != 0)
        return complain(EXIT_USAGE, &error);
    (void)signal(SIGXFSZ, SIG_IGN);

    int result = check_and_restore(&restore, &error);
    if ((result == 0 || restore.restored_count > 0) && report(&restore, &error) != 0)
        result = -1;
    for (size_t i = 0; i < restore.target_count; i++)
        target_release(&restore.targets[i]);
    history_free(&restore.history);
    archive_close(&restore.archive);
    return result == 0 ? EXIT_SUCCESS : complain(EXIT_FAILURE, &error);
}
