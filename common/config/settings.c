#include "common/config/settings.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/config/paths.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

#define RING_PAGE_BYTES 4096
#define MAX_RING_BYTES (64 * GIB)
#define MIN_INTERVAL_NS MICROSECOND
#define MAX_INTERVAL_NS (3600 * SECOND)
#define MAX_INLINE_BYTES 4096
#define MAX_SERVICE_LEVEL 15
#define PARTITION_BITS 0x7fff /* of a partition key */
#define MIN_DEPTH 8
#define MAX_DEPTH 16384
#define NAME_CHARACTERS TEXT_LETTERS TEXT_DIGITS "._:-"
#define SEPARATORS ", \t"

/* What a parser needs beside the value. */
struct input {
    const struct setting *setting;
    void *field;
    const char *file; /* the hosts file's absolute path */
};

struct setting {
    const char *section;
    const char *key;
    size_t offset; /* of its field in the draft */
    size_t bytes;
    int (*parse)(const struct input *input, const char *value, struct error *error);
    const char *unset;        /* a word that leaves the default, or NULL */
    const char *const *names; /* of a choice; they end with NULL */
    const char *characters;   /* that a word may have */
    int low, high;            /* of a number */
    const char *wanted;       /* for the refusal of a choice, a word or a number */
};

static const char *const fabric_names[] = {
    [FABRIC_VERBS] = "verbs", [FABRIC_SHM] = "shm", [FABRIC_OFI] = "ofi", NULL};
static const char *const durability_names[] = {
    [DURABILITY_MEMORY] = "memory", [DURABILITY_DISK] = "disk", NULL};
static const char *const poll_names[] = {
    [POLL_ADAPTIVE] = "adaptive", [POLL_BUSY] = "busy", [POLL_EVENT] = "event", NULL};
static const char *const listen_names[] = {
    [HTTP_LISTEN_MEMBER] = "member", [HTTP_LISTEN_ALL] = "all", [HTTP_LISTEN_NONE] = "none", NULL};
static const char *const connect_names[] = {
    [CONNECT_AUTO] = "auto", [CONNECT_RDMA_CM] = "rdma_cm", [CONNECT_TCP] = "tcp", NULL};

const char *config_fabric_name(enum config_fabric fabric)
{
    return fabric_names[fabric];
}

const char *config_durability_name(enum config_durability durability)
{
    return durability_names[durability];
}

const char *config_poll_name(enum config_poll poll)
{
    return poll_names[poll];
}

const char *config_http_listen_name(enum config_http_listen listen)
{
    return listen_names[listen];
}

const char *config_connect_name(enum config_connect connect)
{
    return connect_names[connect];
}

/* The position of `value` among `names`, or -1. */
static int choose(const char *value, const char *const *names, const char *wanted,
                  struct error *error)
{
    for (int i = 0; names[i] != NULL; i++)
        if (text_equals_ignoring_case(value, names[i]))
            return i;
    return error_set(error, "\"%.80s\" is not a choice: write %s", value, wanted);
}

_Static_assert(sizeof(enum config_poll) == sizeof(int), "a choice's enum is set as an int");

static int parse_choice(const struct input *input, const char *value, struct error *error)
{
    int choice = choose(value, input->setting->names, input->setting->wanted, error);
    *(int *)input->field = choice;
    return choice < 0 ? -1 : 0;
}

static int parse_mtu(const struct input *input, const char *value, struct error *error)
{
    static const char *const sizes[] = {"256", "512", "1024", "2048", "4096", NULL};
    int choice = choose(value, sizes, "auto, 256, 512, 1024, 2048 or 4096", error);
    if (choice < 0)
        return -1;
    *(int *)input->field = 256 << choice;
    return 0;
}

static int parse_flag(const struct input *input, const char *value, struct error *error)
{
    static const char *const pairs[] = {"no", "yes", "off", "on", "false", "true", "0", "1", NULL};
    int choice = choose(value, pairs, "yes or no", error);
    *(bool *)input->field = choice % 2 == 1;
    return choice < 0 ? -1 : 0;
}

static int parse_number(const struct input *input, const char *value, struct error *error)
{
    const struct setting *setting = input->setting;
    if (text_to_int(value, setting->low, setting->high, input->field))
        return 0;
    return error_set(error, "\"%.80s\" cannot be used: write %s, or %s from %d to %d", value,
                     setting->unset, setting->wanted != NULL ? setting->wanted : "a number",
                     setting->low, setting->high);
}

