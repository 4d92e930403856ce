/*
 * baton lock: holds the lock, and tells the supervisor how long the command may go on.
 *
 * The lease is not bound to this process, whose death would then pass the lock on while the command
 * still lives. Whichever of the two survives revokes it, once the command is gone.
 */
#include "client/locks/lock.h"

#include <inttypes.h>

#include "cli/kv/kv.h"
#include "cli/lock/tether.h"

/* Clear of the statuses that most commands use. The first is EX_TEMPFAIL. */
#define EXIT_BUSY 75
#define EXIT_LOST 76

/* The command is killed so long before its lease can end, and the supervisor half as long. */
#define MARGINS_PER_TTL 10
#define LONGEST_MARGIN_NS (200 * MILLISECOND)

#define QUIET_WAIT_NS SECOND
#define SHORTEST_START_NS (2 * SECOND)

struct locker {
    const struct invocation *invocation;
    const char *name;
    uint64_t ttl_ns;
    uint64_t grace_ns;
    struct tether tether;
    struct baton_lock *lock;
};

static bool export_token(const struct permit *permit)
{
    return job_export("BATON_TOKEN", permit->run);
}

static void revoke_lease(const void *invocation, int64_t lease)
{
    struct baton *client;
    if (baton_open(&((const struct invocation *)invocation)->options, &client) == BATON_OK)
        (void)baton_kv_revoke(client, lease);
    baton_close(client);
}

static void send_permit(void *context, struct lock_view view)
{
    const struct locker *locker = context;
    uint64_t margin_ns = min_u64(locker->ttl_ns / MARGINS_PER_TTL, LONGEST_MARGIN_NS);
    struct permit permit = {.run = (uint64_t)view.token, .lease = view.lease};
    if (view.token != 0) {
        permit.fatal_ns = view.certain_ns - margin_ns / 2;
        permit.kill_ns = view.certain_ns - margin_ns;
        permit.until_ns = permit.kill_ns - locker->grace_ns;
    }
    supervisor_permit(&locker->tether.supervisor, permit);
}

static void send_lease(void *context, struct lock_view view)
{
    send_permit(context, (struct lock_view){.lease = view.lease});
}

/* BATON_AGAIN if the wait was ended from outside. */
static enum baton_code await_turn(struct locker *locker, int64_t *token)
{
    uint64_t speak_at_ns = clock_now_ns() + QUIET_WAIT_NS;
    enum baton_code code = BATON_AGAIN;
    while (locker->tether.state == TETHER_WAITING &&
           (code = baton_lock_acquire(locker->lock, 0, token)) == BATON_AGAIN) {
        if (clock_now_ns() >= speak_at_ns) {
            complain("waiting for the lock %s (%s)", locker->name,
                     baton_lock_message(locker->lock));
            speak_at_ns = BATON_FOREVER;
        }
        tether_wait(&locker->tether, baton_lock_fd(locker->lock),
                    speak_at_ns == BATON_FOREVER ? BATON_FOREVER : QUIET_WAIT_NS);
    }
    return code;
}

static void print_token(const struct locker *locker, int64_t token)
{
    json_t *object = json_pack("{sI}", "token", (json_int_t)token);
    print_json(with_lease(object, baton_lock_lease(locker->lock)));
    (void)output_flush();
}

static void run_command(struct locker *locker)
{
    struct tether *tether = &locker->tether;
    lock_listen(locker->lock, send_permit, locker);
    /* A supervisor that was suspended before the start has set no timer. */
    uint64_t start_by_ns = clock_now_ns() + max_u64(locker->ttl_ns, SHORTEST_START_NS);
    while (tether->state <= TETHER_RUNNING) {
        uint64_t wait_ns = tether->state == TETHER_RUNNING ? BATON_FOREVER
                                                           : time_left(start_by_ns, clock_now_ns());
        tether_wait(tether, baton_lock_fd(locker->lock), wait_ns);
        if (baton_lock_check(locker->lock, NULL) != BATON_OK ||
            (tether->state == TETHER_WAITING && wait_ns == 0))
            tether_cut(tether);
    }
}

/* Only after the lock has been released, since printing can block. */
static int report_loss(const struct locker *locker, const struct error *why)
{
    complain("stopped %s, since the lock %s may be lost: %s", locker->tether.name, locker->name,
             why->text);
    return EXIT_LOST;
}

