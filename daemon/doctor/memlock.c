#include "daemon/doctor/memlock.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "daemon/doctor/checks.h"
#include "fabric/beacon.h"
#include "fabric/verbs/sizes.h"
#include "member/member.h"

static bool uses_device(const struct config *config)
{
    const char *provider = config->ofi.provider;
    if (config->fabric != FABRIC_OFI)
        return config->fabric == FABRIC_VERBS;
    return strcmp(provider, "tcp") != 0 && strcmp(provider, "net") != 0 &&
           strcmp(provider, "sockets") != 0;
}

uint64_t memlock_needed(const struct config *config)
{
    if (!uses_device(config))
        return 0;
    uint64_t feed =
        member_feed_bytes(&(struct member_settings){.max_entry_bytes = MAX_ENTRY_BYTES});
    return GRANTED_RING_OFFSET + config->ring_bytes + feed + BEACON_FILE_BYTES +
           verbs_locked_bytes(&config->verbs, config->member_count - 1);
}

static rlim_t limit(void)
{
    struct rlimit found;
    return getrlimit(RLIMIT_MEMLOCK, &found) == 0 ? found.rlim_cur : RLIM_INFINITY;
}

/* Asks the kernel, since CAP_IPC_LOCK lifts the limit, but not from inside a user namespace. */
static bool may_lock(uint64_t bytes)
{
    void *untouched = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (untouched == MAP_FAILED)
        return false;
    bool locked = mlock2(untouched, bytes, MLOCK_ONFAULT) == 0;
    munmap(untouched, bytes);
    return locked;
}

int memlock_check(const struct config *config, struct error *error)
{
    uint64_t needed = memlock_needed(config);
    if (needed <= limit() || may_lock(needed))
        return 0;
    return error_set(error,
                     "a member needs up to %" PRIu64 " bytes (%s) of locked memory, but the "
                     "memlock limit is %" PRIu64 " bytes (%s)",
                     needed, amount_of_bytes(needed).text, (uint64_t)limit(),
                     amount_of_bytes(limit()).text);
}

void check_memlock(struct visit *visit)
{
    struct topic topic = topic_of(visit, "memlock", NO_MEMBER);
    uint64_t needed = memlock_needed(&visit->config);
    struct error error;
    if (needed == 0)
        report_ok(topic, "this fabric locks no memory");
    else if (memlock_check(&visit->config, &error) != 0)
        report_failure(topic, MEMLOCK_REMEDY, "%s", error.text);
    else if (limit() == RLIM_INFINITY || needed > limit())
        report_ok(topic, "a member needs up to %s, and this user has no limit",
                  amount_of_bytes(needed).text);
    else
        report_ok(topic, "a member needs up to %s, and the limit is %s",
                  amount_of_bytes(needed).text, amount_of_bytes(limit()).text);
}
