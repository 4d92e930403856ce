/*
 * What a lease and a lock share: a thread with a handle of its own, which keeps one lease at a time
 * alive, and binds it to the process. All times are clock_boot_ns().
 */
#ifndef BATON_CLIENT_LOCKS_KEEPER_H
#define BATON_CLIENT_LOCKS_KEEPER_H

#include <pthread.h>

#include "client/keys/calls.h"

#define KEEPER_DEFAULT_TTL_NS (2 * SECOND)
#define RENEWALS_PER_TTL 4

struct keeper {
    /* Fixed before the thread starts. */
    uint64_t ttl_ns;
    uint64_t timeout_ns;
    bool binds;
    pid_t process;
    int wake;  /* an eventfd, for the thread */
    int alarm; /* a timerfd, so that the caller hears of a lapse even if the thread stalls */
    /* Called with the mutex, after a change to what that guards. It must set the alarm. */
    void (*show)(struct keeper *keeper);

    /* The caller's. */
    pthread_t thread;
    bool is_started;
    struct error message;

    /* Under the mutex. Only the thread writes `lease`, so it reads that without. */
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    int64_t lease;       /* or zero */
    uint64_t certain_ns; /* until when it lasts for sure */
    bool is_relied_on;   /* the caller has been told so, and from then on a lapse is final */
    bool is_lost;
    bool is_closing;
    struct error trouble; /* why it was lost, or the latest failure */

    /* The thread's. */
    uint64_t renew_at_ns;
    struct baton client;
};

/* For the caller */

/* For a zeroed one. keeper_close() undoes this and the next two, even after a failure. */
void keeper_init(struct keeper *keeper);
enum baton_code keeper_open(struct keeper *keeper, const struct baton_options *options,
                            uint64_t ttl_ns, uint64_t flags);

/* `run` is given the keeper, and must end with keeper_finish() once that is closing. */
enum baton_code keeper_start(struct keeper *keeper, void *(*run)(void *),
                             void (*show)(struct keeper *keeper));

/* False in a forked child, which must leave all as it is. */
bool keeper_close(struct keeper *keeper);

/* Sets the caller's message, led by the code's text, and returns `code`. */
enum baton_code keeper_fail(struct keeper *keeper, enum baton_code code, const char *why);

void keeper_wake(const struct keeper *keeper);

/* With the mutex */

/* Tells whoever waits, on the condition or the alarm. */
void keeper_announce(struct keeper *keeper);

/* Waits for an announcement. False once the deadline, which is a clock_now_ns(), has passed. */
bool keeper_await(struct keeper *keeper, uint64_t deadline_ns);

/* How long the lease is certain to last. */
uint64_t keeper_left_ns(struct keeper *keeper);

void keeper_lose(struct keeper *keeper, const char *why);

#define ALARM_NEVER 0
#define ALARM_NOW 1
void keeper_set_alarm(const struct keeper *keeper, uint64_t at_ns);

/* For the thread, without the mutex */

/* Revokes the lease, if there is one, and hangs up. */
void keeper_finish(struct keeper *keeper);

/* Takes a new lease, in place of any other. */
enum baton_code keeper_grant(struct keeper *keeper);

/* Ends the lease, if there is one. After a failure it is left to run out. */
enum baton_code keeper_revoke(struct keeper *keeper);

/* Renews it if that is due. False if it is lost. */
bool keeper_renew(struct keeper *keeper);

/* As keys_command(). An open lookup may end unnoticed during this and the three above. */
enum baton_code keeper_command(struct keeper *keeper, const void *command, size_t length,
                               struct reply *outcome);

/*
 * Until a renewal is due, it is woken, or a member has news; for `wait_ns` at most. An open lookup
 * must just have said BATON_AGAIN.
 */
void keeper_sleep(struct keeper *keeper, uint64_t wait_ns);

#endif
