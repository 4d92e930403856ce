#include "common/config/settings.h"

#include <stdio.h>
#include <string.h>

#include "common/base/text.h"
#include "common/config/devices.h"
#include "common/config/http.h"
#include "common/config/paths.h"
#include "common/config/words.h"

#define RING_PAGE_BYTES 4096
#define MAX_RING_BYTES (64 * GIB)
#define MIN_INTERVAL_NS MICROSECOND
#define MAX_INTERVAL_NS (3600 * SECOND)

static const char *const fabric_names[] = {
    [FABRIC_VERBS] = "verbs", [FABRIC_SHM] = "shm", [FABRIC_OFI] = "ofi"};
static const char *const durability_names[] = {
    [DURABILITY_MEMORY] = "memory", [DURABILITY_DISK] = "disk"};
static const char *const poll_names[] = {
    [POLL_ADAPTIVE] = "adaptive", [POLL_BUSY] = "busy", [POLL_EVENT] = "event"};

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

/* The name becomes part of the default folders' paths. */
static int set_name(struct config_draft *draft, const char *value, struct error *error)
{
    if (!text_is_made_of(value, TEXT_LETTERS TEXT_DIGITS "._:-") || value[0] == '.' ||
        strlen(value) >= sizeof draft->config.name)
        return error_set(error,
                         "\"%.80s\" cannot be used: write up to %zu ASCII letters, digits and "
                         "the marks . _ : - with no dot first",
                         value, sizeof draft->config.name - 1);
    (void)snprintf(draft->config.name, sizeof draft->config.name, "%s", value);
    return 0;
}

static int set_fabric(struct config_draft *draft, const char *value, struct error *error)
{
    if (config_is_auto(value))
        return 0;
    int choice =
        config_choose(value, fabric_names, COUNT(fabric_names), "auto, verbs, shm or ofi", error);
    if (choice < 0)
        return -1;
    draft->config.fabric = (enum config_fabric)choice;
    draft->fabric_chosen = true;
    return 0;
}

static int set_durability(struct config_draft *draft, const char *value, struct error *error)
{
    int choice =
        config_choose(value, durability_names, COUNT(durability_names), "memory or disk", error);
    if (choice < 0)
        return -1;
    draft->config.durability = (enum config_durability)choice;
    return 0;
}

static int set_poll(struct config_draft *draft, const char *value, struct error *error)
{
    int choice =
        config_choose(value, poll_names, COUNT(poll_names), "adaptive, busy or event", error);
    if (choice < 0)
        return -1;
    draft->config.poll = (enum config_poll)choice;
    return 0;
}

static int set_cpu(struct config_draft *draft, const char *value, struct error *error)
{
    if (config_is_none(value) || text_to_int(value, 0, MAX_CPU, &draft->config.cpu))
        return 0;
    return error_set(error,
                     "\"%.80s\" cannot be used: write none, or one processor's number from 0 to %d",
                     value, MAX_CPU);
}

static int parse_interval(const char *value, uint64_t *ns, struct error *error)
{
    if (parse_duration(value, ns, error) < 0)
        return -1;
    if (*ns < MIN_INTERVAL_NS || *ns > MAX_INTERVAL_NS)
        return error_set(error, "%.80s is out of range: write a duration from 1us to 1h", value);
    return 0;
}

static int set_heartbeat(struct config_draft *draft, const char *value, struct error *error)
{
    return parse_interval(value, &draft->config.heartbeat_ns, error);
}

static int set_timeout(struct config_draft *draft, const char *value, struct error *error)
{
    return parse_interval(value, &draft->config.timeout_ns, error);
}

static int set_ring_size(struct config_draft *draft, const char *value, struct error *error)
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
    draft->config.ring_bytes = (bytes + RING_PAGE_BYTES - 1) / RING_PAGE_BYTES * RING_PAGE_BYTES;
    return 0;
}

static int set_huge_pages(struct config_draft *draft, const char *value, struct error *error)
{
    return config_yes_or_no(value, &draft->config.huge_pages, error);
}

