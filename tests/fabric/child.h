/*
 * Members in child processes, which can be frozen and killed. Such a member's `fabric` passes calls
 * on to the child, so the helpers in cluster.h work on it. Its writes have one piece, from its
 * feed.
 */
#ifndef BATON_TESTS_FABRIC_CHILD_H
#define BATON_TESTS_FABRIC_CHILD_H

#include "tests/fabric/orders.h"

void spawn(int index);

/* SIGSTOP and SIGCONT. Both return once they have taken effect. */
void freeze(int index);
void thaw(int index);

/* Sends SIGKILL and does not wait, so that a successor can race with the dying process. */
void kill_child(int index);

/* A checked fixture's end: waits for every child, once all are killed. */
void reap_children(void);

/*
 * Posts the piece and freezes the child with it under way. If the fabric copies with the processor,
 * that is exactly as the copy reaches the middle of the piece; if not, as soon as it is posted.
 */
void freeze_in_write(int index, int target, struct piece piece);

/* Has the child write `length` bytes of stream_value() over and over, until a write fails. */
void begin_stream(int index, int target, uint32_t length);

/* Has the child return `count` messages to their sender, and sleep whenever there is none. */
void begin_echo(int index, int peer, uint64_t count);

/* Waits for either to end. Gives the last token that completed, or the messages returned. */
uint64_t finish_task(int index);

/* Ends the thread that opened the fabric, with no close(), while its process lives on. */
void end_thread(int index);

/*
 * Whether the child can call next() many times with any system call fatal to it, each time after a
 * write to `target` unless that is NO_MEMBER. The child is gone afterwards.
 */
bool runs_without_system_calls(int index, int target);

#endif
