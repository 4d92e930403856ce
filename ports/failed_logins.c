#include "ports/failed_logins.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/log_filter.h"

#define SOURCES 256
#define FORGIVEN_NS (60 * SECOND)

/* Lines for one source, and for all together. The rest count as repeats of one line. */
static const struct pace source_pace = {.burst = 4, .interval_ns = 30 * SECOND};
static const struct pace total_pace = {.burst = 64, .interval_ns = 2 * SECOND};

struct source {
    struct caller_source key;
    uint64_t failed_ns;
    uint64_t pause_ms;
    uint64_t paid_ns;
};

static struct {
    struct source sources[SOURCES];
    uint64_t paid_ns;
    uint64_t count;
} failures;

/* When all are taken, the one that failed longest ago is forgotten. */
static struct source *find_source(struct caller_source key)
{
    struct source *oldest = failures.sources;
    for (struct source *source = oldest; source < failures.sources + SOURCES; source++) {
        if (memcmp(&source->key, &key, sizeof key) == 0)
            return source;
        if (source->failed_ns < oldest->failed_ns)
            oldest = source;
    }
    *oldest = (struct source){.key = key};
    return oldest;
}

uint64_t failed_logins_add(const struct caller *caller, const char *why)
{
    uint64_t now_ns = clock_now_ns();
    struct source *source = find_source(caller_source(caller));
    bool is_first = source->pause_ms == 0 || now_ns - source->failed_ns > FORGIVEN_NS;
    source->pause_ms =
        is_first ? LOGIN_FIRST_PAUSE_MS : min_u64(2 * source->pause_ms, LOGIN_LONGEST_PAUSE_MS);
    source->failed_ns = now_ns;
    failures.count++;
    struct caller_text who = caller_text(caller);
    if (pace_admit(source_pace, &source->paid_ns, now_ns) &&
        pace_admit(total_pace, &failures.paid_ns, now_ns))
        log_about(&source->key, sizeof source->key, "%s failed to log in: %s", who.text, why);
    else
        log_nuisance("%s failed to log in, as have many: %s", who.text, why);
    return source->pause_ms;
}

uint64_t failed_logins_count(void)
{
    return failures.count;
}
