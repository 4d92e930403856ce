#include "daemon/faults.h"

#include <inttypes.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/wire/fault.h"

#define STOP_CHECK_NS (20 * MILLISECOND)

bool faults_plan(struct faults *faults, enum injection kind, uint64_t duration_ns)
{
    static const char *const names[] = {
        [INJECT_KILL] = "kill", [INJECT_FREEZE] = "freeze", [INJECT_ISOLATE] = "isolate"};
    if (!faults->allowed) {
        log_nuisance("refused a client's request for a fault: allow_faults is not set");
        return false;
    }
    if (kind == INJECT_NONE)
        return true;
    if (duration_ns > MAX_FAULT_NS || faults->planned != INJECT_NONE)
        return false;
    faults->planned = kind;
    faults->duration_ns = duration_ns;
    /* The number keeps the log from thinning these lines out as repeats. */
    faults->count++;
    if (kind == INJECT_ISOLATE && duration_ns == 0)
        log_line("injected fault %" PRIu64 ": the end of any isolation", faults->count);
    else
        log_line("injected fault %" PRIu64 ": %s, for %.6g ms", faults->count, names[kind],
                 (double)duration_ns / MILLISECOND);
    return true;
}

/* The heartbeat stands still with this thread, while the fabric's grants and links stay open. */
static void stand_still(const struct faults *faults)
{
    uint64_t until_ns = clock_now_ns() + faults->duration_ns;
    for (uint64_t now_ns = clock_now_ns(); now_ns < until_ns && !atomic_load(faults->stop_wanted);
         now_ns = clock_now_ns()) {
        struct timespec pause = clock_timespec(min_u64(until_ns - now_ns, STOP_CHECK_NS));
        nanosleep(&pause, NULL);
    }
}

void faults_strike(struct faults *faults)
{
    struct mail mail = {
        .kind = faults->planned == INJECT_KILL ? MAIL_CRASH : MAIL_ISOLATE,
        .duration_ns = faults->duration_ns,
    };
    if (faults->planned == INJECT_FREEZE)
        stand_still(faults);
    else if (!mailbox_post(faults->outbox, &mail))
        return;
    faults->planned = INJECT_NONE;
}
