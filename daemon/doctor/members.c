/* Which members are on this host, whether they run, and the secret that they would read. */
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/base/text.h"
#include "common/config/address.h"
#include "common/config/label.h"
#include "daemon/doctor/checks.h"
#include "daemon/folder.h"

/* The lock is held for an instant, and a daemon that starts just then waits for it. */
static enum presence presence_of(const struct config *config, int index)
{
    char path[PATH_MAX];
    struct error ignored;
    if (config_node_path(path, config->data_dir, index, FOLDER_LOCK_NAME, &ignored) != 0)
        return PRESENCE_STOPPED;
    int lock = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (lock < 0)
        return errno == EACCES ? PRESENCE_UNKNOWN : PRESENCE_STOPPED;
    bool held = flock(lock, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    close(lock);
    return held ? PRESENCE_RUNNING : PRESENCE_STOPPED;
}

/* Adds the interface's name to `place`, and gives false if it is down. */
static bool describe_interface(const struct sockaddr *address, char *place, size_t capacity)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return true;
    const struct ifaddrs *at = interfaces;
    while (at != NULL && (at->ifa_addr == NULL || !address_same_host(address, at->ifa_addr)))
        at = at->ifa_next;
    bool up = at == NULL || (at->ifa_flags & IFF_RUNNING) != 0;
    if (at != NULL)
        text_append(place, capacity, " on %s", at->ifa_name);
    freeifaddrs(interfaces);
    return up;
}

static void describe(struct visit *visit, const struct patient *patient)
{
    static const char *const presences[] = {
        [PRESENCE_STOPPED] = "not running",
        [PRESENCE_RUNNING] = "running",
        [PRESENCE_UNKNOWN] = "this user cannot tell whether it runs",
    };
    struct topic topic = topic_of(visit, "member", patient->index);
    const struct sockaddr *address = (const struct sockaddr *)&patient->address;
    char place[ADDRESS_TEXT_BYTES + IF_NAMESIZE + sizeof " on "];
    address_format(address, place, sizeof place);
    if (describe_interface(address, place, sizeof place))
        report_ok(topic, "this host, at %s; %s", place, presences[patient->presence]);
    else
        report_failure(topic, "check the cable, and bring it up with `ip link set NAME up`",
                       "this host, at %s, which is down", place);
}

static void admit(struct visit *visit, int wanted)
{
    const struct config *config = &visit->config;
    struct patient *patient = &visit->patients[visit->patient_count];
    struct error error;
    int index = address_find_self(config, wanted, &patient->address, &error);
    if (index < 0 ||
        config_node_path(patient->data_folder, config->data_dir, index, NULL, &error) != 0 ||
        config_node_path(patient->runtime_folder, config->runtime_dir, index, NULL, &error) != 0) {
        report_failure(topic_of(visit, "member", wanted),
                       "correct the hosts file, or run this on the member's own host", "%s",
                       error.text);
        return;
    }
    if (config->data_dir_is_default &&
        label_check_folder(config, config->data_dir, index, &error) != 0) {
        report_failure(topic_of(visit, "member", index), "give this cluster folders of its own",
                       "%s", error.text);
        return;
    }
    patient->index = index;
    patient->presence = presence_of(config, index);
    visit->patient_count++;
    describe(visit, patient);
}

void check_members(struct visit *visit, int wanted)
{
    const struct config *config = &visit->config;
    bool found = false;
    for (size_t i = 0; wanted == NO_MEMBER && i < config->member_count; i++) {
        if (config_member_is_local(&config->members[i])) {
            admit(visit, config->members[i].index);
            found = true;
        }
    }
    if (!found)
        admit(visit, wanted);
}

void check_secret(struct visit *visit)
{
    struct topic topic = topic_of(visit, "secret", NO_MEMBER);
    const char *path = visit->config.secret_file;
    struct secret secret;
    struct error error;
    if (path[0] == '\0')
        report_ok(topic,
                  "no secret_file, so peers and other hosts' clients are known by address alone");
    else if (secret_load(&secret, path, &error) == 0)
        report_ok(topic, "%s is usable", path);
    else
        report_failure(topic,
                       "give every host the same secret, in a file that batond's user may read and "
                       "other users may not",
                       "%s", error.text);
    secret_forget(&secret);
}