static int parse_pkey(const struct input *input, const char *value, struct error *error)
{
    bool hex = text_starts_with(value, "0x") || text_starts_with(value, "0X");
    bool is_number = hex ? text_is_made_of(value + 2, TEXT_DIGITS "abcdefABCDEF")
                         : text_is_made_of(value, TEXT_DIGITS);
    unsigned long key = is_number ? strtoul(value, NULL, hex ? 16 : 10) : 0;
    if (key > UINT16_MAX || (key & PARTITION_BITS) == 0)
        return error_set(error,
                         "\"%.80s\" is not a partition key: write auto, or one from 0x0001 to "
                         "0xffff other than 0x8000",
                         value);
    *(int *)input->field = (int)key;
    return 0;
}

static int parse_word(const struct input *input, const char *value, struct error *error)
{
    const struct setting *setting = input->setting;
    if (!text_is_made_of(value, setting->characters) || strlen(value) >= setting->bytes)
        return error_set(error, "\"%.80s\" is not %s", value, setting->wanted);
    memcpy(input->field, value, strlen(value) + 1);
    return 0;
}

/* The cluster's name becomes part of the default folders' paths. */
static int parse_name(const struct input *input, const char *value, struct error *error)
{
    size_t most = input->setting->bytes - 1;
    if (!text_is_made_of(value, NAME_CHARACTERS) || value[0] == '.' || strlen(value) > most)
        return error_set(error,
                         "\"%.80s\" cannot be used: write up to %zu ASCII letters, digits and "
                         "the marks . _ : - with no dot first",
                         value, most);
    memcpy(input->field, value, strlen(value) + 1);
    return 0;
}

static int parse_path(const struct input *input, const char *value, struct error *error)
{
    return config_paths_expand(input->field, value, input->file, error);
}

static int parse_interval(const struct input *input, const char *value, struct error *error)
{
    uint64_t *ns = input->field;
    if (parse_duration(value, ns, error) < 0)
        return -1;
    if (*ns < MIN_INTERVAL_NS || *ns > MAX_INTERVAL_NS)
        return error_set(error, "%.80s is out of range: write a duration from 1us to 1h", value);
    return 0;
}

static int parse_ring_size(const struct input *input, const char *value, struct error *error)
{
    uint64_t bytes;
    if (parse_size(value, &bytes, error) < 0)
        return -1;
    if (bytes < MIN_RING_BYTES)
        return error_set(error, "%.80s is too small for the largest entry: write at least %dMiB",
                         value, (int)(MIN_RING_BYTES / MIB));
    if (bytes > MAX_RING_BYTES)
        return error_set(error, "%.80s is too much to keep in memory: write at most %dGiB", value,
                         (int)(MAX_RING_BYTES / GIB));
    *(uint64_t *)input->field = (bytes + RING_PAGE_BYTES - 1) / RING_PAGE_BYTES * RING_PAGE_BYTES;
    return 0;
}

static int parse_retain(const struct input *input, const char *value, struct error *error)
{
    uint64_t bytes;
    if (parse_size(value, &bytes, error) < 0)
        return error_set(error, "%s; or write all", error->text);
    /* Whoever writes a small bare number means entries or days, and would lose nearly all. */
    if (bytes == 0 || (bytes < MIB && text_is_made_of(value, TEXT_DIGITS ".")))
        return error_set(error,
                         "%.80s would keep next to nothing: write all, or a size with its "
                         "unit such as 1GiB",
                         value);
    *(uint64_t *)input->field = bytes;
    return 0;
}

static int parse_kv_limit(const struct input *input, const char *value, struct error *error)
{
    uint64_t bytes;
    if (parse_size(value, &bytes, error) < 0)
        return -1;
    if (bytes < MIB)
        return error_set(error, "%.80s is less than 1MiB: write a size with its unit, such as 2GiB",
                         value);
    *(uint64_t *)input->field = bytes;
    return 0;
}

static int parse_listen(const struct input *input, const char *value, struct error *error)
{
    struct config *config = input->field;
    size_t length = strlen(value);
    bool brackets = value[0] == '[' && value[length - 1] == ']';
    char text[sizeof config->listen];
    (void)snprintf(text, sizeof text, "%.*s", (int)(length - (brackets ? 2 : 0)), value + brackets);
    int family = strchr(text, ':') != NULL ? AF_INET6 : AF_INET;
    struct in6_addr address = IN6ADDR_ANY_INIT;
    if (inet_pton(family, text, &address) != 1)
        return error_set(error,
                         "\"%.80s\" is not a numeric address: write one of this host's with no "
                         "port, or 0.0.0.0 for all",
                         value);
    inet_ntop(family, &address, config->listen, sizeof config->listen);
    config->listens_on_all = IN6_IS_ADDR_UNSPECIFIED(&address);
    return 0;
}

