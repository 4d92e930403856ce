/* Loads the hosts file: sends each line to its section, then checks the whole. */
#include <string.h>

#include "common/base/text.h"
#include "common/config/config.h"
#include "common/config/host_line.h"
#include "common/config/members.h"
#include "common/config/paths.h"
#include "common/config/settings.h"

/* With fewer, one late heartbeat would depose a healthy leader. */
#define MIN_HEARTBEATS_PER_TIMEOUT 3

static const char hosts_section[] = "hosts";

static int enter_section(struct config_draft *draft, const char *heading, struct error *error)
{
    static const char *const sections[] = {hosts_section, "cluster", "verbs", "ofi"};
    size_t count = sizeof sections / sizeof *sections;
    for (size_t i = 0; i < count; i++) {
        if (strcmp(heading, sections[i]) == 0) {
            draft->section = sections[i];
            return 0;
        }
    }
    const char *nearest = text_nearest(heading, sections, count);
    if (nearest != NULL)
        return error_set(error, "unknown section [%.80s]: did you mean [%s]?", heading, nearest);
    return error_set(error, "unknown section [%.80s]: write [hosts], [cluster], [verbs] or [ofi]",
                     heading);
}

static int take_line(void *context, const struct config_line *line, struct error *error)
{
    struct config_draft *draft = context;
    if (line->heading != NULL)
        return enter_section(draft, line->heading, error);
    if (draft->section == hosts_section &&
        (host_line_has_attribute(line) || config_settings_nearest(line->key) == NULL))
        return member_list_add(&draft->members, line, error);
    return config_settings_apply(draft, line, error);
}

static enum config_fabric automatic_fabric(const struct config *config)
{
    for (size_t i = 0; i < config->member_count; i++)
        if (!config_member_is_loopback(&config->members[i]))
            return FABRIC_VERBS;
    return FABRIC_SHM;
}

static int check_timeout(const struct config_draft *draft, const char *path, struct error *error)
{
    const struct config *config = &draft->config;
    uint64_t least_ns = MIN_HEARTBEATS_PER_TIMEOUT * config->heartbeat_ns;
    if (config->timeout_ns >= least_ns)
        return 0;
    error_set(error,
              "the timeout of %.10gms is below %d heartbeats, so healthy members would "
              "count as dead: set timeout to at least %.10gms, or shorten heartbeat",
              (double)config->timeout_ns / MILLISECOND, MIN_HEARTBEATS_PER_TIMEOUT,
              (double)least_ns / MILLISECOND);
    int line = config_settings_line(draft, "timeout");
    return config_text_blame(path, line != 0 ? line : config_settings_line(draft, "heartbeat"),
                             error);
}

static int finish(struct config_draft *draft, const char *path, struct error *error)
{
    struct config *config = &draft->config;
    if (member_list_finish(&draft->members, config, path, error) < 0)
        return -1;
    config->fabric =
        draft->fabric == AUTO_FABRIC ? automatic_fabric(config) : (enum config_fabric)draft->fabric;
    if (config_paths_set_defaults(config, config_settings_line(draft, "group") != 0, error) < 0)
        return error_set(error, "%s: %s", path, error->text);
    return check_timeout(draft, path, error);
}

int config_load(struct config *config, const char *path, struct error *error)
{
    if (path == NULL)
        path = config_paths_find_file(error);
    if (path == NULL)
        return -1;

    struct config_draft draft = {
        .config.name = "log",
        .config.durability = DURABILITY_DISK,
        .config.poll = POLL_ADAPTIVE,
        .config.cpu = NO_CPU,
        .config.huge_pages = true,
        .config.heartbeat_ns = 5 * MILLISECOND,
        .config.timeout_ns = 50 * MILLISECOND,
        .config.ring_bytes = 16 * MIB,
        .config.retain_bytes = RETAIN_ALL,
        .config.kv_limit_bytes = 2 * GIB,
        .config.verbs = CONFIG_VERBS_DEFAULTS,
        .config.ofi.provider = "tcp",
        .section = hosts_section,
        .fabric = AUTO_FABRIC,
    };
    if (config_paths_absolute(draft.config.path, path, error) < 0 ||
        config_text_read(path, take_line, &draft, error) < 0 || finish(&draft, path, error) < 0)
        return -1;
    *config = draft.config;
    return 0;
}
