/* The hosts file: who the members are, and the settings they share. */
#ifndef BATON_COMMON_CONFIG_CONFIG_H
#define BATON_COMMON_CONFIG_CONFIG_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/bounds.h"
#include "common/base/error.h"
#include "common/wire/configuration.h"

#define DEFAULT_PORT 7470
#define CLIENT_PORT_OFFSET 1 /* from a member's port, as are the next */
#define HTTP_PORT_OFFSET 2
#define FABRIC_PORT_OFFSET 3
#define MIN_RING_BYTES (2 * MIB) /* the largest record must fit, with room to spare */
#define RETAIN_ALL 0
#define NO_CPU (-1)
#define MAX_CPU 1023

enum config_fabric {
    FABRIC_VERBS,
    FABRIC_SHM,
    FABRIC_OFI
};
enum config_durability {
    DURABILITY_MEMORY,
    DURABILITY_DISK
};
enum config_poll {
    POLL_ADAPTIVE,
    POLL_BUSY,
    POLL_EVENT
};

struct config_member {
    int index;
    char address[256]; /* a name or a numeric address, without brackets */
    uint16_t port;
    int line;
};

enum config_connect {
    CONNECT_AUTO,
    CONNECT_RDMA_CM,
    CONNECT_TCP
};

/* Overrides under [verbs]. Whatever is left unset is derived from the member's address. */
struct config_verbs {
    enum config_connect connect;
    char device[64]; /* empty when unset */
    int port;        /* -1 when unset, as are the other numbers */
    int gid_index;
    int pkey; /* as it was written: its top bit, for full membership, may be set or not */
    int service_level;
    int traffic_class;
    int mtu;
    int inline_bytes;
    int send_depth;
    int receive_depth;
    bool datagrams; /* remote clients may send small entries as datagrams */
};

#define CONFIG_VERBS_DEFAULTS                                                                   \
    {                                                                                           \
        .port = -1, .gid_index = -1, .pkey = -1, .service_level = -1, .traffic_class = -1,      \
        .mtu = -1, .inline_bytes = -1, .send_depth = -1, .receive_depth = -1, .datagrams = true \
    }

/* Settings under [ofi], in libfabric's own names. */
struct config_ofi {
    char provider[64];
    char domain[64]; /* empty when it is to be found from the member's address */
};

enum config_http_listen {
    HTTP_LISTEN_MEMBER,
    HTTP_LISTEN_ALL,
    HTTP_LISTEN_NONE
};

/* The addresses that share a prefix. IPv4 ones are in their IPv6-mapped form. */
struct subnet {
    uint8_t bytes[16];
    unsigned bits;
};

struct config_http {
    enum config_http_listen listen;
    char allow[512]; /* as it was written; empty when unset */
    size_t allowed_count;
    struct subnet allowed[16];
};

/* Absolute paths, each empty when unset. Only batond reads the files. */
struct config_tls {
    char cert[PATH_MAX];
    char key[PATH_MAX];
    char ca[PATH_MAX];
};

struct config {
    char path[PATH_MAX];
    bool of_service; /* the file that the systemd service runs on */
    size_t member_count;
    struct config_member members[MAX_MEMBERS]; /* sorted by index; indexes may have gaps */

    char name[64];
    enum config_fabric fabric; /* `auto` is already settled */
    enum config_durability durability;
    enum config_poll poll;
    int cpu; /* for the protocol thread, or NO_CPU */
    uint64_t heartbeat_ns;
    uint64_t timeout_ns;
    uint64_t ring_bytes; /* a multiple of 4096 */
    bool huge_pages;
    uint64_t retain_bytes;
    uint64_t kv_limit_bytes;
    char data_dir[PATH_MAX]; /* absolute, as is the next */
    char runtime_dir[PATH_MAX];
    bool data_dir_is_default;
    bool runtime_dir_is_shared; /* it is a default whose name any user could take first */
    char secret_file[PATH_MAX]; /* absolute; empty when unset, as is the next */
    char group[64];
    char listen[64];     /* a numeric address; empty when unset */
    bool listens_on_all; /* that is 0.0.0.0 or :: */
    bool allow_faults;
    struct config_tls tls;
    struct config_http http;
    struct config_verbs verbs;
    struct config_ofi ofi;
};

/*
 * Reads `path`. If that is NULL: $BATON_HOSTS, else ./hosts.conf, else /etc/baton/hosts.conf.
 * Resolves no host names. Safe to call from several threads.
 */
int config_load(struct config *config, const char *path, struct error *error);

/* The member with that index, or NULL. */
const struct config_member *config_member(const struct config *config, int index);

/* The file's members, as a provisional list. */
void config_configuration(const struct config *config, struct configuration *configuration);

/* A seat's address and port, for the calls that take a member. It has no index or line. */
struct config_member config_member_at(const struct seat *seat);

/* One member of a list, and all of them in place of the file's. */
struct config_member config_member_of(const struct configuration *configuration, int index);
void config_take_configuration(struct config *config, const struct configuration *configuration);

/* As snprintf(), but a path that does not fit is an error. */
int config_format_path(char path[PATH_MAX], struct error *error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Writes `folder`/node-`index`, followed by /`name` unless that is NULL. */
int config_node_path(char path[PATH_MAX], const char *folder, int index, const char *name,
                     struct error *error);

/*
 * Whether the member's address is one of this host's. A name that does not resolve is not.
 * May block on the resolver.
 */
bool config_member_is_local(const struct config_member *member);

const char *config_fabric_name(enum config_fabric fabric);
const char *config_durability_name(enum config_durability durability);
const char *config_poll_name(enum config_poll poll);
const char *config_connect_name(enum config_connect connect);
const char *config_http_listen_name(enum config_http_listen listen);

/* "5ms", "1.5 s"; "16MiB", "64". On failure the error says which units there are. */
int parse_duration(const char *text, uint64_t *ns, struct error *error);
int parse_size(const char *text, uint64_t *bytes, struct error *error);

#endif
