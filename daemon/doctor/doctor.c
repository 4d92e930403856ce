#include "daemon/doctor/doctor.h"

#include <stdlib.h>

#include "daemon/doctor/checks.h"
#include "daemon/signals.h"

static void (*const checks[])(struct visit *) = {
    check_secret, check_devices, check_memlock, check_runtime,
    check_data,   check_ports,   check_reach,   check_revoke,
};

static bool check_hosts_file(struct visit *visit, const struct options *options)
{
    struct topic topic = topic_of(visit, "hosts", NO_MEMBER);
    struct config *config = &visit->config;
    struct error error;
    if (config_load(config, options->path, &error) != 0) {
        report_failure(topic, "correct the hosts file, or name another with -c", "%s", error.text);
        return false;
    }
    if (options->index != NO_MEMBER && config_member(config, options->index) == NULL) {
        report_failure(topic, "choose a member that `batond --check` lists", "%s has no member %d",
                       config->path, options->index);
        return false;
    }
    report_ok(topic, "%s: %zu member%s, fabric = %s, durability = %s", config->path,
              config->member_count, config->member_count == 1 ? "" : "s",
              config_fabric_name(config->fabric), config_durability_name(config->durability));
    return true;
}

/* A signal takes effect between checks, so that each removes its scratch files. */
static void examine(struct visit *visit, int wanted)
{
    check_members(visit, wanted);
    signals_catch();
    for (size_t i = 0; i < sizeof checks / sizeof checks[0]; i++) {
        if (signals_want_stop()) {
            report_failure(topic_of(visit, "doctor", NO_MEMBER), "run it again",
                           "interrupted before all checks were made");
            return;
        }
        checks[i](visit);
    }
}

int doctor_run(const struct options *options)
{
    static struct visit visit;
    report_open(&visit.report, options->json);
    bool usable = check_hosts_file(&visit, options);
    if (usable)
        examine(&visit, options->index);
    bool printed = report_close(&visit.report);
    if (!usable)
        return EXIT_USAGE;
    return printed && visit.report.counts[FINDING_FAILURE] == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
