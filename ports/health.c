#include "ports/health.h"

#include <inttypes.h>

#include "common/base/clock.h"
#include "common/base/text.h"

const char *health_role_name(enum member_role role)
{
    static const char *const names[] = {
        [MEMBER_UNREACHABLE] = "unreachable",
        [MEMBER_LEADER] = "leader",
        [MEMBER_FOLLOWER] = "follower",
        [MEMBER_CANDIDATE] = "candidate",
        [MEMBER_LEARNER] = "learner",
        [MEMBER_RECOVERING] = "recovering",
        [MEMBER_BLANK] = "blank",
        [MEMBER_FORKED] = "forked",
    };
    return (size_t)role < sizeof names / sizeof *names ? names[role] : "unknown";
}

/* Why the member is not ready, or NULL. */
static const char *find_obstacle(const struct health *health)
{
    const struct statistics *statistics = health->statistics;
    if (health->stuck)
        return "its protocol thread is stuck";
    if (statistics->stopping)
        return "it is stopping";
    if (statistics->paused)
        return "it has just stood still for longer than the timeout";
    if (statistics->troubled)
        return statistics->status.trouble;
    const char *keys = statistics->keys_current ? NULL : "its key store is catching up";
    if (statistics->role == MEMBER_LEADER)
        return statistics->leads ? keys : "a majority has yet to follow it";
    if (!statistics->following)
        return "the leader cannot write its ring yet";
    if (!statistics->caught_up)
        return "it is catching up";
    return statistics->role == MEMBER_FOLLOWER ? keys : "it has no vote";
}

static void summarise(struct health *health, const char *obstacle)
{
    const struct statistics *statistics = health->statistics;
    const struct status_report *status = &statistics->status;
    char *text = health->summary;
    size_t capacity = sizeof health->summary;
    text_append(text, capacity, "%s",
                statistics->role == MEMBER_UNREACHABLE ? "outsider"
                                                       : health_role_name(statistics->role));
    if (status->leader == NO_MEMBER)
        text_append(text, capacity, " with no leader");
    else if (status->leader != status->self)
        text_append(text, capacity, " under member %d", status->leader);
    if (status->leader != NO_MEMBER)
        text_append(text, capacity, " in epoch %" PRIu64, status->epoch);
    if (obstacle != NULL)
        text_append(text, capacity, ": %s", obstacle);
}

void health_check(struct health *health, struct statistics_buffer *buffer, uint64_t timeout_ns)
{
    const struct statistics *statistics = statistics_buffer_read(buffer);
    if (statistics->taken_ns == 0) {
        *health = (struct health){.statistics = statistics, .summary = "starting"};
        return;
    }
    *health =
        (struct health){.statistics = statistics, .age_ns = clock_now_ns() - statistics->taken_ns};
    /* By now its peers count it as dead. */
    health->stuck = health->age_ns > timeout_ns + STATISTICS_GAP_NS;
    health->leads =
        statistics->leads && !health->stuck && !statistics->paused && !statistics->stopping;
    const char *obstacle = find_obstacle(health);
    health->ready = obstacle == NULL;
    summarise(health, obstacle);
}
