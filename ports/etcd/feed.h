/* One watch on all keys, which the port's watchers share. */
#ifndef BATON_PORTS_ETCD_FEED_H
#define BATON_PORTS_ETCD_FEED_H

#include "ports/etcd/changes.h"

#define FEED_PAGE_ITEMS 256

struct feed_page {
    int64_t first; /* feed_next() before it */
    int64_t split; /* a revision that fills more than a page, and so is not whole; or zero */
    const struct change *changes;
    size_t count;
};

struct feed_reader {
    /* feed_next() is already behind the page. */
    void (*take)(const struct feed_page *page);
    /* Changes may be missing since `next`, which feed_next() was. The feed has stopped. */
    void (*broken)(int64_t next);
    bool (*wants_more)(void);
};

void feed_open(const struct feed_reader *reader);
void feed_close(void);

/* Starts it behind that revision, which the member has, unless it runs. */
void feed_run(int64_t latest);

/* The first revision that it has not given whole, or zero if it does not run. */
int64_t feed_next(void);

/* Whether it runs, and has yet to give any of that revision. */
bool feed_will_give(int64_t revision);

#endif
