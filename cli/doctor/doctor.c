/* baton doctor: finds the members on this host, and runs the checks. */
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <signal.h>
#include <unistd.h>

#include "cli/doctor/checks.h"
#include "cli/members.h"
#include "common/base/program.h"
#include "common/base/text.h"
#include "common/config/label.h"
#include "common/config/survey.h"
#include "member/member.h"
#include "net/keyring.h"
#include "storage/folder.h"

static volatile sig_atomic_t interrupted;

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

static void describe(const struct local_member *local)
{
    static const char *const presences[] = {
        [PRESENCE_STOPPED] = "not running",
        [PRESENCE_RUNNING] = "running",
        [PRESENCE_UNKNOWN] = "this user cannot tell whether it runs",
    };
    struct topic topic = {"member", local->index};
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
        finding_failure(((struct topic){"member", wanted}),
                        "correct the hosts file, or run this on the member's own host", "%s",
                        error.text);
        return;
    }
    if (config->data_dir_is_default &&
        label_check_folder(config, config->data_dir, index, &error) != 0) {
        finding_failure(((struct topic){"member", index}), "give this cluster folders of its own",
                        "%s", error.text);
        return;
    }
    local->index = index;
    local->presence = presence_of(local->data_folder);
    doctor->local_count++;
    describe(local);
}

/* Finds the local members: `wanted`, or with NO_MEMBER all that are on this host. */
static void check_members(struct doctor *doctor, int wanted)
{
    uint16_t here = wanted == NO_MEMBER ? survey_members_here(&doctor->config, NO_MEMBER) : 0;
    FOR_MEMBERS (member, here)
        add_local(doctor, member);
    if (here == 0)
        add_local(doctor, wanted);
}

static void check_secret(const struct doctor *doctor)
{
    struct topic topic = {"secret", NO_MEMBER};
    const char *path = doctor->config.secret_file;
    struct keyring keyring;
    struct error error;
    if (path[0] == '\0')
        finding_ok(topic,
                   "no secret_file, so the members agree on a secret when they all first meet");
    else if (keyring_load(&keyring, "the secret_file", path, &error) == 0)
        finding_ok(topic, "%s is usable", path);
    else
        finding_failure(
            topic,
            "give every host the same secret, in a file that batond's user may read and "
            "other users may not",
            "%s", error.text);
    keyring_forget(&keyring);
}

static bool check_hosts_file(struct doctor *doctor, const char *path, int wanted)
{
    struct topic topic = {"hosts", NO_MEMBER};
    struct config *config = &doctor->config;
    struct error error;
    if (config_load(config, path, &error) != 0 || address_check_distinct(config, &error) != 0) {
        finding_failure(topic, "correct the hosts file, or name another with -c", "%s", error.text);
        return false;
    }
    if (wanted != NO_MEMBER && config_member(config, wanted) == NULL) {
        finding_failure(topic, "choose a member that `batond --check` lists", "%s has no member %d",
                        config->path, wanted);
        return false;
    }
    finding_ok(topic, "%s: %zu member%s, fabric = %s, durability = %s", config->path,
               config->member_count, config->member_count == 1 ? "" : "s",
               config_fabric_name(config->fabric), config_durability_name(config->durability));
    return true;
}

static void on_signal(int number)
{
    (void)number;
    if (interrupted)
        _exit(EXIT_FAILED);
    interrupted = 1;
}

static void catch_signals(void)
{
    struct sigaction stop = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &stop, NULL);
    sigaction(SIGINT, &stop, NULL);
    (void)signal(SIGHUP, SIG_IGN);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
}

static void (*const checks[])(const struct doctor *) = {
    check_secret,  check_certificates, check_devices, check_memlock, check_limits,
    check_runtime, check_data,         check_ports,   check_reach,   check_revoke,
};

/* A signal takes effect between checks, so that each removes its scratch files. */
static void run_checks(struct doctor *doctor, int wanted)
{
    check_members(doctor, wanted);
    catch_signals();
    for (size_t i = 0; i < sizeof checks / sizeof checks[0]; i++) {
        if (interrupted) {
            finding_failure(((struct topic){"doctor", NO_MEMBER}), "run it again",
                            "interrupted before all checks were made");
            return;
        }
        checks[i](doctor);
    }
}

static enum exit_status run_doctor(const struct invocation *invocation)
{
    static struct doctor doctor;
    int wanted = pinned_member(invocation);
    program_set_member_limits();
    doctor.feed_bytes =
        member_feed_bytes(&(struct member_settings){.max_entry_bytes = MAX_ENTRY_BYTES});
    report_open(invocation->json);
    bool usable = check_hosts_file(&doctor, invocation->options.hosts_file, wanted);
    if (usable)
        run_checks(&doctor, wanted);
    bool passed = report_close();
    if (!usable)
        return EXIT_USAGE;
    return passed ? EXIT_DONE : EXIT_FAILED;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "check this host and its links, and prove that a revoked write fails",
    .details =
        "Checks the hosts file, the secret, certificates, RDMA devices, the limits on locked\n"
        "memory and descriptors, the folders, the disk's sync time and the ports, and that each\n"
        "member answers. Then it proves on the real device that a revoked write fails. Each\n"
        "warning or failure comes with a remedy.\n"
        "Run it as batond's user, with the members running or not: it changes nothing of\n"
        "theirs. With --node N it checks only that one of this host's members.\n"
        "Exit status: 0 no failure, 1 a failure was found, 2 the hosts file is unusable.",
    .run = run_doctor,
};
