#include "ports/etcd/outlook.h"

#include "ports/etcd/turn.h"

/* These are etcd's times, with its default settings. A longer `timeout` stretches them. */
#define LEAST_TIMEOUT_MS 7000
#define LEAST_PATIENCE_MS 1000
#define TIMEOUTS_PER_REQUEST 10
#define TIMEOUTS_OF_PATIENCE 3

static struct {
    struct upstream *probe;
    bool has_looked;
    uint64_t patience_end_ms;
    uint64_t epoch;
    struct lookup_terms told;
} outlook;

static uint64_t member_timeout_ms(void)
{
    return etcd_host.place->config.timeout_ns / MILLISECOND;
}

uint64_t outlook_timeout_ms(void)
{
    return max_u64(LEAST_TIMEOUT_MS, TIMEOUTS_PER_REQUEST * member_timeout_ms());
}

void outlook_open_upstream(struct upstream *upstream, void (*wake)(void), struct upstream_user user)
{
    struct upstream_host host = {etcd_host.loop, etcd_host.sessions,
                                 outlook_timeout_ms() * MILLISECOND, wake};
    upstream_init(upstream, &host, user);
    upstream->session.takes_no_detour = true;
}

void outlook_open(struct upstream *probe)
{
    outlook.probe = probe;
}

static void see_leader(uint64_t epoch)
{
    outlook.epoch = epoch;
    outlook.patience_end_ms =
        turn_now_ms() + max_u64(LEAST_PATIENCE_MS, TIMEOUTS_OF_PATIENCE * member_timeout_ms());
}

/* A link that has just been opened shows no leader yet. */
void outlook_refresh(void)
{
    upstream_connect(outlook.probe);
    uint64_t epoch = outlook_leader_epoch();
    if (!outlook.has_looked) {
        const struct statistics *statistics = statistics_buffer_read(etcd_host.statistics);
        epoch = statistics->status.leader != NO_MEMBER ? statistics->status.epoch : 0;
    }
    outlook.has_looked = true;
    if (epoch != 0)
        see_leader(epoch);
}

uint64_t outlook_leader_epoch(void)
{
    return upstream_leader_epoch(outlook.probe);
}

bool outlook_is_leaderless(void)
{
    return turn_now_ms() >= outlook.patience_end_ms && outlook_leader_epoch() == 0;
}

void outlook_learn(struct lineage lineage, int64_t revision)
{
    if (lineage.cluster_id == 0)
        return;
    if (!lineage_equals(lineage, outlook.told.lineage) || revision > outlook.told.revision)
        outlook.told = (struct lookup_terms){lineage, .revision = revision};
}

struct lookup_terms outlook_terms(void)
{
    return outlook.told;
}

Etcd__Header outlook_header(int64_t revision)
{
    Etcd__Header header = ETCD__HEADER__INIT;
    header.cluster_id = outlook.told.lineage.cluster_id;
    header.member_id = FIRST_MEMBER_ID + (unsigned)etcd_host.place->self;
    header.revision = revision;
    header.raft_term = max_u64(outlook.epoch, outlook_leader_epoch());
    return header;
}
