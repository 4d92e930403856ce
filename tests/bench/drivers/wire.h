/*
 * A buffered TCP connection on loopback. The peers' own C libraries add threads or an allocation
 * for each message, which would be charged to the peer.
 */
#ifndef BATON_TESTS_BENCH_DRIVERS_WIRE_H
#define BATON_TESTS_BENCH_DRIVERS_WIRE_H

#include "tests/bench/drivers/driver.h"

struct bytes {
    char *data;
    size_t length;
    size_t room;
};

void bytes_add(struct bytes *bytes, const void *data, size_t length);
void bytes_format(struct bytes *bytes, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

struct wire {
    int fd;
    struct ssl_st *tls; /* or NULL */
    struct bytes out;
    struct bytes in;
    size_t taken; /* of `in` */
};

void wire_open(struct wire *wire, uint64_t port);

/* It takes any certificate. */
void wire_start_tls(struct wire *wire);

/* Sends all of `out`. */
void wire_flush(struct wire *wire);

/* Whether there is input that was not yet taken, after waiting that long for some. */
bool wire_ready(struct wire *wire, uint64_t wait_ns);

/* These two wait. What they give lasts until the next call, and a line lacks its CR LF. */
char *wire_take(struct wire *wire, size_t length);
char *wire_line(struct wire *wire);

#endif