static int parse_subnet(char *word, struct subnet *subnet, struct error *error)
{
    *subnet = (struct subnet){0};
    if (text_equals_ignoring_case(word, "all"))
        return 0;
    char *slash = strchr(word, '/');
    if (slash != NULL)
        *slash = '\0';
    bool ipv4 = strchr(word, ':') == NULL;
    if (inet_pton(ipv4 ? AF_INET : AF_INET6, word, &subnet->bytes[ipv4 ? 12 : 0]) != 1)
        return error_set(error,
                         "\"%.80s\" is not a numeric address: write the likes of 10.0.0.9, "
                         "10.1.0.0/16 or fd00::/64, or all",
                         word);
    int most = ipv4 ? 32 : 128;
    int bits = most;
    if (slash != NULL && !text_to_int(slash + 1, 0, most, &bits))
        return error_set(error, "%s/%.20s: after the slash, write a number of bits up to %d", word,
                         slash + 1, most);
    if (ipv4)
        subnet->bytes[10] = subnet->bytes[11] = 0xff;
    subnet->bits = (unsigned)(128 - most + bits);
    return 0;
}

static int parse_http_allow(const struct input *input, const char *value, struct error *error)
{
    struct config_http *http = input->field;
    char words[sizeof http->allow];
    if (strlen(value) >= sizeof words)
        return error_set(error, "the list is longer than %zu characters", sizeof words - 1);
    (void)snprintf(words, sizeof words, "%s", value);
    (void)snprintf(http->allow, sizeof http->allow, "%s", value);
    char *rest = NULL;
    for (char *word = strtok_r(words, SEPARATORS, &rest); word != NULL;
         word = strtok_r(NULL, SEPARATORS, &rest)) {
        if (http->allowed_count == COUNT(http->allowed))
            return error_set(error, "list at most %zu: a network such as 10.1.0.0/16 covers many",
                             COUNT(http->allowed));
        if (parse_subnet(word, &http->allowed[http->allowed_count++], error) < 0)
            return -1;
    }
    return 0;
}

/* Where a setting goes, and the function that reads its value. */
#define FIELD(name, parser)                        \
    .offset = offsetof(struct config_draft, name), \
    .bytes = sizeof((struct config_draft *)NULL)->name, .parse = (parser)

static const struct setting settings[] = {
    {"cluster", "name", FIELD(config.name, parse_name)},
    {"cluster", "fabric", FIELD(fabric, parse_choice), .unset = "auto", .names = fabric_names,
     .wanted = "auto, verbs, shm or ofi"},
    {"cluster", "durability", FIELD(config.durability, parse_choice), .names = durability_names,
     .wanted = "memory or disk"},
    {"cluster", "poll", FIELD(config.poll, parse_choice), .names = poll_names,
     .wanted = "adaptive, busy or event"},
    {"cluster", "cpu", FIELD(config.cpu, parse_number), .unset = "none", .high = MAX_CPU,
     .wanted = "one processor's number"},
    {"cluster", "heartbeat", FIELD(config.heartbeat_ns, parse_interval)},
    {"cluster", "timeout", FIELD(config.timeout_ns, parse_interval)},
    {"cluster", "ring_size", FIELD(config.ring_bytes, parse_ring_size)},
    {"cluster", "huge_pages", FIELD(config.huge_pages, parse_flag)},
    {"cluster", "retain", FIELD(config.retain_bytes, parse_retain), .unset = "all"},
    {"cluster", "kv_limit", FIELD(config.kv_limit_bytes, parse_kv_limit)},
    {"cluster", "data_dir", FIELD(config.data_dir, parse_path)},
    {"cluster", "runtime_dir", FIELD(config.runtime_dir, parse_path)},
    {"cluster", "secret_file", FIELD(config.secret_file, parse_path), .unset = "none"},
    {"cluster", "tls_cert", FIELD(config.tls.cert, parse_path), .unset = "none"},
    {"cluster", "tls_key", FIELD(config.tls.key, parse_path), .unset = "none"},
    {"cluster", "tls_ca", FIELD(config.tls.ca, parse_path), .unset = "none"},
    {"cluster", "group", FIELD(config.group, parse_word), .unset = "none",
     .characters = TEXT_LETTERS TEXT_DIGITS "._-", .wanted = "a group's name or number"},
    {"cluster", "allow_faults", FIELD(config.allow_faults, parse_flag)},
    {"cluster", "listen", FIELD(config, parse_listen), .unset = "auto"},
    {"cluster", "http_listen", FIELD(config.http.listen, parse_choice), .names = listen_names,
     .wanted = "member, all or none"},
    {"cluster", "http_allow", FIELD(config.http, parse_http_allow), .unset = "none"},
    {"verbs", "connect", FIELD(config.verbs.connect, parse_choice), .names = connect_names,
     .wanted = "auto, rdma_cm or tcp"},
    {"verbs", "device", FIELD(config.verbs.device, parse_word), .unset = "auto",
     .characters = TEXT_LETTERS TEXT_DIGITS "._-",
     .wanted = "a device's name: write auto, or one that ibv_devices lists, such as mlx5_0"},
    {"verbs", "port", FIELD(config.verbs.port, parse_number), .unset = "auto", .low = 1,
     .high = UINT8_MAX},
    {"verbs", "gid_index", FIELD(config.verbs.gid_index, parse_number), .unset = "auto",
     .high = UINT8_MAX},
    {"verbs", "pkey", FIELD(config.verbs.pkey, parse_pkey), .unset = "auto"},
    {"verbs", "service_level", FIELD(config.verbs.service_level, parse_number), .unset = "auto",
     .high = MAX_SERVICE_LEVEL},
    {"verbs", "traffic_class", FIELD(config.verbs.traffic_class, parse_number), .unset = "auto",
     .high = UINT8_MAX},
    {"verbs", "mtu", FIELD(config.verbs.mtu, parse_mtu), .unset = "auto"},
    {"verbs", "inline_size", FIELD(config.verbs.inline_bytes, parse_number), .unset = "auto",
     .high = MAX_INLINE_BYTES},
    {"verbs", "send_depth", FIELD(config.verbs.send_depth, parse_number), .unset = "auto",
     .low = MIN_DEPTH, .high = MAX_DEPTH},
    {"verbs", "receive_depth", FIELD(config.verbs.receive_depth, parse_number), .unset = "auto",
     .low = MIN_DEPTH, .high = MAX_DEPTH},
    {"verbs", "datagrams", FIELD(config.verbs.datagrams, parse_flag)},
    {"ofi", "provider", FIELD(config.ofi.provider, parse_word),
     .characters = TEXT_LETTERS TEXT_DIGITS "_",
     .wanted = "a provider's name: write one that fi_info -l lists, such as tcp"},
    {"ofi", "domain", FIELD(config.ofi.domain, parse_word), .unset = "auto",
     .characters = NAME_CHARACTERS,
     .wanted = "a domain's name: write auto, or one that fi_info lists, such as eth0"},
};
_Static_assert(COUNT(settings) <= MAX_SETTINGS, "a draft has a line for each setting");

