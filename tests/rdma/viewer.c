/*
 * Prints a member's view as a line of JSON for each line of input, or {} if it does not answer.
 *
 * Usage: viewer HOSTS_FILE NODE TIMEOUT_MS
 *
 * The keys are those of `baton status` that tests wait on. In an emulated guest, starting that
 * command for each look would cost more than all the rest of a test.
 */
#include <baton.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/bounds.h"

static void print_index(const char *key, int index)
{
    if (index == BATON_NOBODY)
        printf("\"%s\": null", key);
    else
        printf("\"%s\": %d", key, index);
}

static void print_view(const struct baton_status *status)
{
    putchar('{');
    print_index("leader", status->leader);
    printf(", \"epoch\": %" PRIu64 ", \"commit\": %" PRIu64
           ", \"fabric_details\": \"%s\", \"members\": [",
           status->epoch, status->commit, status->fabric_details);
    for (size_t i = 0; i < status->member_count; i++) {
        const struct baton_member *member = status->members[i];
        printf("%s{\"index\": %d, \"role\": \"%s\", \"commit\": %" PRIu64 ", ", i > 0 ? ", " : "",
               member->index, baton_role_text(member->role), member->commit);
        print_index("writer", member->writer);
        putchar('}');
    }
    puts("]}");
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: viewer HOSTS_FILE NODE TIMEOUT_MS\n", stderr);
        return 2;
    }
    struct baton_options options = BATON_OPTIONS_INIT;
    options.hosts_file = argv[1];
    options.node = (int32_t)strtol(argv[2], NULL, 10);
    options.timeout_ns = strtoull(argv[3], NULL, 10) * MILLISECOND;
    options.flags = BATON_OPEN_PINNED;

    struct baton *client = NULL;
    for (char line[16]; fgets(line, sizeof line, stdin) != NULL; fflush(stdout)) {
        const struct baton_status *status;
        if ((client != NULL || baton_open(&options, &client) == BATON_OK) &&
            baton_get_status(client, &status) == BATON_OK) {
            print_view(status);
        } else {
            puts("{}");
            baton_close(client);
            client = NULL;
        }
    }
    baton_close(client);
    return EXIT_SUCCESS;
}
