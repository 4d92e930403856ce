#include "cli/lead/run_lock.h"

#include <fcntl.h>
#include <limits.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fabric/process.h"

static void add_text(crypto_hash_sha256_state *state, const char *text)
{
    if (text != NULL)
        crypto_hash_sha256_update(state, (const uint8_t *)text, strlen(text) + 1);
}

static void add_identity(crypto_hash_sha256_state *state, const struct stat *file)
{
    uint64_t identity[] = {file->st_dev, file->st_ino};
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

/* A container counts as another host, even if it shares the file. */
static uint64_t hash_host(const struct stat *lock_file)
{
    static const char *const places[] = {"/", "/proc/self/ns/pid", "/proc/self/ns/net"};
    struct process self;
    struct error ignored;
    if (lock_file == NULL || process_self(&self, &ignored) != 0)
        randombytes_buf(self.boot_id, sizeof self.boot_id);
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    crypto_hash_sha256_update(&state, (const uint8_t *)self.boot_id, sizeof self.boot_id);
    if (lock_file != NULL)
        add_identity(&state, lock_file);
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        struct stat place = {0};
        (void)stat(places[i], &place);
        add_identity(&state, &place);
    }
    return finish(&state);
}

static uint64_t hash_command(const char *folder, const char *hosts, char *const *words)
{
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    add_text(&state, folder);
    add_text(&state, hosts);
    for (; *words != NULL; words++)
        add_text(&state, *words);
    return finish(&state);
}

/* Another user who could lock the file could keep the command from running. */
static int open_own_file(const char *folder, struct stat *file)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/baton-lead-%u", folder, (unsigned)geteuid());
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0 || (fstat(fd, file) == 0 && S_ISREG(file->st_mode) && file->st_uid == geteuid() &&
                   (file->st_mode & (S_IRWXG | S_IRWXO)) == 0))
        return fd;
    close(fd);
    return -1;
}

struct run_lock run_lock_open(const char *folder, char *const *words)
{
    char here[PATH_MAX];
    struct stat file;
    int fd = open_own_file(folder, &file);
    uint64_t host = hash_host(fd >= 0 ? &file : NULL);
    uint64_t command = hash_command(getcwd(here, sizeof here), getenv("BATON_HOSTS"), words);
    return (struct run_lock){
        .fd = fd,
        .place = (off_t)((command ^ host) >> 2), /* a paused container holds up no other */
        .reservation = {hash_command(NULL, NULL, words), host},
    };
}

pid_t run_lock_take(const struct run_lock *lock, int member)
{
    struct flock byte = {.l_type = F_WRLCK, .l_start = lock->place + member, .l_len = 1};
    if (lock->fd < 0 || fcntl(lock->fd, F_SETLK, &byte) == 0)
        return 0;
    bool is_named =
        fcntl(lock->fd, F_GETLK, &byte) == 0 && byte.l_type != F_UNLCK && byte.l_pid > 0;
    return is_named ? byte.l_pid : RUN_LOCK_AGAIN;
}

void run_lock_release(const struct run_lock *lock)
{
    (void)fcntl(lock->fd, F_SETLK, &(struct flock){.l_type = F_UNLCK});
}
