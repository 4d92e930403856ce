#include "ports/http/metrics.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/log.h"
#include "ports/gate.h"
#include "ports/http/disk_space.h"

static double seconds(uint64_t ns)
{
    return (double)ns / SECOND;
}

static void describe(FILE *out, const char *name, const char *type, const char *help)
{
    (void)fprintf(out, "# HELP baton_%s %s\n# TYPE baton_%s %s\n", name, help, name, type);
}

static void gauge(FILE *out, const char *name, uint64_t value, const char *help)
{
    describe(out, name, "gauge", help);
    (void)fprintf(out, "baton_%s %" PRIu64 "\n", name, value);
}

static void counter(FILE *out, const char *name, uint64_t value, const char *help)
{
    describe(out, name, "counter", help);
    (void)fprintf(out, "baton_%s %" PRIu64 "\n", name, value);
}

/* Without a value it has no sample, since zero would be false. */
static void gauge_if(FILE *out, const char *name, bool is_known, uint64_t value, const char *help)
{
    if (is_known)
        gauge(out, name, value, help);
    else
        describe(out, name, "gauge", help);
}

static void histogram(FILE *out, const char *name, const struct latencies *latencies,
                      const char *help)
{
    describe(out, name, "histogram", help);
    uint64_t count = 0;
    for (unsigned i = 0; i < LATENCY_BUCKETS - 1; i++) {
        count += latencies->buckets[i];
        (void)fprintf(out, "baton_%s_bucket{le=\"%.9g\"} %" PRIu64 "\n", name,
                      seconds(LATENCY_UNIT_NS << i), count);
    }
    count += latencies->buckets[LATENCY_BUCKETS - 1];
    (void)fprintf(out, "baton_%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, count);
    (void)fprintf(out, "baton_%s_sum %.9f\n", name, seconds(latencies->sum_ns));
    (void)fprintf(out, "baton_%s_count %" PRIu64 "\n", name, count);
}

static void write_process(FILE *out, const struct health *health, const struct place *place)
{
    const struct config *config = &place->config;
    describe(out, "info", "gauge", "Which member this is, and how it runs.");
    /* A cluster's name has no character that would need escaping. */
    (void)fprintf(out,
                  "baton_info{version=\"" PACKAGE_VERSION "\",name=\"%s\",member=\"%d\","
                  "fabric=\"%s\",durability=\"%s\"} 1\n",
                  config->name, place->self, config_fabric_name(config->fabric),
                  config_durability_name(config->durability));
    gauge(out, "is_leader", health->leads, "Whether this member leads, as /leader says.");
    gauge(out, "ready", health->ready, "Whether this member is ready, as /ready says.");
    counter(out, "log_lines_dropped_total", log_dropped_count(),
            "Lines left out of the daemon's log, as repeats or for want of room.");
}

static void write_election(FILE *out, const struct health *health)
{
    const struct status_report *status = &health->statistics->status;
    const struct counts *counts = &health->statistics->counts;
    gauge(out, "has_leader", status->leader != NO_MEMBER && !health->stuck,
          "Whether this member can reach a leader.");
    describe(out, "leader", "gauge", "The leader's index, or -1.");
    (void)fprintf(out, "baton_leader %d\n", status->leader == NO_MEMBER ? -1 : status->leader);
    gauge(out, "epoch", status->epoch, "The leader's epoch, or else that of the newest record.");
    counter(out, "leader_changes_total", counts->leader_changes,
            "Epochs in which this member has seen a leader.");
    counter(out, "permission_switches_total", counts->grants,
            "Times that this member gave a leader permission to write its ring.");
    counter(out, "permission_revocations_total", counts->revocations,
            "Times that this member took that permission away.");
    counter(out, "pauses_total", counts->pauses,
            "Times that the protocol thread stood still for longer than the timeout.");
    describe(out, "snapshot_age_seconds", "gauge",
             "Time since the protocol thread published these figures.");
    (void)fprintf(out, "baton_snapshot_age_seconds %.6f\n", seconds(health->age_ns));
}

static void write_log(FILE *out, const struct statistics *statistics)
{
    gauge(out, "commit_index", statistics->commit_index,
          "The newest entry that this member knows to be committed.");
    gauge(out, "synced_index", statistics->synced_index,
          "The newest entry that this member has synced to disk.");
    gauge(out, "last_index", statistics->last_index, "The newest entry in this member's log.");
    gauge(out, "oldest_index", statistics->status.oldest, "The oldest entry that is kept.");
    gauge(out, "log_size_bytes", statistics->status.log_bytes,
          "The records that this member keeps.");
    gauge(out, "ring_size_bytes", statistics->ring_bytes, "The size of this member's ring.");
    gauge(out, "ring_used_bytes", statistics->unstored_bytes,
          "Records in the ring that have yet to be copied to disk.");
    gauge(out, "disk_full", statistics->disk_full, "Whether this member's disk is full.");
    gauge(out, "log_damaged", statistics->damaged, "Whether damage to the log awaits repair.");
    gauge(out, "sessions", statistics->sessions, "Client sessions on this member.");
    histogram(out, "commit_latency_seconds", &statistics->counts.commits,
              "From a leader's taking a batch to its commit, for a sample of batches.");
    histogram(out, "sync_latency_seconds", &statistics->counts.syncs,
              "From handing records to the disk thread until they are synced.");
}

static void write_disk(FILE *out, const struct place *place)
{
    struct disk_space space = {0};
    bool is_known = disk_space_read(place->data_folder, &space);
    gauge_if(out, "disk_size_bytes", is_known, space.size_bytes,
             "The size of the data folder's file system.");
    gauge_if(out, "disk_free_bytes", is_known, space.free_bytes, "The room that is left on it.");
}

static void write_keys(FILE *out, const struct statistics *statistics)
{
    const struct kv_summary *keys = &statistics->keys;
    gauge(out, "kv_revision", (uint64_t)statistics->revision,
          "The revision of this member's key store.");
    gauge(out, "kv_keys", keys->keys, "The keys in it.");
    gauge(out, "kv_leases", keys->leases, "The leases in it.");
    gauge(out, "kv_size_bytes", keys->bytes, "Its size, history included.");
    gauge(out, "kv_live_bytes", keys->live_bytes, "The part that no compaction would free.");
    gauge(out, "kv_limit_bytes", keys->limit_bytes, "This member's kv_limit.");
}

static void write_machines(FILE *out, const struct statistics *statistics)
{
    describe(out, "machine_held_bytes", "gauge",
             "The log since the machine's newest snapshot was begun, which no trim frees.");
    /* A machine's name has no character that would need escaping. */
    for (uint32_t i = 0; i < statistics->registry.count; i++) {
        const struct machine *machine = &statistics->registry.machines[i];
        (void)fprintf(out, "baton_machine_held_bytes{machine=\"%s\"} %" PRIu64 "\n", machine->name,
                      statistics->commit_position - machine->from.position);
    }
}

static void write_etcd(FILE *out, struct etcd_figures figures)
{
    gauge(out, "etcd_calls", figures.calls, "Open calls of etcd's API, streams included.");
    gauge(out, "etcd_watchers", figures.watchers, "Its watchers, those of locks included.");
    gauge(out, "etcd_memory_bytes", figures.memory_bytes, "The memory that those hold.");
}

static void write_access(FILE *out)
{
    struct gate_figures gate = gate_figures();
    counter(out, "login_failures_total", gate.login_failures, "Logins that this member refused.");
    counter(out, "requests_denied_total", gate.denials,
            "Requests that their user's role did not allow.");
    gauge(out, "users", gate.users, "The cluster's named users.");
    gauge(out, "secret_agreed", gate.is_secret_agreed,
          "Whether this member has the cluster's secret.");
    gauge(out, "secret_rotating", gate.is_secret_rotating,
          "Whether a change of the secret is under way.");
    gauge_if(out, "certificate_expiry_timestamp_seconds", gate.certificate_expiry_s > 0,
             (uint64_t)gate.certificate_expiry_s, "When this member's certificate ends.");
}

static void write_voters(FILE *out, const struct status_report *status)
{
    int voters = __builtin_popcount(status->configuration.voters);
    int sound = 0;
    for (uint32_t i = 0; i < status->member_count; i++) {
        const struct member_report *row = &status->members[i];
        sound += has_member(status->configuration.voters, row->index) &&
                 (row->role == MEMBER_LEADER || row->role == MEMBER_FOLLOWER ||
                  row->role == MEMBER_CANDIDATE);
    }
    gauge(out, "voters", (uint64_t)voters, "The members that have a vote.");
    describe(out, "spare_voters", "gauge", "Voters that are alive and sound, less a majority.");
    (void)fprintf(out, "baton_spare_voters %d\n", sound - (voters / 2 + 1));
}

/* `values` are by member. A counter is of peers alone. */
static void for_members(FILE *out, const struct status_report *status, const char *name,
                        const char *type, const uint64_t *values, const char *help)
{
    describe(out, name, type, help);
    for (uint32_t i = 0; i < status->member_count; i++) {
        int member = status->members[i].index;
        if (member != status->self || strcmp(type, "counter") != 0)
            (void)fprintf(out, "baton_%s{member=\"%d\"} %" PRIu64 "\n", name, member,
                          values[member]);
    }
}

static void write_members(FILE *out, const struct statistics *statistics)
{
    const struct status_report *status = &statistics->status;
    struct {
        uint64_t up[MAX_MEMBERS], lag[MAX_MEMBERS], suspicions[MAX_MEMBERS];
        uint64_t reconnects[MAX_MEMBERS], link_failures[MAX_MEMBERS], failed_writes[MAX_MEMBERS];
    } all = {0};
    describe(out, "member_role", "gauge", "Each member's role, as this one sees it.");
    for (uint32_t i = 0; i < status->member_count; i++) {
        const struct member_report *row = &status->members[i];
        const struct peer_counts *counts = &statistics->counts.peers[row->index];
        (void)fprintf(out, "baton_member_role{member=\"%d\",role=\"%s\"} 1\n", row->index,
                      health_role_name((enum member_role)row->role));
        all.up[row->index] = row->role != MEMBER_UNREACHABLE;
        all.lag[row->index] = status->commit - min_u64(row->last, status->commit);
        all.suspicions[row->index] = counts->suspicions;
        all.reconnects[row->index] = counts->links - (counts->links > 0);
        all.link_failures[row->index] = counts->link_failures;
        all.failed_writes[row->index] = counts->failed_writes;
    }
    for_members(out, status, "member_up", "gauge", all.up,
                "Whether that member's heartbeat is alive.");
    for_members(out, status, "member_lag_entries", "gauge", all.lag,
                "Committed entries that the member lacked at its last heartbeat.");
    for_members(out, status, "suspicions_total", "counter", all.suspicions,
                "Times that a live member came to count as dead.");
    for_members(out, status, "reconnects_total", "counter", all.reconnects,
                "Times that the link to a member came up again.");
    for_members(out, status, "link_failures_total", "counter", all.link_failures,
                "Times that the fabric's link broke, or could not be set up.");
    for_members(out, status, "failed_completions_total", "counter", all.failed_writes,
                "Writes to a member's ring that ended in an error.");
}

void metrics_write(FILE *out, const struct health *health, const struct port_host *host)
{
    const struct place *place = host->place;
    write_process(out, health, place);
    /* While the log is being opened, an index of zero would be false. */
    if (health->statistics->taken_ns == 0)
        return;
    write_election(out, health);
    write_log(out, health->statistics);
    write_disk(out, place);
    write_keys(out, health->statistics);
    write_machines(out, health->statistics);
    write_etcd(out, host->etcd_figures());
    write_access(out);
    write_voters(out, &health->statistics->status);
    write_members(out, health->statistics);
}
