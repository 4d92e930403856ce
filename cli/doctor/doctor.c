/* baton doctor */
#include <signal.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/doctor/checks.h"
#include "common/base/program.h"
#include "member/member.h"

static volatile sig_atomic_t interrupted;

static void (*const checks[])(struct doctor *) = {
    check_secret, check_devices, check_memlock, check_runtime,
    check_data,   check_ports,   check_reach,   check_revoke,
};

static bool check_hosts_file(struct doctor *doctor, const char *path, int wanted)
{
    struct topic topic = topic_of(doctor, "hosts", NO_MEMBER);
    struct config *config = &doctor->config;
    struct error error;
    if (config_load(config, path, &error) != 0) {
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

/* A signal takes effect between checks, so that each removes its scratch files. */
static void run_checks(struct doctor *doctor, int wanted)
{
    check_members(doctor, wanted);
    catch_signals();
    for (size_t i = 0; i < sizeof checks / sizeof checks[0]; i++) {
        if (interrupted) {
            finding_failure(topic_of(doctor, "doctor", NO_MEMBER), "run it again",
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
    report_open(&doctor.report, invocation->json);
    bool usable = check_hosts_file(&doctor, invocation->options.hosts_file, wanted);
    if (usable)
        run_checks(&doctor, wanted);
    report_close(&doctor.report);
    if (!usable)
        return EXIT_USAGE;
    return doctor.report.counts[FINDING_FAILURE] == 0 ? EXIT_DONE : EXIT_FAILED;
}

const struct command doctor_command = {
    .name = "doctor",
    .operands = "",
    .summary = "check this host and its links, and prove that a revoked write fails",
    .details = "Checks the hosts file, the secret, RDMA devices, the memlock limit, the folders,\n"
               "the disk's sync time and the ports, and that each member answers. Then it proves\n"
               "on the real device that a revoked write fails. Each warning or failure comes with\n"
               "a remedy. Run it as batond's user, with the members running or not: it changes\n"
               "nothing of theirs. With --node N it checks only that one of this host's members.\n"
               "Exit status: 0 no failure, 1 a failure was found, 2 the hosts file is unusable.",
    .run = run_doctor,
};
