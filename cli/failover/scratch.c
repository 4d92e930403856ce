#include "cli/failover/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/output.h"
#include "cli/sockets.h"
#include "common/base/text.h"
#include "common/config/lines.h"
#include "common/config/listen.h"
#include "common/config/members.h"
#include "common/wire/member.h"

#define NAME_PATTERN "baton-failover-XXXXXX"
#define SHARED_MEMORY "/dev/shm"
#define OPEN_FOLDERS 8
#define SWEEPS 50
#define SWEEP_PAUSE_NS (100 * MILLISECOND)

/* Below the ephemeral ports, so that no outgoing connection takes one while its member is down. */
#define FIRST_PORT 10000
#define BLOCK_PORTS (MAX_MEMBERS * PORTS_PER_MEMBER)
#define BLOCKS 33

#define HOSTS_NAME "hosts.conf"

/* The real one's settings, with places of its own on this host. */
struct hosts_file {
    const struct config *real;
    struct config_member first; /* the address of every member, and the first one's port */
    FILE *file;
    bool in_settings;
};

static int make_folder(char path[PATH_MAX], const char *parent, struct error *error)
{
    char pattern[PATH_MAX];
    if (realpath(parent, pattern) == NULL)
        return error_system(error, "cannot use %s for the scratch cluster", parent);
    text_append(pattern, sizeof pattern, "/" NAME_PATTERN);
    if (mkdtemp(pattern) == NULL)
        return error_system(error, "cannot make a folder for the scratch cluster in %s", parent);
    memcpy(path, pattern, PATH_MAX);
    return 0;
}

/* Not /tmp, which is often in memory, where a sync would cost nothing. */
static const char *data_parent(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen != NULL && *chosen != '\0' ? chosen : "/var/tmp";
}

/* Whoever moved runtime_dir to another tmpfs may have no room in the usual one. */
static const char *runtime_parent(char parent[PATH_MAX], const struct config *real)
{
    memcpy(parent, real->runtime_dir, PATH_MAX);
    *strrchr(parent, '/') = '\0';
    struct statfs system;
    bool moved = !text_starts_with(real->runtime_dir, SHARED_MEMORY) &&
                 statfs(parent, &system) == 0 && system.f_type == TMPFS_MAGIC &&
                 access(parent, W_OK) == 0;
    return moved ? parent : SHARED_MEMORY;
}

static int remove_name(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    (void)remove(path);
    return 0;
}