static int hold(struct locker *locker, int64_t token)
{
    if (locker->invocation->json)
        print_token(locker, token);
    run_command(locker);
    struct error why;
    if (baton_lock_check(locker->lock, NULL) != BATON_OK)
        error_set(&why, "%s", baton_lock_message(locker->lock));
    else if (locker->tether.state == TETHER_STOPPED)
        error_set(&why, "its renewal came too late");
    else
        error_set(&why, "the helper process was killed, or stood still");
    if (baton_lock_release(locker->lock) != BATON_OK && locker->tether.state == TETHER_DONE)
        complain("the lock %s is left to run out: %s", locker->name,
                 baton_lock_message(locker->lock));
    return locker->tether.state == TETHER_DONE ? locker->tether.status : report_loss(locker, &why);
}

static int contend(struct locker *locker)
{
    int64_t token = 0;
    lock_listen(locker->lock, send_lease, locker);
    enum baton_code code = flag_given(locker->invocation, "--no-wait")
                               ? baton_lock_try(locker->lock, &token)
                               : await_turn(locker, &token);
    if (code == BATON_OK)
        return hold(locker, token);
    if (code == BATON_NOT_HOLDER) {
        complain("%s: %s", locker->name, baton_lock_message(locker->lock));
        return EXIT_BUSY;
    }
    if (code != BATON_AGAIN)
        return (int)report_failure(code, baton_lock_message(locker->lock));
    if (locker->tether.state == TETHER_DONE)
        return locker->tether.status;
    return fail_with(EXIT_FAILED, "the helper process has died, so %s was not run",
                     locker->tether.name);
}

static enum exit_status run_lock(const struct invocation *invocation)
{
    if (invocation->operand_count < 2)
        exit_usage("an argument is missing: NAME -- CMD... (see baton lock --help)");
    struct locker locker = {.invocation = invocation,
                            .name = invocation->operands[0],
                            .ttl_ns = tether_ttl(invocation)};
    locker.grace_ns = flag_duration(invocation, "--grace", locker.ttl_ns / RENEWALS_PER_TTL);
    if (locker.grace_ns > locker.ttl_ns / 2)
        exit_usage("--grace: it is at most half of --ttl, since CMD must be gone before the lease");
    const char *value = flag_text(invocation, "--value");
    struct baton_lock_options options = {
        .size = sizeof options,
        .ttl_ns = locker.ttl_ns,
        .flags = BATON_LEASE_UNBOUND,
        .value = value,
        .value_length = value != NULL ? strlen(value) : 0,
    };
    tether_open(&locker.tether, invocation,
                (struct supervisor_plan){.words = invocation->operands + 1,
                                         .grace_ns = locker.grace_ns,
                                         .context = invocation,
                                         .export = export_token,
                                         .revoke = revoke_lease});
    enum baton_code code =
        baton_lock_open(&invocation->options, locker.name, &options, &locker.lock);
    int status = code == BATON_OK ? contend(&locker)
                                  : (int)report_failure(code, baton_lock_message(locker.lock));
    baton_lock_close(locker.lock);
    tether_close(&locker.tether);
    return (enum exit_status)status;
}

const struct command lock_command = {
    .name = "lock",
    .operands = "NAME -- CMD...",
    .operand_count = ANY_NUMBER,
    .runs_operands = true,
    .own_operands = 1,
    .summary = "run a command while holding a lock",
    .details =
        "Waits for the lock, runs CMD with BATON_TOKEN set, and exits with its status.\n"
        "If the lock may be lost, CMD and all that it started are gone before the lease can\n"
        "end, and the status is 76. They are also killed if this command is. With --no-wait\n"
        "the status is 75 if the lock is busy. With --value it is an election, whose winner\n"
        "`baton holder` shows.",
    .flags =
        (const struct flag[]){
            {"--ttl", "TIME", "how long the lock outlasts a dead host (default: 2s)"},
            {"--value", "TEXT", "what others see of this holder, such as its address"},
            {"--no-wait", NULL, "do not wait if another has the lock"},
            {"--grace", "TIME", "between SIGTERM and SIGKILL (default: a quarter of the ttl)"},
            {0},
        },
    .run = run_lock,
};