static const struct setting *find_setting(const char *key)
{
    for (size_t i = 0; i < COUNT(settings); i++)
        if (strcmp(settings[i].key, key) == 0)
            return &settings[i];
    return NULL;
}

const char *config_settings_nearest(const char *key)
{
    const char *keys[COUNT(settings)];
    for (size_t i = 0; i < COUNT(settings); i++)
        keys[i] = settings[i].key;
    return text_nearest(key, keys, COUNT(keys));
}

int config_settings_line(const struct config_draft *draft, const char *key)
{
    const struct setting *setting = find_setting(key);
    return setting != NULL ? draft->lines[setting - settings] : 0;
}

static int refuse_unknown_key(const char *section, const char *key, struct error *error)
{
    char listed[512] = "";
    for (size_t i = 0; i < COUNT(settings); i++) {
        if (strcmp(settings[i].section, section) == 0)
            text_append(listed, sizeof listed, "%s%s", *listed ? ", " : "", settings[i].key);
    }
    const char *nearest = config_settings_nearest(key);
    if (nearest != NULL)
        return error_set(error, "unknown key \"%s\": did you mean %s?", key, nearest);
    return error_set(error, "unknown key \"%s\": [%s] takes %s, and members go under [hosts]", key,
                     section, listed);
}

int config_settings_apply(struct config_draft *draft, const struct config_line *line,
                          struct error *error)
{
    if (*line->key == '\0')
        return error_set(error,
                         "\"%.80s\" is not a setting: under [%s] write KEY = VALUE, and "
                         "put members under [hosts]",
                         line->value, draft->section);
    const struct setting *setting = find_setting(line->key);
    if (setting == NULL)
        return refuse_unknown_key(draft->section, line->key, error);
    if (strcmp(setting->section, draft->section) != 0)
        return error_set(error, "%s does not belong here: move it under a [%s] heading%s",
                         setting->key, setting->section,
                         strcmp(setting->key, "port") == 0
                             ? " for the adapter's port, or write a member's as ADDRESS:PORT"
                             : "");

    int *given = &draft->lines[setting - settings];
    if (*given != 0)
        return error_set(error, "%s is already set on line %d: remove one", setting->key, *given);
    *given = line->number;
    if (*line->value == '\0')
        return error_set(error, "%s has no value: give it one, or remove the line", setting->key);
    if (setting->unset != NULL && text_equals_ignoring_case(line->value, setting->unset))
        return 0;
    struct input input = {setting, (char *)draft + setting->offset, draft->config.path};
    if (setting->parse(&input, line->value, error) < 0)
        return error_set(error, "%s: %s", setting->key, error->text);
    return 0;
}
