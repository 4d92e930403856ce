/*
 * One lease, lock or observer of libbaton, driven by lines on standard input. Each line gets one
 * back: the code's number, a number that depends on the order, and the message.
 *
 * Usage: lock_user local|network
 */
#include <baton.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MS UINT64_C(1000000)

static struct baton_options options = BATON_OPTIONS_INIT;
static struct baton_lease *lease;
static struct baton_lock *lock;
static struct baton_observer *observer;

static void answer(enum baton_code code, int64_t number, const char *message)
{
    printf("%d %" PRId64 " %s\n", code, number, message);
    fflush(stdout);
}

static void close_all(void)
{
    baton_lease_close(lease);
    baton_lock_close(lock);
    baton_observer_close(observer);
    lease = NULL;
    lock = NULL;
    observer = NULL;
}

static void open_lease(uint64_t ttl_ms, const char *flags)
{
    struct baton_lease_options chosen = {sizeof chosen, ttl_ms * MS, strtoull(flags, NULL, 10)};
    enum baton_code code = baton_lease_open(&options, &chosen, &lease);
    answer(code, baton_lease_id(lease), baton_lease_message(lease));
}

static void put_under_lease(const char *key)
{
    struct baton_kv_options leased = BATON_KV_OPTIONS_INIT;
    leased.lease = lease != NULL ? baton_lease_id(lease) : baton_lock_lease(lock);
    struct baton *client;
    enum baton_code code = baton_open(&options, &client);
    if (code == BATON_OK)
        code = baton_kv_put(client, baton_text(key), baton_text("here"), &leased, NULL);
    answer(code, leased.lease, baton_message(client));
    baton_close(client);
}

static void revoke_lease(int64_t id)
{
    struct baton *client;
    enum baton_code code = baton_open(&options, &client);
    if (code == BATON_OK)
        code = baton_kv_revoke(client, id);
    answer(code, 0, baton_message(client));
    baton_close(client);
}

static void observe(uint64_t wait_ms)
{
    const struct baton_holder *holder;
    struct pollfd due = {.fd = baton_observer_fd(observer), .events = POLLIN};
    enum baton_code code;
    while ((code = baton_observer_next(observer, 0, &holder)) == BATON_AGAIN && wait_ms > 0 &&
           poll(&due, 1, (int)wait_ms) == 1)
        continue;
    char value[64] = "";
    if (code == BATON_OK)
        snprintf(value, sizeof value, "%.*s", (int)holder->value_length, (char *)holder->value);
    answer(code, code == BATON_OK ? holder->token : 0, value);
}

/* One child closes what it has inherited, and exits. Another keeps it until our input ends. */
static void fork_children(void)
{
    pid_t child = fork();
    if (child == 0) {
        close_all();
        _exit(0);
    }
    waitpid(child, NULL, 0);
    if (fork() == 0)
        _exit(poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, 600000) < 0);
    answer(BATON_OK, 0, "");
}

static void obey_on_lock(const char *order, uint64_t number, const char *text)
{
    struct baton_lock_options chosen = {sizeof chosen, number * MS, 0, "first", 5};
    enum baton_code code = BATON_INVALID;
    int64_t token = 0;
    uint64_t left_ns = 0;
    if (strcmp(order, "lock") == 0)
        code = baton_lock_open(&options, text, &chosen, &lock);
    else if (strcmp(order, "acquire") == 0)
        code = baton_lock_acquire(lock, number * MS, &token);
    else if (strcmp(order, "try") == 0)
        code = baton_lock_try(lock, &token);
    else if (strcmp(order, "check") == 0)
        code =
            lease != NULL ? baton_lease_check(lease, &left_ns) : baton_lock_check(lock, &left_ns);
    else if (strcmp(order, "value") == 0)
        code = baton_lock_set_value(lock, text, strlen(text));
    else if (strcmp(order, "release") == 0)
        code = baton_lock_release(lock);
    answer(code, token + (int64_t)left_ns,
           lease != NULL ? baton_lease_message(lease) : baton_lock_message(lock));
}

static void obey(const char *order, uint64_t number, const char *text)
{
    if (strcmp(order, "lease") == 0) {
        open_lease(number, text);
    } else if (strcmp(order, "put") == 0) {
        put_under_lease(text);
    } else if (strcmp(order, "revoke") == 0) {
        revoke_lease((int64_t)number);
    } else if (strcmp(order, "poll") == 0) {
        int fd = lease != NULL ? baton_lease_fd(lease) : baton_lock_fd(lock);
        answer(BATON_OK, poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)number), "");
    } else if (strcmp(order, "observer") == 0) {
        answer(baton_observer_open(&options, text, &observer), 0, "");
    } else if (strcmp(order, "observe") == 0) {
        observe(number);
    } else if (strcmp(order, "fork") == 0) {
        fork_children();
    } else if (strcmp(order, "close") == 0) {
        close_all();
        answer(BATON_OK, 0, "");
    } else {
        obey_on_lock(order, number, text);
    }
}

int main(int argc, char **argv)
{
    options.flags = argc > 1 && strcmp(argv[1], "network") == 0 ? BATON_OPEN_NETWORK : 0;
    for (char line[2048]; fgets(line, sizeof line, stdin) != NULL;) {
        char order[16] = "";
        char text[sizeof line] = "";
        char number[24] = "";
        sscanf(line, "%15s %23s %2047s", order, number, text);
        obey(order, strtoull(number, NULL, 10), text);
    }
    close_all();
    return 0;
}
