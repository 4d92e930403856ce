/* Which members are on this host, whether they run, and the secret that they would read. */
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>

#include "cli/doctor/checks.h"
#include "cli/members.h"
#include "common/base/secret.h"
#include "common/base/text.h"
#include "common/config/address.h"
#include "common/config/label.h"
#include "storage/folder.h"

static enum presence presence_of(const char *data_folder)
{
    int cause = folder_probe_lock(data_folder);
    if (cause == EWOULDBLOCK)
        return PRESENCE_RUNNING;
    return cause == EACCES ? PRESENCE_UNKNOWN : PRESENCE_STOPPED;
}

/* Adds the interface's name to `where`, and gives false if it is down. */
static bool describe_interface(const struct sockaddr *address, char *where, size_t capacity)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return true;
    const struct ifaddrs *at = interfaces;
    while (at != NULL && (at->ifa_addr == NULL || !address_same_host(address, at->ifa_addr)))
        at = at->ifa_next;
    bool up = at == NULL || (at->ifa_flags & IFF_RUNNING) != 0;
    if (at != NULL)
        text_append(where, capacity, " on %s", at->ifa_name);
    freeifaddrs(interfaces);
    return up;
}

static void describe(struct doctor *doctor, const struct local_member *local)
{
    static const char *const presences[] = {
        [PRESENCE_STOPPED] = "not running",
        [PRESENCE_RUNNING] = "running",
        [PRESENCE_UNKNOWN] = "this user cannot tell whether it runs",
    };
    struct topic topic = topic_of(doctor, "member", local->index);
    const struct sockaddr *address = (const struct sockaddr *)&local->address;
    char where[ADDRESS_TEXT_BYTES + IF_NAMESIZE + sizeof " on "];
    address_format(address, where, sizeof where);
    if (describe_interface(address, where, sizeof where))
        finding_ok(topic, "this host, at %s; %s", where, presences[local->presence]);
    else
        finding_failure(topic, "check the cable, and bring it up with `ip link set NAME up`",
                        "this host, at %s, which is down", where);
}

static void add_local(struct doctor *doctor, int wanted)
{
    const struct config *config = &doctor->config;
    struct local_member *local = &doctor->locals[doctor->local_count];
    struct error error;
    int index = address_find_self(config, wanted, &local->address, &error);
    if (index < 0 ||
        config_node_path(local->data_folder, config->data_dir, index, NULL, &error) != 0 ||
        config_node_path(local->runtime_folder, config->runtime_dir, index, NULL, &error) != 0) {
        finding_failure(topic_of(doctor, "member", wanted),
                        "correct the hosts file, or run this on the member's own host", "%s",
                        error.text);
        return;
    }
    if (config->data_dir_is_default &&
        label_check_folder(config, config->data_dir, index, &error) != 0) {
        finding_failure(topic_of(doctor, "member", index), "give this cluster folders of its own",
                        "%s", error.text);
        return;
    }
    local->index = index;
    local->presence = presence_of(local->data_folder);
    doctor->local_count++;
    describe(doctor, local);
}

void check_members(struct doctor *doctor, int wanted)
{
    uint16_t here = wanted == NO_MEMBER ? members_on_this_host(&doctor->config, NO_MEMBER) : 0;
    FOR_MEMBERS (member, here)
        add_local(doctor, member);
    if (here == 0)
        add_local(doctor, wanted);
}

void check_secret(struct doctor *doctor)
{
    struct topic topic = topic_of(doctor, "secret", NO_MEMBER);
    const char *path = doctor->config.secret_file;
    struct secret secret;
    struct error error;
    if (path[0] == '\0')
        finding_ok(topic,
                   "no secret_file, so peers and other hosts' clients are known by address alone");
    else if (secret_load(&secret, path, &error) == 0)
        finding_ok(topic, "%s is usable", path);
    else
        finding_failure(
            topic,
            "give every host the same secret, in a file that batond's user may read and "
            "other users may not",
            "%s", error.text);
    secret_forget(&secret);
}
