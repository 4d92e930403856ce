/*
 * Rules 4, 10 and 12: how a candidate or a leader describes its log, and how another member
 * compares that with its own.
 */
#ifndef BATON_CONSENSUS_OUTLINE_H
#define BATON_CONSENSUS_OUTLINE_H

#include "consensus/log.h"

/* An outline has a window on the log's epochs. A follower can ask for an earlier one. */
#define OUTLINE_SPANS 16

struct outline {
    struct log_base base;
    uint64_t commit;
    struct recovery recovery; /* the latest that may have cost other members their entries */
    uint64_t span_count;
    struct span spans[OUTLINE_SPANS];
    /* The span after the window. Its epoch is zero if the window ends with the log's last. */
    struct span next;
    uint64_t has_earlier;
};

/* With a window that ends around that epoch, or with the last if it is zero. */
void outline_make(struct outline *outline, const struct log *log, uint64_t around_epoch);

enum match {
    MATCH_FOUND,         /* our log up to `common` is a prefix from which theirs can go on */
    MATCH_NONE,          /* ours would have to start again at their base */
    MATCH_OUT_OF_WINDOW, /* everything after `common` differs, and the rest is still open */
};

enum accord {
    ACCORD_WHOLE,     /* it lacks nothing that can have been committed, as far as can be told */
    ACCORD_RECOVERED, /* it has been through a recovery that ours has not, and may lack anything */
    ACCORD_RIVAL,     /* so has it, but ours has been through another, and has gone on from there */
    ACCORD_NONE,      /* it lacks what we know to be committed, and no recovery explains that */
};

struct comparison {
    enum match match;
    enum accord accord;
    struct log_point common;
    uint64_t differs_from; /* our records from this position on are not in it */
};

/* Takes an untrusted outline, whose `span_count` is within bounds. */
struct comparison outline_compare(const struct outline *theirs, const struct log *log);

/*
 * Rule 10: whether a recovery must not take their log, of that rank, over ours. A member can keep
 * an entry and lose the later epoch that committed it, so a known commit outweighs the ranks.
 */
bool outline_is_outranked(const struct outline *theirs, struct log_rank rank,
                          const struct log *log);

/* Whether recoveries that they have trimmed may have left out entries of ours, anywhere. */
bool outline_hides_a_cut(const struct outline *theirs, const struct log *log);

#endif
