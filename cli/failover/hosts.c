#include "cli/failover/hosts.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/sockets.h"
#include "common/base/secret.h"
#include "common/base/text.h"
#include "common/config/address.h"
#include "common/config/lines.h"
#include "common/config/members.h"

/* Below the ephemeral ports, so that no outgoing connection takes one while its member is down. */
#define FIRST_PORT 10000
#define BLOCK_PORTS (MAX_MEMBERS * PORTS_PER_MEMBER)
#define BLOCKS 33

#define HOSTS_NAME "hosts.conf"
#define SECRET_NAME "secret"

struct hosts_file {
    const struct config *real;
    struct config_member first; /* the address of every member, and the first one's port */
    FILE *file;
    bool in_settings;
};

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
    for (size_t i = 0; i < real->member_count; i++) {
        hosts->first = real->members[i];
        if (config_member_is_local(&hosts->first))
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

/* The scratch members take faults, perhaps on an address that others can reach. */
static int write_secret(const struct folders *folders, struct error *error)
{
    char path[PATH_MAX];
    FILE *file = create(path, folders->data, SECRET_NAME, error);
    if (file == NULL)
        return -1;
    uint8_t bytes[SECRET_NONCE_BYTES];
    secret_draw_nonce(bytes);
    for (size_t i = 0; i < sizeof bytes; i++)
        fprintf(file, "%02x", bytes[i]);
    return finish(file, path, error);
}

static bool is_replaced(const struct hosts_file *hosts, const char *key)
{
    static const char *const keys[] = {"fabric",      "retain", "data_dir",     "runtime_dir",
                                       "secret_file", "group",  "allow_faults", "http_listen",
                                       "http_allow",  "cpu"};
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
static void write_members(const struct hosts_file *hosts, const struct folders *folders)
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
            "secret_file = " SECRET_NAME "\ndata_dir = .\nruntime_dir = %s\n",
            config_fabric_name(real->fabric), folders->runtime);
}

static int write_file(struct hosts_file *hosts, struct config *scratch,
                      const struct folders *folders, struct error *error)
{
    struct stat status;
    if (stat(hosts->real->path, &status) != 0 || !S_ISREG(status.st_mode))
        return error_set(error, "%s cannot be read twice: save it as a file", hosts->real->path);
    char path[PATH_MAX];
    hosts->file = create(path, folders->data, HOSTS_NAME, error);
    if (hosts->file == NULL)
        return -1;
    write_members(hosts, folders);
    int copied = config_text_read(hosts->real->path, copy_setting, hosts, error);
    if (finish(hosts->file, path, error) != 0 || copied != 0)
        return -1;
    return config_load(scratch, path, error);
}

int hosts_write(struct config *scratch, const struct config *real, const struct folders *folders,
                struct error *error)
{
    struct hosts_file hosts = {.real = real};
    struct sockaddr_storage address = {0};
    if (choose_address(&hosts, &address, error) != 0 || write_secret(folders, error) != 0)
        return -1;
    int claim = claim_ports(&hosts, &address, error);
    if (claim < 0 || write_file(&hosts, scratch, folders, error) == 0)
        return claim;
    close(claim);
    return -1;
}
