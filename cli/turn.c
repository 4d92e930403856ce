/*
 * A turn is a record lock on one byte of the root folder, which needs no file of ours that could be
 * deleted or replaced. A folder takes only shared locks, so a taker locks first and then looks for
 * others: of two at once, at most one sees none.
 */
#include "cli/turn.h"

#include <fcntl.h>
#include <limits.h>
#include <sodium.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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
    char boot_id[40] = "";
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    /* Without it, this process is a host of its own. */
    if (fd < 0 || read(fd, boot_id, sizeof boot_id) <= 0)
        randombytes_buf(boot_id, sizeof boot_id);
    if (fd >= 0)
        close(fd);
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    crypto_hash_sha256_update(&state, (const uint8_t *)boot_id, sizeof boot_id);
    add_file_identity(&state, "/");
    add_file_identity(&state, "/proc/self/ns/pid");
    add_file_identity(&state, "/proc/self/ns/net");
    return finish(&state);
}

struct reservation turn_reservation(char *const *words)
{
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    for (; *words != NULL; words++)
        add_text(&state, *words);
    return (struct reservation){.command = finish(&state), .host = hash_host()};
}

void turn_open(struct turn *turn, char *const *words)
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
    *turn = (struct turn){open("/", O_RDONLY | O_CLOEXEC), (off_t)(finish(&state) >> 2)};
}

/* Anybody can lock that byte, and another user must not be able to keep the command from running.
 */
static bool is_our_process(pid_t pid)
{
    char path[32];
    struct stat process;
    (void)snprintf(path, sizeof path, "/proc/%d", pid);
    return stat(path, &process) == 0 && process.st_uid == geteuid();
}

/* Where there are no locks, a command that runs is better than one that never does. */
pid_t turn_take(const struct turn *turn, int member)
{
    struct flock ours = {.l_type = F_RDLCK, .l_start = turn->place + member, .l_len = 1};
    struct flock other = ours;
    other.l_type = F_WRLCK;
    if (fcntl(turn->locks, F_SETLK, &ours) < 0 || fcntl(turn->locks, F_GETLK, &other) < 0 ||
        other.l_type == F_UNLCK || !is_our_process(other.l_pid))
        return 0;
    turn_give_back(turn);
    return other.l_pid;
}

void turn_give_back(const struct turn *turn)
{
    (void)fcntl(turn->locks, F_SETLK, &(struct flock){.l_type = F_UNLCK});
}
