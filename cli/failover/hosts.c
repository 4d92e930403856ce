#include "cli/failover/hosts.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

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

struct draft {
    const struct config *real;
    struct config_member place; /* the address of every member, and the first one's port */
    FILE *file;
    bool in_settings;
};

static bool runs_on_loopback(const struct config *real)
{
    return real->fabric == FABRIC_SHM ||
           (real->fabric == FABRIC_OFI && strcmp(real->ofi.provider, "tcp") == 0);
}

static int choose_address(struct draft *draft, struct sockaddr_storage *address,
                          struct error *error)
{
    const struct config *real = draft->real;
    if (runs_on_loopback(real)) {
        draft->place = (struct config_member){.address = "127.0.0.1"};
        return address_resolve(&draft->place, address, 1, error) < 0 ? -1 : 0;
    }
    for (size_t i = 0; i < real->member_count; i++) {
        draft->place = real->members[i];
        if (config_member_is_local(&draft->place))
            return address_find_self(real, draft->place.index, address, error) < 0 ? -1 : 0;
    }
    return error_set(error,
                     "a scratch cluster on %s uses this host's adapter, and %s lists no address "
                     "of this host: run the test on a member's host, or use --live",
                     config_fabric_name(real->fabric), real->path);
}

static bool port_is_free(struct sockaddr_storage address, int port)
{
    if (address.ss_family == AF_INET6)
        ((struct sockaddr_in6 *)&address)->sin6_port = htons((uint16_t)port);
    else
        ((struct sockaddr_in *)&address)->sin_port = htons((uint16_t)port);
    int probe = socket(address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return false;
    bool free = setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                bind(probe, (struct sockaddr *)&address, sizeof address) == 0;
    close(probe);
    return free;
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
        if (!port_is_free(*address, first + i))
            return false;
    }
    return true;
}

/* The claim is an abstract socket, which like a port is the network namespace's. */
static int claim_ports(struct draft *draft, const struct sockaddr_storage *address,
                       struct error *error)
{
    for (int i = 0; i < BLOCKS; i++) {
        int first = FIRST_PORT + (getpid() + i) % BLOCKS * BLOCK_PORTS;
        struct sockaddr_un name = {.sun_family = AF_UNIX};
        (void)snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "baton-failover-%d", first);
        int claim = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (claim < 0)
            return error_system(error, "cannot make a socket");
        draft->place.port = (uint16_t)first;
        if (bind(claim, (struct sockaddr *)&name, sizeof name) == 0 &&
            block_is_free(draft->real, address, first))
            return claim;
        close(claim);
    }
    return error_set(error, "too few ports from %d to %d are free on %s for a scratch cluster",
                     FIRST_PORT, FIRST_PORT + BLOCKS * BLOCK_PORTS - 1, draft->place.address);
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

static bool is_replaced(const struct draft *draft, const char *key)
{
    static const char *const keys[] = {"fabric",      "retain", "data_dir",     "runtime_dir",
                                       "secret_file", "group",  "allow_faults", "http_listen",
                                       "http_allow",  "cpu"};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        if (strcmp(key, keys[i]) == 0)
            return true;
    }
    return strcmp(key, "domain") == 0 && runs_on_loopback(draft->real);
}

static int copy_setting(void *context, const struct config_line *line, struct error *error)
{
    (void)error;
    struct draft *draft = context;
    if (line->heading != NULL)
        draft->in_settings = strcmp(line->heading, "hosts") != 0;
    if (draft->in_settings && line->heading != NULL)
        fprintf(draft->file, "\n[%s]\n", line->heading);
    else if (draft->in_settings && !is_replaced(draft, line->key))
        fprintf(draft->file, "%s = %s\n", line->key, line->value);
    return 0;
}

/* The test does the trimming itself, behind what it has checked. */
static void write_places(const struct draft *draft, const struct folders *folders)
{
    const struct config *real = draft->real;
    for (size_t i = 0; i < real->member_count; i++) {
        struct config_member member = draft->place;
        member.port = (uint16_t)(member.port + i * PORTS_PER_MEMBER);
        char text[MEMBER_TEXT_BYTES];
        fprintf(draft->file, "%d = %s\n", real->members[i].index,
                config_member_text(&member, text));
    }
    fprintf(draft->file,
            "\n[cluster]\nfabric = %s\nretain = all\nallow_faults = yes\n"
            "secret_file = " SECRET_NAME "\ndata_dir = .\nruntime_dir = %s\n",
            config_fabric_name(real->fabric), folders->runtime);
}

static int write_file(struct draft *draft, struct config *scratch, const struct folders *folders,
                      struct error *error)
{
    struct stat status;
    if (stat(draft->real->path, &status) != 0 || !S_ISREG(status.st_mode))
        return error_set(error, "%s cannot be read twice: save it as a file", draft->real->path);
    char path[PATH_MAX];
    draft->file = create(path, folders->data, HOSTS_NAME, error);
    if (draft->file == NULL)
        return -1;
    write_places(draft, folders);
    int copied = config_text_read(draft->real->path, copy_setting, draft, error);
    if (finish(draft->file, path, error) != 0 || copied != 0)
        return -1;
    return config_load(scratch, path, error);
}

int hosts_write(struct config *scratch, const struct config *real, const struct folders *folders,
                struct error *error)
{
    struct draft draft = {.real = real};
    struct sockaddr_storage address = {0};
    if (choose_address(&draft, &address, error) != 0 || write_secret(folders, error) != 0)
        return -1;
    int claim = claim_ports(&draft, &address, error);
    if (claim < 0 || write_file(&draft, scratch, folders, error) == 0)
        return claim;
    close(claim);
    return -1;
}
