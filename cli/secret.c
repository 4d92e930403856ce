/* baton secret rotate */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/output.h"
#include "common/config/config.h"
#include "net/keyring.h"

static void explain(const struct config *config, uint64_t generation, bool ends_sessions)
{
    printf("the members have a new secret (generation %" PRIu64 "), and refuse the old one.\n"
           "%s\n"
           "Clients on other hosts that use the secret need it before they connect again: copy\n"
           "%s/node-N/" KEYRING_NAME " from a member over their secret_file.\n",
           generation,
           ends_sessions ? "Sessions that were opened with the old one have ended."
                         : "Sessions that are open go on; --end-sessions would have ended them.",
           config->data_dir);
    if (config->secret_file[0] != '\0')
        printf("Copy it over %s on the members' hosts too, for when one is replaced.\n",
               config->secret_file);
}

static enum exit_status run_secret(const struct invocation *invocation)
{
    if (strcmp(invocation->operands[0], "rotate") != 0)
        exit_usage("secret takes rotate (see baton secret --help)");
    bool ends_sessions = flag_given(invocation, "--end-sessions");
    struct baton *client = open_client(invocation);
    uint64_t generation = 0;
    exit_on_failure(
        client,
        baton_rotate_secret(client, ends_sessions ? BATON_ROTATE_END_SESSIONS : 0, &generation));
    baton_close(client);
    if (invocation->json)
        print_json(json_pack("{sI sb}", "generation", (json_int_t)generation, "ended_sessions",
                             ends_sessions));
    else
        explain(read_hosts_file(invocation), generation, ends_sessions);
    return EXIT_DONE;
}

static const struct flag flags[] = {
    {"--end-sessions", NULL, "also end the sessions that were opened with the old secret"},
    {0},
};

const struct command secret_command = {
    .name = "secret",
    .operands = "rotate",
    .operand_count = 1,
    .is_operators = true,
    .summary = "change the cluster's secret, with no pause",
    .details =
        "rotate has the members draw a new secret, and drop the old one once all have saved\n"
        "the new. Every member must be up. Clients on the members' hosts, and users with\n"
        "passwords, need to do nothing.",
    .flags = flags,
    .run = run_secret,
};
