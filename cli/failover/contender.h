/* One of the lock drill's processes. It takes the lock, and appends until the fence stops it. */
#ifndef BATON_CLI_FAILOVER_CONTENDER_H
#define BATON_CLI_FAILOVER_CONTENDER_H

#include <baton.h>
#include <sys/types.h>

/* An entry is this, the lock's name, a space and the token. */
#define CONTENDER_ENTRY "baton failover-test: "

struct contest {
    struct baton_options options;
    char name[48];
    uint64_t ttl_ns;
    int news; /* the writing end of a pipe */
};

enum news_kind {
    NEWS_ACQUIRED,
    NEWS_APPENDED, /* for the first time with that token */
    NEWS_FENCED,
    NEWS_FAILED, /* its last */
};

/* Small enough to be written whole. */
struct news {
    enum news_kind kind;
    pid_t from;
    int64_t token;
    uint64_t at_ns; /* for NEWS_ACQUIRED: a time at which the lock was certain */
    char why[232];
};

/* Forks a process that dies with the calling thread, and ignores Ctrl-C. Gives what fork() does. */
pid_t fork_dependant(void);

_Noreturn void contender_contend(const struct contest *contest);

#endif
