#include "fabric/proof.h"

#include <stdio.h>
#include <string.h>

#include "common/base/clock.h"
#include "fabric/loopback.h"

#define MAX_ATTEMPTS 5
#define FIRST_PAUSE_NS (50 * MILLISECOND)

/* Each write fills its pieces with its own token. */
#define GRANTED_WRITE 0x5a
#define REVOKED_WRITE 0xa5

struct attempt {
    struct proof *proof;
    struct loopback *loopback;
    struct loopback_end *owner;
    struct loopback_end *writer;
    uint64_t deadline_ns;
};

/* Every step gives false, having said why, if the attempt is over. */
static bool end_as(struct attempt *attempt, enum proof_verdict verdict, const char *why)
{
    attempt->proof->verdict = verdict;
    error_set(&attempt->proof->why, "%s", why);
    return false;
}

static bool wait_for(struct attempt *attempt, const char *what)
{
    struct error *why = &attempt->proof->why;
    if (clock_now_ns() < attempt->deadline_ns)
        return loopback_turn(attempt->loopback, why) == 0;
    error_set(why, "time ran out while waiting for %s", what);
    return false;
}

static bool link_up(struct attempt *attempt)
{
    while (!attempt->owner->linked || !attempt->writer->linked)
        if (!wait_for(attempt, "a link from the device to itself"))
            return false;
    return true;
}

static bool grant(struct attempt *attempt)
{
    struct fabric *owner = attempt->owner->fabric;
    struct fabric *writer = attempt->writer->fabric;
    struct ticket request = {0};
    struct ticket answer = {0};
    while (!writer->ops->ask(writer, LOOPBACK_OWNER, &request) ||
           !owner->ops->grant(owner, LOOPBACK_WRITER, &request, &answer) ||
           !writer->ops->accept(writer, LOOPBACK_OWNER, &answer))
        if (!wait_for(attempt, "a grant"))
            return false;
    return true;
}

/* As a leader writes: a long piece to the ring and a short one, which may go inline, beside it. */
static bool post(struct attempt *attempt, uint8_t token)
{
    struct fabric *writer = attempt->writer->fabric;
    uint8_t *source = memset(attempt->writer->feed, token, LOOPBACK_RING_BYTES);
    const struct piece pieces[] = {
        {source, GRANTED_RING_OFFSET, LOOPBACK_RING_BYTES},
        {source, GRANTED_RING_OFFSET - COPIED_PIECE_BYTES, COPIED_PIECE_BYTES},
    };
    return writer->ops->write(writer, LOOPBACK_OWNER, pieces, 2, token) ||
           end_as(attempt, PROOF_UNFINISHED, "a write could not be posted");
}

static bool holds_only_granted_write(const struct attempt *attempt)
{
    const volatile uint8_t *bytes = attempt->owner->region.granted;
    for (size_t i = 0; i < GRANTED_RING_OFFSET + LOOPBACK_RING_BYTES; i++)
        if (bytes[i] != (i < GRANTED_RING_OFFSET - COPIED_PIECE_BYTES ? 0 : GRANTED_WRITE))
            return false;
    return true;
}

/* Without this, a device on which no write works would pass. */
static bool write_and_revoke(struct attempt *attempt)
{
    const struct loopback_end *writer = attempt->writer;
    if (!post(attempt, GRANTED_WRITE))
        return false;
    while (writer->written != GRANTED_WRITE) {
        if (writer->write_failed) {
            error_set(&attempt->proof->why, "a granted write failed: %s",
                      writer->write_failure.text);
            return false;
        }
        if (!wait_for(attempt, "a granted write"))
            return false;
    }
    attempt->owner->fabric->ops->revoke(attempt->owner->fabric);
    return holds_only_granted_write(attempt) ||
           end_as(attempt, PROOF_BROKEN, "a write was reported complete, but had not landed");
}

/* The writer has had no turn since the revoke, so it cannot know, and the device must refuse. */
static bool write_again(struct attempt *attempt)
{
    const struct loopback_end *writer = attempt->writer;
    if (!post(attempt, REVOKED_WRITE))
        return false;
    while (!writer->write_failed && writer->written != REVOKED_WRITE)
        if (!holds_only_granted_write(attempt) || !wait_for(attempt, "a revoked write to fail"))
            return false;
    return writer->written != REVOKED_WRITE ||
           end_as(attempt, PROOF_BROKEN, "a revoked write was reported complete");
}

/* Sends a message the same way, to give a write that was merely late the time to land. */
static bool flush(struct attempt *attempt)
{
    struct fabric *writer = attempt->writer->fabric;
    bool sent = false;
    while (!attempt->owner->has_message) {
        sent = sent || writer->ops->send(writer, LOOPBACK_OWNER, "", 1);
        if (!wait_for(attempt, "a message after the revoked write"))
            return false;
    }
    return true;
}

static void judge(struct attempt *attempt)
{
    attempt->proof->verdict = PROOF_UNFINISHED;
    if (!link_up(attempt) || !grant(attempt) || !write_and_revoke(attempt))
        return;
    bool failed = write_again(attempt) && flush(attempt);
    /* However those ended: changed memory needs no further evidence. */
    if (!holds_only_granted_write(attempt))
        end_as(attempt, PROOF_BROKEN, "a write landed after its grant was revoked");
    else if (failed)
        end_as(attempt, PROOF_HELD, attempt->writer->write_failure.text);
}

static void try_once(struct proof *proof, fabric_opener *open, const struct fabric_options *like,
                     uint64_t deadline_ns)
{
    struct loopback *loopback = loopback_open(open, like, &proof->why);
    if (loopback == NULL) {
        proof->verdict = PROOF_UNOPENED;
        return;
    }
    struct attempt attempt = {proof, loopback, &loopback->ends[LOOPBACK_OWNER],
                              &loopback->ends[LOOPBACK_WRITER], deadline_ns};
    judge(&attempt);
    (void)snprintf(proof->device, sizeof proof->device, "%s", attempt.owner->fabric->details);
    loopback_close(loopback);
}

void proof_run(struct proof *proof, fabric_opener *open, const struct fabric_options *like,
               uint64_t patience_ns)
{
    *proof = (struct proof){0};
    uint64_t start_ns = clock_now_ns();
    for (unsigned made = 1;; made++) {
        try_once(proof, open, like, start_ns + patience_ns);
        proof->took_ns = clock_now_ns() - start_ns;
        uint64_t pause_ns = FIRST_PAUSE_NS << (made - 1);
        if (proof->verdict != PROOF_UNFINISHED || made == MAX_ATTEMPTS ||
            proof->took_ns + pause_ns >= patience_ns)
            return;
        struct timespec pause = clock_timespec(pause_ns);
        nanosleep(&pause, NULL);
    }
}
