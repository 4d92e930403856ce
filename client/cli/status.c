/* baton status */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/arguments.h"
#include "client/cli/output.h"
#include "client/cli/waiting.h"

#define WAIT_POLL_NS (10 * MILLISECOND)
#define WATCH_POLL_NS (200 * MILLISECOND)
#define CLEAR_SCREEN "\033[H\033[2J"

static json_t *member_or_null(int member)
{
    return member == BATON_NOBODY ? json_null() : json_integer(member);
}

static json_t *status_json(const struct baton_status *status)
{
    json_t *members = json_array();
    for (size_t i = 0; i < status->member_count; i++) {
        const struct baton_member *member = status->members[i];
        json_array_append_new(members, json_pack("{si ss si ss sI sI so}", "index", member->index,
                                                 "address", member->address, "port", member->port,
                                                 "role", baton_role_text(member->role), "commit",
                                                 (json_int_t)member->commit, "last",
                                                 (json_int_t)member->last, "writer",
                                                 member_or_null(member->writer)));
    }
    json_t *object =
        json_pack("{so sI sI sI ss ss si so}", "leader", member_or_null(status->leader), "epoch",
                  (json_int_t)status->epoch, "commit", (json_int_t)status->commit, "oldest",
                  (json_int_t)status->oldest, "fabric", status->fabric, "durability",
                  status->durability, "node", status->node, "members", members);
    json_object_set_new(object, "fabric_details", json_string(status->fabric_details));
    if (status->trouble[0] != '\0')
        json_object_set_new(object, "trouble", json_string(status->trouble));
    return object;
}

static int format_address(char *text, size_t capacity, const struct baton_member *member)
{
    if (member->address[0] == '\0')
        return snprintf(text, capacity, "-");
    bool bracketed = strchr(member->address, ':') != NULL;
    return snprintf(text, capacity, "%s%s%s:%d", bracketed ? "[" : "", member->address,
                    bracketed ? "]" : "", member->port);
}

static void print_member(const struct baton_member *member, int address_width)
{
    char address[300];
    format_address(address, sizeof address, member);
    printf("%-6d  %-*s  %-11s  ", member->index, address_width, address,
           baton_role_text(member->role));
    if (member->role == BATON_ROLE_UNREACHABLE)
        printf("%-12s  ", "-");
    else
        printf("%-12" PRIu64 "  ", member->commit);
    if (member->writer == BATON_NOBODY)
        puts("-");
    else
        printf("%d\n", member->writer);
}

static void print_table(const struct baton_status *status)
{
    if (status->leader == BATON_NOBODY)
        printf("no leader");
    else
        printf("leader %d", status->leader);
    printf(", epoch %" PRIu64 ", commit %" PRIu64, status->epoch, status->commit);
    if (status->oldest > 1)
        printf(", oldest %" PRIu64, status->oldest);
    printf(", fabric %s, durability %s (as member %d sees it)\n", status->fabric,
           status->durability, status->node);
    if (status->fabric_details[0] != '\0')
        printf("%s: %s\n", status->fabric, status->fabric_details);
    if (status->trouble[0] != '\0')
        printf("trouble: %s\n", status->trouble);

    int width = (int)strlen("ADDRESS");
    for (size_t i = 0; i < status->member_count; i++) {
        int length = format_address(NULL, 0, status->members[i]);
        width = length > width ? length : width;
    }
    printf("\nMEMBER  %-*s  %-11s  %-12s  WRITER\n", width, "ADDRESS", "ROLE", "COMMIT");
    for (size_t i = 0; i < status->member_count; i++)
        print_member(status->members[i], width);
}

static void show(const struct invocation *invocation, const struct baton_status *status)
{
    if (invocation->json)
        print_json(status_json(status));
    else
        print_table(status);
}

/* With `patient`, gives a daemon that is still starting until the deadline. */
static enum baton_code connect_client(const struct invocation *invocation, bool patient,
                                      uint64_t deadline_ns, struct baton **client)
{
    for (;;) {
        enum baton_code code = baton_open(&invocation->options, client);
        if (code != BATON_UNREACHABLE || !patient || clock_now_ns() >= deadline_ns)
            return code;
        baton_close(*client);
        pause_for(WAIT_POLL_NS);
    }
}

/* A terminal is redrawn, and anything else gets a new report, whenever something has changed. */
static enum exit_status watch(const struct invocation *invocation, struct baton *client)
{
    bool redraws = !invocation->json && isatty(STDOUT_FILENO);
    json_t *shown = NULL;
    enum baton_code code = BATON_OK;
    const struct baton_status *status;
    while (output_is_wanted() && (code = baton_get_status(client, &status)) == BATON_OK) {
        json_t *latest = status_json(status);
        if (!json_equal(latest, shown)) {
            if (redraws)
                fputs(CLEAR_SCREEN, stdout);
            else if (shown != NULL && !invocation->json)
                putchar('\n');
            show(invocation, status);
            (void)output_flush();
        }
        json_decref(shown);
        shown = latest;
        pause_for(WATCH_POLL_NS);
    }
    json_decref(shown);
    return code == BATON_OK ? EXIT_FAILED : report_failure(code, baton_message(client));
}

static enum exit_status report(const struct invocation *invocation, struct baton *client,
                               bool wants_leader, uint64_t deadline_ns)
{
    const struct baton_status *status;
    for (;;) {
        enum baton_code code = baton_get_status(client, &status);
        if (code != BATON_OK)
            return report_failure(code, baton_message(client));
        if (!wants_leader || status->leader != BATON_NOBODY)
            break;
        if (clock_now_ns() >= deadline_ns) {
            show(invocation, status);
            complain("no leader was elected in time");
            return EXIT_FAILED;
        }
        pause_for(WAIT_POLL_NS);
    }
    if (flag_text(invocation, "--watch") != NULL)
        return watch(invocation, client);
    show(invocation, status);
    return EXIT_DONE;
}

static enum exit_status run_status(const struct invocation *invocation)
{
    bool waits = flag_text(invocation, "--wait") != NULL;
    uint64_t deadline_ns = deadline_of(invocation);
    struct baton *client;
    enum baton_code code = connect_client(invocation, waits, deadline_ns, &client);
    enum exit_status status = code == BATON_OK ? report(invocation, client, waits, deadline_ns)
                                               : report_failure(code, baton_message(client));
    baton_close(client);
    return status;
}

const struct command status_command = {
    .name = "status",
    .operands = "",
    .summary = "show the leader and the members",
    .details = "Shows the cluster as one member sees it. COMMIT is the newest entry\n"
               "that a member knows to be committed; WRITER is who may write its ring.",
    .flags =
        (const struct flag[]){
            {"--wait", NULL, "wait for a daemon and a leader; fail after the timeout"},
            {"--watch", NULL, "keep showing changes, until interrupted"},
            {0},
        },
    .run = run_status,
};
