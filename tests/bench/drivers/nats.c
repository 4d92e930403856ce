/* Publishes to the JetStream stream "log" at port=N, and counts its acknowledgements. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/bench/drivers/wire.h"

#define PAGE_BYTES (4 * 1024 * 1024)
#define MOST_PER_PAGE 4096

struct client {
    struct wire wire;
    struct bytes head;
    char inbox[32];
};

/* Gives the next message's body, or NULL if the server sent something else. */
static const char *take_message(struct wire *wire, size_t *length)
{
    const char *line = wire_line(wire);
    if (strncmp(line, "MSG ", 4) == 0) {
        *length = strtoull(strrchr(line, ' '), NULL, 10);
        return wire_take(wire, *length + 2);
    }
    if (strcmp(line, "PING") == 0) {
        bytes_format(&wire->out, "PONG\r\n");
        wire_flush(wire);
    } else if (strncmp(line, "INFO ", 5) != 0) {
        fail("the server says: %s", line);
    }
    return NULL;
}

static const char *await_message(struct wire *wire, size_t *length)
{
    const char *body = NULL;
    while (body == NULL)
        body = take_message(wire, length);
    return body;
}

static void refuse_error(const char *body, size_t length)
{
    if (memmem(body, length, "\"error\"", 7) != NULL)
        fail("the server says: %.*s", (int)length, body);
}

static void send_request(struct client *client, const char *subject, const char *body)
{
    bytes_format(&client->wire.out, "PUB $JS.API.%s %s %zu\r\n%s\r\n", subject, client->inbox,
                 strlen(body), body);
    wire_flush(&client->wire);
}

static void request(struct client *client, const char *subject, const char *body)
{
    size_t length;
    send_request(client, subject, body);
    body = await_message(&client->wire, &length);
    refuse_error(body, length);
}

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
    wire_flush(&((struct client *)context)->wire);
}

static int collect(void *context, uint64_t wait_ns, uint64_t in_flight)
{
    struct wire *wire = &((struct client *)context)->wire;
    int count = 0;
    while ((uint64_t)count < in_flight && wire_ready(wire, count == 0 ? wait_ns : 0)) {
        size_t length;
        const char *body = take_message(wire, &length);
        if (body != NULL) {
            refuse_error(body, length);
            count++;
        }
    }
    return count;
}

/* The stream was empty before the run, so a consumer from its start gets just these entries. */
static void read_back(struct workload *workload, struct client *client)
{
    request(client, "CONSUMER.DURABLE.CREATE.log.check",
            "{\"stream_name\":\"log\",\"config\":{\"durable_name\":\"check\","
            "\"ack_policy\":\"none\",\"num_replicas\":1,\"mem_storage\":true}}");
    for (uint64_t left = workload->latencies.count; left > 0;) {
        uint64_t page = min_u64(left, min_u64(PAGE_BYTES / workload->size, MOST_PER_PAGE));
        char text[32];
        (void)snprintf(text, sizeof text, "%" PRIu64, page);
        send_request(client, "CONSUMER.MSG.NEXT.log.check", text);
        for (left -= page; page > 0; page--) {
            size_t length;
            const char *body = await_message(&client->wire, &length);
            driver_check(workload, body, length);
        }
    }
    request(client, "CONSUMER.DELETE.log.check", "");
    request(client, "STREAM.PURGE.log", "");
}

int main(int count, char **arguments)
{
    (void)count;
    static const struct workload_ops ops = {submit, flush, collect};
    static struct client clients[WORKLOAD_MAX_CLIENTS];
    void *contexts[WORKLOAD_MAX_CLIENTS];
    struct workload *workload = driver_start(arguments);
    for (size_t i = 0; i < workload->clients; i++) {
        struct client *client = contexts[i] = &clients[i];
        wire_open(&client->wire, driver_number("port", NULL));
        (void)snprintf(client->inbox, sizeof client->inbox, "i.%d.%zu", getpid(), i);
        bytes_format(&client->wire.out, "CONNECT {\"verbose\":false}\r\nSUB %s 1\r\n",
                     client->inbox);
        request(client, "STREAM.INFO.log", "");
        bytes_format(&client->head, "PUB log %s %" PRIu64 "\r\n", client->inbox, workload->size);
    }
    driver_run(workload, &ops, contexts);
    read_back(workload, &clients[0]);
    return driver_finish(workload);
}
