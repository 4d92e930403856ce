#include "cli/lead/run_lock.h"
#include "fabric/process.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <sodium.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/sockets.h"

/* Tries for which the name may be taken with nobody listening, as it is for an instant by ours. */
#define MAX_UNANSWERED 40

static void add_text(crypto_hash_sha256_state *state, const char *text)
{
    if (text != NULL)
        crypto_hash_sha256_update(state, (const uint8_t *)text, strlen(text) + 1);
}

static void add_file_identity(crypto_hash_sha256_state *state, const char *path)
{
    struct stat file = {0};
    (void)stat(path, &file);
    uint64_t identity[] = {file.st_dev, file.st_ino};
    crypto_hash_sha256_update(state, (const uint8_t *)identity, sizeof identity);
}

static uint64_t finish(crypto_hash_sha256_state *state)
{
    uint8_t digest[crypto_hash_sha256_BYTES];
    crypto_hash_sha256_final(state, digest);
    uint64_t number;
    memcpy(&number, digest, sizeof number);
    return number;
}

static uint64_t hash_host(void)
{
    struct process self;
    struct error ignored;
    /* Without the boot's id, this process is a host of its own. */
    if (process_self(&self, &ignored) != 0)
        randombytes_buf(self.boot_id, sizeof self.boot_id);
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    crypto_hash_sha256_update(&state, (const uint8_t *)self.boot_id, sizeof self.boot_id);
    add_file_identity(&state, "/");
    add_file_identity(&state, "/proc/self/ns/pid");
    add_file_identity(&state, "/proc/self/ns/net");
    return finish(&state);
}

struct reservation run_reservation(char *const *words)
{
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    for (; *words != NULL; words++)
        add_text(&state, *words);
    return (struct reservation){.command = finish(&state), .host = hash_host()};
}

void run_lock_init(struct run_lock *lock, char *const *words)
{
    char folder[PATH_MAX];
    uid_t user = geteuid();
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    crypto_hash_sha256_update(&state, (const uint8_t *)&user, sizeof user);
    add_text(&state, getcwd(folder, sizeof folder));
    add_text(&state, getenv("BATON_HOSTS"));
    for (; *words != NULL; words++)
        add_text(&state, *words);
    *lock = (struct run_lock){.command = finish(&state), .fd = -1};
}

/* The holder accepts nothing, so a waiter connects only once, and is hung up on at the release. */
static bool is_still_held(const struct run_lock *lock, int member)
{
    return lock->holder != 0 && lock->member == member &&
           poll(&(struct pollfd){.fd = lock->fd}, 1, 0) <= 0;
}

/*
 * Anybody can take the name, and another user must not be able to keep the command from running.
 * So only a listener of this user's is waited for.
 */
pid_t run_lock_take(struct run_lock *lock, int member)
{
    if (is_still_held(lock, member))
        return lock->holder;
    run_lock_release(lock);
    lock->member = member;
    struct sockaddr_un name =
        socket_abstract_name("baton-lead-%016" PRIx64 "-%d", lock->command, member);
    lock->fd = socket_hold_name(&name);
    if (lock->fd < 0) {
        struct ucred holder;
        lock->fd = socket_find_listener(&name, &holder);
        if (lock->fd < 0 && ++lock->unanswered < MAX_UNANSWERED)
            return RUN_LOCK_AGAIN;
        lock->holder = lock->fd >= 0 && holder.uid == geteuid() ? holder.pid : 0;
    }
    lock->unanswered = 0;
    return lock->holder;
}

void run_lock_release(struct run_lock *lock)
{
    if (lock->fd >= 0)
        close(lock->fd);
    lock->fd = -1;
    lock->holder = 0;
}
