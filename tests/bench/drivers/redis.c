/*
 * XADD to the stream "log" at port=N. With wait=1 each batch ends in a WAIT for one replica, which
 * makes a majority of three, and counts only once that is answered. With tls=1 it speaks TLS.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/bench/drivers/wire.h"

#define PAGE_BYTES (4 * 1024 * 1024)
#define ID_BYTES 48

struct client {
    struct wire wire;
    struct bytes head;
    bool waits;
    int unconfirmed;
};

static enum workload_answer submit(void *context, const void *entry, size_t size)
{
    struct client *client = context;
    bytes_add(&client->wire.out, client->head.data, client->head.length);
    bytes_add(&client->wire.out, entry, size);
    bytes_add(&client->wire.out, "\r\n", 2);
    return WORKLOAD_TAKEN;
}

static void flush(void *context)
{
    static const char wait[] = "*3\r\n$4\r\nWAIT\r\n$1\r\n1\r\n$1\r\n0\r\n";
    struct client *client = context;
    if (client->waits)
        bytes_add(&client->wire.out, wait, sizeof wait - 1);
    wire_flush(&client->wire);
}

static int collect(void *context, uint64_t wait_ns, uint64_t in_flight)
{
    struct client *client = context;
    int count = 0;
    while ((uint64_t)count < in_flight && wire_ready(&client->wire, count == 0 ? wait_ns : 0)) {
        const char *line = wire_line(&client->wire);
        bool confirms = line[0] == ':' && line[1] != '0';
        if (!confirms && line[0] != '$')
            fail("the server says: %s", line);
        if (!confirms) {
            wire_line(&client->wire);
            client->unconfirmed++;
        }
        if (confirms || !client->waits) {
            count += client->unconfirmed;
            client->unconfirmed = 0;
        }
    }
    return count;
}

static size_t take_length(struct wire *wire, char kind)
{
    const char *line = wire_line(wire);
    if (line[0] != kind)
        fail("the server says: %s", line);
    return strtoull(line + 1, NULL, 10);
}

static const char *take_string(struct wire *wire, size_t *length)
{
    *length = take_length(wire, '$');
    return wire_take(wire, *length + 2);
}

static void read_back(struct workload *workload, struct wire *wire)
{
    char from[ID_BYTES] = "-";
    for (size_t count = 1; count > 0;) {
        bytes_format(&wire->out, "XRANGE log %s + COUNT %" PRIu64 "\r\n", from,
                     PAGE_BYTES / (workload->size + 256));
        wire_flush(wire);
        count = take_length(wire, '*');
        for (size_t i = 0, length; i < count; i++) {
            take_length(wire, '*');
            const char *text = take_string(wire, &length);
            (void)snprintf(from, sizeof from, "(%.*s", (int)length, text);
            take_length(wire, '*');
            take_string(wire, &length);
            text = take_string(wire, &length);
            driver_check(workload, text, length);
        }
    }
    bytes_format(&wire->out, "XTRIM log MAXLEN 0\r\n");
    wire_flush(wire);
    take_length(wire, ':');
}

int main(int count, char **arguments)
{
    (void)count;
    static const struct workload_ops ops = {submit, flush, collect};
    static struct client clients[WORKLOAD_MAX_CLIENTS];
    void *contexts[WORKLOAD_MAX_CLIENTS];
    struct workload *workload = driver_start(arguments);
    for (size_t i = 0; i < workload->clients; i++) {
        contexts[i] = &clients[i];
        wire_open(&clients[i].wire, driver_number("port", NULL));
        if (driver_number("tls", "0") != 0)
            wire_start_tls(&clients[i].wire);
        clients[i].waits = driver_number("wait", NULL) != 0;
        bytes_format(&clients[i].head,
                     "*5\r\n$4\r\nXADD\r\n$3\r\nlog\r\n$1\r\n*\r\n$4\r\ndata\r\n$%" PRIu64 "\r\n",
                     workload->size);
    }
    driver_run(workload, &ops, contexts);
    read_back(workload, &clients[0].wire);
    return driver_finish(workload);
}