static bool remove_tree(const char *path)
{
    if (*path == '\0')
        return true;
    (void)nftw(path, remove_name, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    return access(path, F_OK) != 0;
}

/* The daemons die with this process's parent, but may make a last file as they do. */
static _Noreturn void sweep(const struct scratch *scratch, int lifeline)
{
    setsid();
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    dup2(lifeline, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    char byte;
    (void)TEMP_FAILURE_RETRY(read(STDIN_FILENO, &byte, 1));
    for (int i = 0; i < SWEEPS; i++) {
        pause_for(SWEEP_PAUSE_NS);
        bool runtime_is_gone = remove_tree(scratch->runtime);
        if (remove_tree(scratch->data) && runtime_is_gone)
            break;
    }
    _exit(EXIT_SUCCESS);
}

static int start_sweeper(struct scratch *scratch, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_system(error, "cannot make a pipe");
    scratch->lifeline = ends[1];
    scratch->sweeper = fork();
    if (scratch->sweeper == 0)
        sweep(scratch, ends[0]);
    int result = scratch->sweeper < 0 ? error_system(error, "cannot start a process") : 0;
    close(ends[0]);
    return result;
}

static bool runs_on_loopback(const struct config *real)
{
    return real->fabric == FABRIC_SHM ||
           (real->fabric == FABRIC_OFI && strcmp(real->ofi.provider, "tcp") == 0);
}

static int choose_address(struct hosts_file *hosts, struct sockaddr_storage *address,
                          struct error *error)
{
    const struct config *real = hosts->real;
    if (runs_on_loopback(real)) {
        hosts->first = (struct config_member){.address = "127.0.0.1"};
        return address_resolve(&hosts->first, address, 1, error) < 0 ? -1 : 0;
    }
    if (listen_names_own_address(real, address)) {
        hosts->first = (struct config_member){0};
        (void)snprintf(hosts->first.address, sizeof hosts->first.address, "%s", real->listen);
        return 0;
    }
    uint16_t here = survey_members_here(real, NO_MEMBER);
    if (here != 0) {
        hosts->first = *config_member(real, __builtin_ctz(here));
        return address_find_self(real, hosts->first.index, address, error) < 0 ? -1 : 0;
    }
    return error_set(error,
                     "a scratch cluster on %s uses this host's adapter, and %s lists no address "
                     "of this host: run the test on a member's host, or use --live",
                     config_fabric_name(real->fabric), real->path);
}

/* The real members' ports are theirs even while they are down. */
static bool block_is_free(const struct config *real, const struct sockaddr_storage *address,
                          int first)
{
    for (size_t i = 0; i < real->member_count; i++) {
        int port = real->members[i].port;
        if (port + PORTS_PER_MEMBER > first && port < first + BLOCK_PORTS)
            return false;
    }
    for (int i = 0; i < (int)real->member_count * PORTS_PER_MEMBER; i++) {
        if (socket_try_port(address, first + i) != 0)
            return false;
    }
    return true;
}

static int claim_ports(struct hosts_file *hosts, const struct sockaddr_storage *address,
                       struct error *error)
{
    for (int i = 0; i < BLOCKS; i++) {
        int first = FIRST_PORT + (getpid() + i) % BLOCKS * BLOCK_PORTS;
        struct sockaddr_un name = socket_abstract_name("baton-failover-%d", first);
        int claim = socket_hold_name(&name);
        if (claim < 0 && errno == EADDRINUSE)
            continue;
        if (claim < 0)
            return error_system(error, "cannot make a socket");
        hosts->first.port = (uint16_t)first;
        if (block_is_free(hosts->real, address, first))
            return claim;
        close(claim);
    }
    return error_set(error, "too few ports from %d to %d are free on %s for a scratch cluster",
                     FIRST_PORT, FIRST_PORT + BLOCKS * BLOCK_PORTS - 1, hosts->first.address);
}

static FILE *create(char path[PATH_MAX], const char *folder, const char *name, struct error *error)
{
    *path = '\0';
    text_append(path, PATH_MAX, "%s/%s", folder, name);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    if (file == NULL)
        error_system(error, "cannot create %s", path);
    if (file == NULL && fd >= 0)
        close(fd);
    return file;
}

static int finish(FILE *file, const char *path, struct error *error)
{
    bool written = !ferror(file);
    return fclose(file) == 0 && written ? 0 : error_system(error, "cannot write %s", path);
}

static bool is_replaced(const struct hosts_file *hosts, const char *key)
{
    static const char *const keys[] = {"fabric",      "retain", "data_dir",     "runtime_dir",
                                       "secret_file", "group",  "allow_faults", "http_listen",
                                       "http_allow",  "cpu",    "tls_cert",     "tls_key",
                                       "tls_ca"};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        if (strcmp(key, keys[i]) == 0)
            return true;
    }
    return strcmp(key, "domain") == 0 && runs_on_loopback(hosts->real);
}

static int copy_setting(void *context, const struct config_line *line, struct error *error)
{
    (void)error;
    struct hosts_file *hosts = context;
    if (line->heading != NULL)
        hosts->in_settings = strcmp(line->heading, "hosts") != 0;
    if (hosts->in_settings && line->heading != NULL)
        fprintf(hosts->file, "\n[%s]\n", line->heading);
    else if (hosts->in_settings && !is_replaced(hosts, line->key))
        fprintf(hosts->file, "%s = %s\n", line->key, line->value);
    return 0;
}

/* The test does the trimming itself, behind what it has checked. */
static void write_members(const struct hosts_file *hosts, const struct scratch *scratch)
{
    const struct config *real = hosts->real;
    for (size_t i = 0; i < real->member_count; i++) {
        struct config_member member = hosts->first;
        member.port = (uint16_t)(member.port + i * PORTS_PER_MEMBER);
        char text[MEMBER_TEXT_BYTES];
        fprintf(hosts->file, "%d = %s\n", real->members[i].index,
                config_member_text(&member, text));
    }
    fprintf(hosts->file,
            "\n[cluster]\nfabric = %s\nretain = all\nallow_faults = yes\n"
            "data_dir = .\nruntime_dir = %s\n",
            config_fabric_name(real->fabric), scratch->runtime);
}

static int write_hosts_file(struct hosts_file *hosts, struct scratch *scratch, struct error *error)
{
    struct stat status;
    if (stat(hosts->real->path, &status) != 0 || !S_ISREG(status.st_mode))
        return error_set(error, "%s cannot be read twice: save it as a file", hosts->real->path);
    char path[PATH_MAX];
    hosts->file = create(path, scratch->data, HOSTS_NAME, error);
    if (hosts->file == NULL)
        return -1;
    write_members(hosts, scratch);
    int copied = config_text_read(hosts->real->path, copy_setting, hosts, error);
    if (finish(hosts->file, path, error) != 0 || copied != 0)
        return -1;
    return config_load(&scratch->config, path, error);
}

int scratch_prepare(struct scratch *scratch, const struct config *real, struct error *error)
{
    struct hosts_file hosts = {.real = real};
    struct sockaddr_storage address = {0};
    char parent[PATH_MAX];
    scratch->port_claim = -1;
    if (make_folder(scratch->data, data_parent(), error) != 0 ||
        make_folder(scratch->runtime, runtime_parent(parent, real), error) != 0 ||
        start_sweeper(scratch, error) != 0 || choose_address(&hosts, &address, error) != 0)
        return -1;
    scratch->port_claim = claim_ports(&hosts, &address, error);
    return scratch->port_claim < 0 ? -1 : write_hosts_file(&hosts, scratch, error);
}

int scratch_start(struct scratch *scratch, struct error *error)
{
    for (size_t i = 0; i < scratch->config.member_count; i++) {
        int member = scratch->config.members[i].index;
        struct batond *daemon = &scratch->daemons[member];
        daemon->member = member;
        daemon->dies_with_parent = true;
        if (daemon->pid == 0 && batond_start(daemon, &scratch->config, error) != 0)
            return -1;
        scratch->started = true;
    }
    return 0;
}

void scratch_signal(struct scratch *scratch, int member, int number)
{
    if (number == SIGKILL)
        scratch->killed |= member_bit(member);
    if (scratch->daemons[member].pid != 0)
        kill(scratch->daemons[member].pid, number);
}

void scratch_reap(struct scratch *scratch, int member)
{
    (void)batond_reap(&scratch->daemons[member], 0);
    scratch->killed = without_member(scratch->killed, member);
}

static int report_exit(const struct batond *daemon, struct error *error)
{
    int how = daemon->wait_status;
    complain("from %s:", daemon->log_path);
    batond_show_log(daemon);
    if (WIFEXITED(how))
        return error_set(error, "member %d exited with status %d", daemon->member,
                         WEXITSTATUS(how));
    return error_set(error, "member %d was ended by signal %d", daemon->member, WTERMSIG(how));
}

int scratch_check(struct scratch *scratch, struct error *error)
{
    for (int member = 0; member < MAX_MEMBERS; member++) {
        struct batond *daemon = &scratch->daemons[member];
        if (!has_member(scratch->killed, member) && batond_reap(daemon, WNOHANG))
            return report_exit(daemon, error);
    }
    return 0;
}

/* One at a time, since a leader that stops waits for a successor to take over. */
int scratch_stop(struct scratch *scratch, uint64_t timeout_ns, struct error *error)
{
    for (int member = 0; member < MAX_MEMBERS; member++) {
        struct batond *daemon = &scratch->daemons[member];
        if (daemon->pid != 0 && batond_stop(daemon, clock_now_ns() + timeout_ns, error) != 0)
            return error_set(error, "member %d did not stop when it was told to", member);
        if (batond_reap(daemon, 0) && daemon->wait_status != 0)
            return report_exit(daemon, error);
    }
    return 0;
}

void scratch_remove(struct scratch *scratch, bool keep_logs)
{
    for (int member = 0; member < MAX_MEMBERS; member++)
        scratch_signal(scratch, member, SIGKILL);
    for (int member = 0; member < MAX_MEMBERS; member++)
        scratch_reap(scratch, member);
    remove_tree(scratch->runtime);
    if (!keep_logs)
        remove_tree(scratch->data);
    if (scratch->sweeper > 0) {
        kill(scratch->sweeper, SIGKILL);
        (void)TEMP_FAILURE_RETRY(waitpid(scratch->sweeper, NULL, 0));
    }
    if (scratch->sweeper != 0)
        close(scratch->lifeline);
    if (scratch->port_claim >= 0)
        close(scratch->port_claim);
}
