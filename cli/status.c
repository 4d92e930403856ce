/* baton status */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/members.h"
#include "cli/output.h"
#include "common/base/amount.h"

#define WAIT_POLL_NS (10 * MILLISECOND)
#define WATCH_POLL_NS (200 * MILLISECOND)

/* A redraw writes over the last one. Clearing the screen would flicker, and fill the scrollback. */
#define CLEAR_SCREEN "\033[H\033[2J"
#define TO_THE_TOP "\033[H"
#define CLEAR_TO_NEW_LINE "\033[K\n"
#define CLEAR_BELOW "\033[J"

static uint64_t lag_of(const struct baton_status *status, const struct baton_member *member)
{
    return status->commit - min_u64(member->last, status->commit);
}

static json_t *status_json(const struct baton_status *status)
{
    json_t *members = json_array();
    for (size_t i = 0; i < status->member_count; i++) {
        const struct baton_member *member = status->members[i];
        json_array_append_new(
            members,
            json_pack("{si ss si ss sI sI sI sI so}", "index", member->index, "address",
                      member->address, "port", member->port, "role", baton_role_text(member->role),
                      "commit", (json_int_t)member->commit, "last", (json_int_t)member->last,
                      "log_end", (json_int_t)member->log_end, "lag",
                      (json_int_t)lag_of(status, member), "writer",
                      member_or_null(member->writer)));
    }
    json_t *object =
        json_pack("{so sI sI sI ss ss si so}", "leader", member_or_null(status->leader), "epoch",
                  (json_int_t)status->epoch, "commit", (json_int_t)status->commit, "oldest",
                  (json_int_t)status->oldest, "fabric", status->fabric, "durability",
                  status->durability, "node", status->node, "members", members);
    json_object_set_new(object, "fabric_details", json_string(status->fabric_details));
    json_object_set_new(object, "level", json_integer(status->level));
    json_object_set_new(object, "log_bytes", json_integer((json_int_t)status->log_bytes));
    if (status->holder[0] != '\0')
        json_object_set_new(object, "holder", holder_json(status));
    if (status->trouble[0] != '\0')
        json_object_set_new(object, "trouble", json_string(status->trouble));
    return object;
}

static void print_member(const struct baton_status *status, const struct baton_member *member,
                         int address_width, const char *end)
{
    char address[MEMBER_TEXT_BYTES];
    printf("%-6d  %-*s  %-11s  ", member->index, address_width, status_address(member, address),
           baton_role_text(member->role));
    if (member->role == BATON_ROLE_UNREACHABLE)
        printf("%-12s  ", "-");
    else
        printf("%-12" PRIu64 "  ", member->commit);
    if (member->writer == BATON_NOBODY)
        printf("%-6s  ", "-");
    else
        printf("%-6d  ", member->writer);
    if (member->role == BATON_ROLE_UNREACHABLE)
        printf("-%s", end);
    else
        printf("%" PRIu64 "%s", lag_of(status, member), end);
}

static void print_log(const struct baton_status *status, const char *end)
{
    printf("log: %s", amount_of_bytes(status->log_bytes).text);
    if (status->holder[0] != '\0')
        printf(", whose start is held by the machine %s", status->holder);
    else if (status->oldest <= status->commit)
        printf(", whose start is held by the kept entries");
    if (status->holder[0] != '\0' && status->held_from < status->oldest)
        printf(", with the trimmed entries from %" PRIu64, status->held_from);
    fputs(end, stdout);
}

/* `end` ends each line. */
static void print_table(const struct baton_status *status, const char *end)
{
    if (status->leader == BATON_NOBODY)
        printf("no leader");
    else
        printf("leader %d", status->leader);
    printf(", epoch %" PRIu64 ", commit %" PRIu64, status->epoch, status->commit);
    if (status->oldest > 1)
        printf(", oldest %" PRIu64, status->oldest);
    printf(", fabric %s, durability %s (as member %d sees it)%s", status->fabric,
           status->durability, status->node, end);
    if (status->fabric_details[0] != '\0')
        printf("%s: %s%s", status->fabric, status->fabric_details, end);
    if (status->log_bytes != 0)
        print_log(status, end);
    if (status->trouble[0] != '\0')
        printf("trouble: %s%s", status->trouble, end);

    int width = status_address_width(status);
    printf("%sMEMBER  %-*s  %-11s  %-12s  WRITER  LAG%s", end, width, "ADDRESS", "ROLE", "COMMIT",
           end);
    for (size_t i = 0; i < status->member_count; i++)
        print_member(status, status->members[i], width, end);
}

