/* Whether this shell's limits leave a member room for clients. */
#include "cli/doctor/checks.h"
#include "net/capacity.h"

/* Below it, a few pools of Redis or etcd connections fill the port. */
#define AMPLE_CONNECTIONS 1024

void check_limits(const struct doctor *doctor)
{
    struct topic topic = {"limits", NO_MEMBER};
    struct capacity capacity = capacity_of_process(&doctor->config);
    struct capacity_text words = capacity_text(&capacity);
    if (capacity.is_overdrawn)
        finding_failure(
            topic, CAPACITY_REMEDY,
            "clients could use up the descriptors that the log needs: a member takes %s",
            words.text);
    else if (capacity.connections < AMPLE_CONNECTIONS)
        finding_warning(topic, CAPACITY_REMEDY, "a member takes only %s", words.text);
    else
        finding_ok(topic, "a member takes %s", words.text);
}
