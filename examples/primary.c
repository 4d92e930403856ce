/*
 * A primary with standbys. Start one on each host, with a value that tells clients where it is:
 *
 *     primary 10.0.0.7:8080
 *     baton holder primary --follow
 *
 * One is elected, and appends. If it dies or stalls, the next takes over. SIGTERM makes it hand
 * over.
 */
#include <baton.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#define ELECTION "primary"
#define TICK_MS 100

static volatile sig_atomic_t stopping;

static void stop(int number)
{
    (void)number;
    stopping = 1;
}

static void serve(struct baton *log, struct baton_lock *lock, int64_t token, const char *address)
{
    /* A primary can stall right after any check. With the fence, its late appends are refused. */
    struct baton_append_options fenced = BATON_APPEND_OPTIONS_INIT;
    fenced.if_lock = ELECTION;
    fenced.if_token = token;

    /* Nothing of an earlier primary can get in any more, so this is where to read up on its work.
     */
    printf("primary with token %" PRId64 "\n", token);
    while (!stopping && baton_lock_check(lock, NULL) == BATON_OK) {
        char entry[256];
        (void)snprintf(entry, sizeof entry, "%" PRId64 " %s", token, address);
        if (baton_append(log, entry, strlen(entry), &fenced, NULL) != BATON_OK) {
            fprintf(stderr, "%s\n", baton_message(log));
            break;
        }
        /* Wait for your clients here too. The lock's descriptor says that it may be lost. */
        (void)poll(&(struct pollfd){.fd = baton_lock_fd(lock), .events = POLLIN}, 1, TICK_MS);
    }
    puts("stepping down");
}

static int stand_by(struct baton *log, struct baton_lock *lock, const char *address)
{
    while (!stopping) {
        int64_t token;
        enum baton_code code = baton_lock_acquire(lock, TICK_MS * UINT64_C(1000000), &token);
        if (code == BATON_OK) {
            serve(log, lock, token, address);
            (void)baton_lock_release(lock); /* after a failure, it runs out by itself */
        } else if (code != BATON_AGAIN) {
            fprintf(stderr, "%s\n", baton_lock_message(lock));
            return 1;
        }
    }
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: primary ADDRESS\n", stderr);
        return 2;
    }
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    (void)signal(SIGTERM, stop);
    struct baton_lock_options candidate = BATON_LOCK_OPTIONS_INIT;
    candidate.value = argv[1];
    candidate.value_length = strlen(argv[1]);

    struct baton *log = NULL;
    struct baton_lock *lock = NULL;
    int status = 1;
    if (baton_open(NULL, &log) != BATON_OK)
        fprintf(stderr, "%s\n", baton_message(log));
    else if (baton_lock_open(NULL, ELECTION, &candidate, &lock) != BATON_OK)
        fprintf(stderr, "%s\n", baton_lock_message(lock));
    else
        status = stand_by(log, lock, argv[1]);
    baton_lock_close(lock);
    baton_close(log);
    return status;
}
