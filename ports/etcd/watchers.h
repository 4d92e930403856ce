/*
 * Gives each watcher every change to its range, once, in order, and a revision's all together.
 *
 * One that is current is served from the feed. One that starts in the past, or whose client does
 * not keep up, is behind: it reads the store's history by itself, as its call has room, until it
 * reaches the feed. So nothing is queued for a slow client.
 */
#ifndef BATON_PORTS_ETCD_WATCHERS_H
#define BATON_PORTS_ETCD_WATCHERS_H

#include "ports/etcd/changes.h"
#include "ports/etcd/search.h"
#include "ports/etcd/watcher_index.h"

enum watcher_state {
    WATCHER_STOPPED,
    WATCHER_BEHIND,
    WATCHER_CURRENT,
    WATCHER_TOUCHED, /* by the page at hand */
};

/* Its owner fills in the interest's bounds and the next two, and zeroes the rest. */
struct watcher {
    struct interest interest; /* first, so that a match leads to the rest */
    struct watchers *group;
    uint16_t flags; /* of KV_PREVIOUS, KV_NO_PUTS and KV_NO_DELETES */

    uint8_t state;
    bool has_begun;
    bool was_current;
    int64_t next; /* it has had all before this. If it is current, the feed may be further */
    TAILQ_ENTRY(watcher) siblings;
};

/* Each may stop and start any watcher of its group. */
struct watcher_handlers {
    /* It has now had all up to `revision`. */
    void (*changed)(struct watcher *watcher, const struct change *changes, size_t count,
                    int64_t revision);
    /* It has been stopped: by the answer's compaction, or else by a revision that is too large. */
    void (*lost)(struct watcher *watcher, const struct kv_answer *answer);
};

/* A call's watchers. */
struct watchers {
    struct search search; /* first, as above. It is for the first of those that are behind */
    const struct watcher_handlers *handlers;
    TAILQ_HEAD(, watcher) behind;
    struct buffer items; /* that have been read for that one, and not yet given */
    uint32_t item_count;
    int64_t revision; /* with the next, where those end; or zero if there are none */
    uint64_t step;
    bool awaits_feed;
    LIST_ENTRY(watchers) awaiting_siblings;
    uint64_t held_until_ms; /* or zero */
    TAILQ_ENTRY(watchers) held_siblings;
};

void watchers_open_feed(void);
void watchers_close_feed(void);
size_t watchers_count(void);

void watchers_open(struct watchers *group, struct call *call,
                   const struct watcher_handlers *handlers);
void watchers_close(struct watchers *group); /* once each has been stopped */

/* For its call's resume(). */
void watchers_resume(struct watchers *group);

/* Has its call resumed after the feed's next page. So it is when its last watcher catches up. */
void watchers_await_feed(struct watchers *group);

/* Those that are behind read nothing for a few milliseconds. */
void watchers_hold_history(struct watchers *group);

/* From revision `next` on. `latest` is one that the member has. */
void watcher_start(struct watcher *watcher, int64_t next, int64_t latest);
void watcher_stop(struct watcher *watcher); /* fine if it is stopped */

/* The revision up to which it has had all. */
int64_t watcher_progress(const struct watcher *watcher);

#endif