static int set_retain(struct config_draft *draft, const char *value, struct error *error)
{
    if (text_equals_ignoring_case(value, "all"))
        return 0;
    uint64_t bytes;
    if (parse_size(value, &bytes, error) < 0)
        return error_set(error, "%s; or write all", error->text);
    /* Whoever writes a small bare number means entries or days, and would lose nearly all. */
    if (bytes == 0 || (bytes < MIB && text_is_made_of(value, TEXT_DIGITS ".")))
        return error_set(error,
                         "%.80s would keep next to nothing: write all, or a size with its "
                         "unit such as 1GiB",
                         value);
    draft->config.retain_bytes = bytes;
    return 0;
}

static int set_data_dir(struct config_draft *draft, const char *value, struct error *error)
{
    return config_paths_expand(draft->config.data_dir, value, draft->config.path, error);
}

static int set_runtime_dir(struct config_draft *draft, const char *value, struct error *error)
{
    return config_paths_expand(draft->config.runtime_dir, value, draft->config.path, error);
}

static int set_secret_file(struct config_draft *draft, const char *value, struct error *error)
{
    if (config_is_none(value))
        return 0;
    return config_paths_expand(draft->config.secret_file, value, draft->config.path, error);
}

static int set_group(struct config_draft *draft, const char *value, struct error *error)
{
    if (config_is_none(value))
        return 0;
    if (!text_is_made_of(value, TEXT_LETTERS TEXT_DIGITS "._-") ||
        strlen(value) >= sizeof draft->config.group)
        return error_set(error, "\"%.80s\" is not a group's name or number", value);
    (void)snprintf(draft->config.group, sizeof draft->config.group, "%s", value);
    return 0;
}

static int set_allow_faults(struct config_draft *draft, const char *value, struct error *error)
{
    return config_yes_or_no(value, &draft->config.allow_faults, error);
}

static const struct setting {
    const char *section;
    const char *key;
    int (*set)(struct config_draft *draft, const char *value, struct error *error);
} settings[] = {
    {"cluster", "name", set_name},
    {"cluster", "fabric", set_fabric},
    {"cluster", "durability", set_durability},
    {"cluster", "poll", set_poll},
    {"cluster", "cpu", set_cpu},
    {"cluster", "heartbeat", set_heartbeat},
    {"cluster", "timeout", set_timeout},
    {"cluster", "ring_size", set_ring_size},
    {"cluster", "huge_pages", set_huge_pages},
    {"cluster", "retain", set_retain},
    {"cluster", "data_dir", set_data_dir},
    {"cluster", "runtime_dir", set_runtime_dir},
    {"cluster", "secret_file", set_secret_file},
    {"cluster", "group", set_group},
    {"cluster", "allow_faults", set_allow_faults},
    {"cluster", "http_listen", config_set_http_listen},
    {"cluster", "http_allow", config_set_http_allow},
    {"verbs", "connect", config_set_connect},
    {"verbs", "device", config_set_device},
    {"verbs", "port", config_set_device_port},
    {"verbs", "gid_index", config_set_gid_index},
    {"verbs", "mtu", config_set_mtu},
    {"verbs", "inline_size", config_set_inline_size},
    {"verbs", "send_depth", config_set_send_depth},
    {"verbs", "receive_depth", config_set_receive_depth},
    {"verbs", "datagrams", config_set_datagrams},
    {"ofi", "provider", config_set_provider},
    {"ofi", "domain", config_set_domain},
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
                         setting->set == config_set_device_port
                             ? " for the adapter's port, or write a member's as ADDRESS:PORT"
                             : "");

    int *given = &draft->lines[setting - settings];
    if (*given != 0)
        return error_set(error, "%s is already set on line %d: remove one", setting->key, *given);
    *given = line->number;
    if (*line->value == '\0')
        return error_set(error, "%s has no value: give it one, or remove the line", setting->key);
    if (setting->set(draft, line->value, error) < 0)
        return error_set(error, "%s: %s", setting->key, error->text);
    return 0;
}
