/* baton trim */
#include <inttypes.h>
#include <stdio.h>

#include "cli/members.h"
#include "cli/output.h"

#define POLL_NS (2 * MILLISECOND)
#define PATIENCE_NS (500 * MILLISECOND)

/* A status that names a machine which keeps trimmed entries on disk, or NULL. */
static const struct baton_status *find_holder(struct baton *client, uint64_t oldest)
{
    uint64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
    const struct baton_status *status;
    /* A follower may hear of the trim's commit after its client has. */
    while (baton_get_status(client, &status) == BATON_OK) {
        if (status->oldest >= oldest || clock_now_ns() >= deadline_ns)
            return status->holder[0] != '\0' && status->held_from < oldest ? status : NULL;
        pause_for(POLL_NS);
    }
    return NULL;
}

static void print_text(uint64_t oldest, const struct baton_status *held)
{
    printf("trimmed the entries before %" PRIu64 "\n", oldest);
    if (held != NULL)
        printf("Those from %" PRIu64 " stay on disk until the machine %s has a newer snapshot: see "
               "`baton machine list`.\n",
               held->held_from, held->holder);
}

static enum exit_status run_trim(const struct invocation *invocation)
{
    uint64_t oldest = read_number("the index", invocation->operands[0], 1, UINT64_MAX);
    struct baton *client = open_client(invocation);
    exit_on_failure(client, baton_trim(client, oldest));
    const struct baton_status *held = find_holder(client, oldest);
    if (invocation->json)
        print_json(json_pack("{sI so*}", "trimmed_before", (json_int_t)oldest, "holder",
                             held != NULL ? holder_json(held) : NULL));
    else
        print_text(oldest, held);
    baton_close(client);
    return EXIT_DONE;
}

const struct command trim_command = {
    .name = "trim",
    .operands = "I",
    .operand_count = 1,
    .is_operators = true,
    .summary = "drop the entries before index I",
    .details = "Drops the entries before index I on every member, for good. Later entries keep\n"
               "their indexes. I is an index, not a time, and at most that of the next entry.",
    .run = run_trim,
};