static void show(const struct invocation *invocation, const struct baton_status *status)
{
    if (invocation->json)
        print_json(status_json(status));
    else
        print_table(status, "\n");
}

/* Gives a daemon that is still starting until the deadline. */
static struct baton *await_daemon(const struct invocation *invocation, uint64_t deadline_ns)
{
    struct baton *client;
    enum baton_code code;
    while ((code = baton_open(&invocation->options, &client)) == BATON_UNREACHABLE &&
           clock_now_ns() < deadline_ns) {
        baton_close(client);
        pause_for(WAIT_POLL_NS);
    }
    exit_on_failure(client, code);
    return client;
}

static bool can_redraw(const struct invocation *invocation)
{
    const char *terminal = secure_getenv("TERM");
    return !invocation->json && isatty(STDOUT_FILENO) && terminal != NULL &&
           strcmp(terminal, "dumb") != 0;
}

/* A terminal is redrawn, and anything else gets a new report. With no status, it says `why`. */
static void show_change(const struct invocation *invocation, const struct baton_status *status,
                        const char *why, bool first)
{
    if (can_redraw(invocation)) {
        fputs(first ? CLEAR_SCREEN : TO_THE_TOP, stdout);
        if (status != NULL)
            print_table(status, CLEAR_TO_NEW_LINE);
        else
            printf("no answer, still trying: %s" CLEAR_TO_NEW_LINE, why);
        fputs(CLEAR_BELOW, stdout);
    } else if (status == NULL) {
        complain("no answer, still trying: %s", why);
    } else {
        if (!first && !invocation->json)
            putchar('\n');
        show(invocation, status);
    }
    (void)output_flush();
}

/* It outlasts an outage, which is when somebody is most likely to be looking. */
static enum exit_status watch(const struct invocation *invocation, struct baton *client)
{
    json_t *shown = NULL;
    enum exit_status result = EXIT_FAILED;
    while (output_is_wanted()) {
        const struct baton_status *status = NULL;
        enum baton_code code = baton_get_status(client, &status);
        if (code != BATON_OK && code != BATON_UNREACHABLE && code != BATON_TIMED_OUT) {
            result = report_failure(code, baton_message(client));
            break;
        }
        json_t *latest = status != NULL ? status_json(status) : json_null();
        if (!json_equal(latest, shown))
            show_change(invocation, status, baton_message(client), shown == NULL);
        json_decref(shown);
        shown = latest;
        pause_for(WATCH_POLL_NS);
    }
    json_decref(shown);
    return result;
}

static enum exit_status report(const struct invocation *invocation, struct baton *client,
                               bool wants_leader, uint64_t deadline_ns)
{
    const struct baton_status *status;
    for (;;) {
        exit_on_failure(client, baton_get_status(client, &status));
        if (!wants_leader || status->leader != BATON_NOBODY)
            break;
        bool forked = status_is_of_a_fork(status);
        bool pinned = pinned_member(invocation) != NO_MEMBER;
        if ((forked && pinned) || clock_now_ns() >= deadline_ns) {
            show(invocation, status);
            return fail_with(EXIT_FAILED, "%s",
                             forked ? "this member's log has forked, so it follows no leader"
                                    : "no leader was elected in time");
        }
        pause_for(WAIT_POLL_NS);
    }
    if (flag_given(invocation, "--watch"))
        return watch(invocation, client);
    show(invocation, status);
    return EXIT_DONE;
}

static enum exit_status run_status(const struct invocation *invocation)
{
    bool waits = flag_given(invocation, "--wait");
    uint64_t deadline_ns = deadline_of(invocation);
    struct baton *client = waits ? await_daemon(invocation, deadline_ns) : open_client(invocation);
    enum exit_status status = report(invocation, client, waits, deadline_ns);
    baton_close(client);
    return status;
}

const struct command status_command = {
    .name = "status",
    .is_operators = true,
    .summary = "show the leader and the members",
    .details = "Shows the cluster as one member sees it. COMMIT is the newest entry\n"
               "that a member knows to be committed; WRITER is who may write its ring;\n"
               "LAG is how many committed entries it lacked at its last heartbeat.",
    .flags =
        (const struct flag[]){
            {"--wait", NULL, "wait for a daemon and a leader; fail after the timeout"},
            {"--watch", NULL, "keep showing changes, until interrupted"},
            {0},
        },
    .run = run_status,
};
