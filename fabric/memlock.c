#include "fabric/memlock.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "common/base/amount.h"
#include "fabric/beacon.h"
#include "fabric/region.h"
#include "fabric/verbs/adapter.h"

static bool uses_device(const struct config *config)
{
    const char *provider = config->ofi.provider;
    if (config->fabric != FABRIC_OFI)
        return config->fabric == FABRIC_VERBS;
    return strcmp(provider, "tcp") != 0 && strcmp(provider, "net") != 0 &&
           strcmp(provider, "sockets") != 0;
}

uint64_t memlock_needed(const struct config *config, size_t feed_bytes)
{
    if (!uses_device(config))
        return 0;
    return GRANTED_RING_OFFSET + config->ring_bytes + feed_bytes + BEACON_FILE_BYTES +
           verbs_locked_bytes(&config->verbs, config->member_count - 1);
}

uint64_t memlock_limit(void)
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

int memlock_check(uint64_t needed, struct error *error)
{
    if (needed <= memlock_limit() || may_lock(needed))
        return 0;
    return error_set(error,
                     "a member needs up to %" PRIu64 " bytes (%s) of locked memory, but the "
                     "memlock limit is %" PRIu64 " bytes (%s)",
                     needed, amount_of_bytes(needed).text, memlock_limit(),
                     amount_of_bytes(memlock_limit()).text);
}
