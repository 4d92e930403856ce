/*
 * The members of one test case, and the part that the daemon plays for them: carrying set-up
 * messages and taking events. Every event is checked against the contract as it is taken.
 */
#ifndef BATON_TESTS_FABRIC_CLUSTER_H
#define BATON_TESTS_FABRIC_CLUSTER_H

#include "tests/fabric/harness.h"

/* Only a failing case waits this long. It allows for an emulated machine and a device's retries. */
#define PATIENCE_NS (60 * SECOND)

/* What one member has heard of one peer since their link was last taken down. */
struct heard {
    bool up;
    bool down;
    bool crashed;
    bool holds_grant;
    unsigned beats;
    unsigned messages;
    unsigned failures;
    uint64_t posted; /* the latest token, as is the next */
    uint64_t written;
    uint8_t beat[FABRIC_BEAT_BYTES];
    char why[256];
};

extern struct member members[MEMBERS];
extern struct heard heard[MEMBERS][MEMBERS]; /* [listener][peer] */

#define CALL(index, operation, ...) \
    members[index].fabric->ops->operation(members[index].fabric, __VA_ARGS__)
#define CALL0(index, operation) members[index].fabric->ops->operation(members[index].fabric)

/* Runs the cluster until the condition holds. */
#define AWAIT(condition)                                      \
    for (uint64_t began_ns = cluster_now_ns(); !(condition);) \
    cluster_step_within(began_ns, #condition, __FILE__, __LINE__)

void cluster_begin(const struct harness *chosen);
void cluster_end(void);
void cluster_send_setup(int from, int to, const void *bytes, size_t length);
uint64_t cluster_now_ns(void);
bool target_takes_part(void);

/* Delivers set-up messages, and takes every event of every member that is not away. */
void cluster_step(void);
void cluster_step_within(uint64_t began_ns, const char *awaited, const char *file, int line);

/* Runs the cluster for long enough to show that something does not happen. */
void cluster_settle(void);

void start(int index);
void stop(int index);
void start_all_linked(void);

void link_up(int a, int b);

/* As when their TCP connection closes. Either may be stopped or away, and is then left alone. */
void link_down(int a, int b);

/* Starts a read, and says whether the peer has shown as crashed or its link as broken. */
bool sees_gone(int index, int peer);

/* Messages are numbered for each link, and the receiver checks their order, length and bytes. */
bool send_message(int from, int to);

/* Each of these waits until the fabric can do it. */
struct ticket ask(int writer, int target);
struct ticket grant(int target, int writer, const struct ticket *request);
void obtain_grant(int writer, int target);

bool accept_grant(int writer, int target, const struct ticket *answer);
void abandon(int writer, int target);

/* Posts the pieces under the next token, and gives it; or 0 if the fabric would not take them. */
uint64_t post(int writer, int target, const struct piece *pieces, size_t count);

/* A piece of `value` bytes, whose source lies at the same offset in the writer's feed. */
struct piece filled_piece(int writer, uint64_t offset, uint32_t length, uint8_t value);

/* These write such a piece and wait for the outcome. */
void write_succeeds(int writer, int target, uint64_t offset, uint32_t length, uint8_t value);
void write_fails(int writer, int target, uint64_t offset, uint32_t length, uint8_t value);

/* How many of those bytes of the member's granted region have that value. */
uint64_t count_bytes(int index, uint64_t offset, uint64_t length, uint8_t value);
bool holds(int index, uint64_t offset, uint64_t length, uint8_t value);

void take_snapshot(int index);
bool matches_snapshot(int index);

#endif
