/*
 * Members for libbaton to talk to, scripted by the test itself. Each has a thread that only
 * greets and keeps a pulse; the test takes the requests and writes the replies.
 */
#ifndef BATON_TESTS_UNIT_CLIENT_FAKE_H
#define BATON_TESTS_UNIT_CLIENT_FAKE_H

#include <baton.h>
#include <check.h>
#include <pthread.h>

#include "common/base/clock.h"
#include "common/wire/session_hello.h"
#include "tests/unit/runner.h"

#define FAKE_COUNT 2
#define FAKE_MAX_SESSIONS 16
#define PATIENCE_NS (30 * SECOND)
#define BRIEF_NS (20 * MILLISECOND)

struct fake_session {
    int socket;
    struct session_page *page;
    struct queue requests;
    struct queue replies;
};

/* Set `hello`, `memory_bytes` and `seals` before fake_start(), to spoil the greeting. */
struct fake {
    struct session_hello hello;
    int index;
    int seals;
    uint64_t memory_bytes;
    uint64_t commit; /* that a new session's page shows */

    int listener;
    bool running;
    pthread_t thread;
    pthread_mutex_t lock; /* over all that follows */
    bool stopping;
    bool frozen;
    uint64_t epoch;
    size_t session_count;
    struct fake_session sessions[FAKE_MAX_SESSIONS]; /* the test speaks on the newest */
};

extern struct fake fakes[FAKE_COUNT];
extern struct baton_options options;              /* names the fakes' hosts file */
extern uint8_t fake_payload[MAX_ENTRY_BYTES + 1]; /* of the latest request, with a zero after it */

/* If set, called while a fake waits, so that the library can run on the test's own thread. */
extern void (*fake_meanwhile)(void);

/* Check fixtures. The sockets' paths are too long for a socket address. */
void fakes_setup(void);
void fakes_teardown(void);

/* The silence after which the library takes a member for frozen. At first it is very long. */
void fakes_set_timeout(const char *timeout);

/* The epoch of `leader`'s reign in that round. */
static inline uint64_t reign(uint64_t round, int leader)
{
    return round * 16 + (uint64_t)leader;
}

void fake_start(struct fake *fake, uint64_t epoch);
void fake_stop(struct fake *fake);
void fake_freeze(struct fake *fake);
void fake_set_epoch(struct fake *fake, uint64_t epoch);
void fake_await_sessions(struct fake *fake, size_t count);
struct fake_session *fake_session(struct fake *fake);

bool fake_has_request(struct fake *fake);

/* Waits for the next request, which must be of that kind, and gives its room back at once. */
struct request fake_take(struct fake *fake, enum request_kind kind);

void fake_reply(struct fake *fake, struct reply reply, const void *payload);

/* A reply to leader requests. */
void fake_answer(struct fake *fake, enum reply_status status, uint64_t count, uint64_t value);

#define assert_mentions(text, part) \
    ck_assert_msg(strstr(text, part) != NULL, "\"%s\" lacks \"%s\"", text, part)

#endif
