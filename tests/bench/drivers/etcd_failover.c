/*
 * Kills etcd's leader, victim=PID, and prints the time until a put through the follower at port=N
 * succeeds in a later term. A put that went to the dead leader would hang for seconds, so the
 * client does not wait for it: it sends a new one every half millisecond.
 */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/bench/drivers/etcd_calls.h"

#define INTERVAL_NS (500 * MICROSECOND)
#define WARM_UP_PUTS 50
#define MOST_PUTS 20000
#define ENTRY_WORDS 8

static struct grpc grpc;
static struct grpc_call calls[MOST_PUTS];
static size_t sent;

static uint64_t key_of(size_t number)
{
    return (uint64_t)getpid() << 32 | number;
}

static void put(void)
{
    if (sent == MOST_PUTS)
        fail("no new leader came");
    uint64_t entry[ENTRY_WORDS] = {key_of(sent)};
    uint64_t key;
    grpc_prepare(&calls[sent]);
    etcd_add_put(&calls[sent], etcd_key(&key, entry[0]),
                 (struct span){(const uint8_t *)entry, sizeof entry});
    grpc_send(&grpc, &calls[sent++], ETCD_PUT);
}

static bool succeeded_after(uint64_t term)
{
    for (size_t i = WARM_UP_PUTS; i < sent; i++) {
        if (calls[i].succeeded && etcd_term(&calls[i]) > term)
            return true;
    }
    return false;
}

static void note_found(void *found, struct span key, struct span value)
{
    (void)key;
    uint64_t entry[ENTRY_WORDS] = {0};
    memcpy(entry, value.data, min_u64(value.length, sizeof *entry));
    uint64_t number = entry[0] - key_of(0);
    if (number >= sent || value.length != sizeof entry ||
        memcmp(entry, value.data, sizeof entry) != 0)
        fail("a value is not what was put");
    ((bool *)found)[number] = true;
}

static void read_back(void)
{
    static bool acknowledged[MOST_PUTS];
    static bool found[MOST_PUTS];
    for (size_t i = 0; i < sent; i++)
        acknowledged[i] = calls[i].succeeded;
    uint64_t first, end;
    etcd_range(&grpc, etcd_key(&first, key_of(0)), etcd_key(&end, key_of(sent)), note_found, found);
    for (size_t i = 0; i < sent; i++) {
        if (acknowledged[i] && !found[i])
            fail("put %zu was acknowledged, and is lost", i);
    }
}

int main(int count, char **arguments)
{
    (void)count;
    driver_start(arguments);
    pid_t victim = (pid_t)driver_number("victim", NULL);
    grpc_open(&grpc, driver_number("port", NULL));
    while (sent < WARM_UP_PUTS) {
        put();
        grpc_await(&grpc, &calls[sent - 1]);
    }
    uint64_t term = etcd_term(&calls[sent - 1]);
    uint64_t killed_ns = clock_now_ns();
    need(victim > 1 && kill(victim, SIGKILL) == 0, "kill the leader");
    for (uint64_t due_ns = killed_ns; !succeeded_after(term);) {
        uint64_t now_ns = clock_now_ns();
        if (now_ns >= due_ns) {
            put();
            due_ns = now_ns + INTERVAL_NS;
        }
        grpc_progress(&grpc, due_ns - now_ns);
    }
    uint64_t gap_ns = clock_now_ns() - killed_ns;
    read_back();
    printf("{\"gap_us\": %.1f, \"term\": %llu}\n", (double)gap_ns / MICROSECOND,
           (unsigned long long)term);
    return 0;
}
