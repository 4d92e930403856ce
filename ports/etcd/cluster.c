/* The Cluster and Maintenance services, and the health checks. */
#include <stdio.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "ports/etcd/leader.h"
#include "ports/etcd/messages.h"
#include "ports/etcd/methods.h"
#include "ports/etcd/outlook.h"
#include "ports/etcd/search.h"
#include "ports/etcd/services.h"

#define URL_BYTES (SEAT_ADDRESS_BYTES + sizeof "https://[]:65535")

/* The store as this member has it. */
struct view {
    const struct statistics *statistics;
    struct kv_summary summary;
    Etcd__Header header;
};

struct viewer {
    void (*show)(struct call *call, struct view *view);
};

static void on_summary(struct search *search, const struct kv_answer *answer)
{
    struct view view = {statistics_buffer_read(etcd_host.statistics),
                        *(const struct kv_summary *)(answer + 1), outlook_header(answer->latest)};
    ((const struct viewer *)search->call->state)->show(search->call, &view);
}

/* A member with no leader may have no store to ask, and it is then that people want to know. */
static void look(struct call *call, enum freshness freshness,
                 void (*show)(struct call *call, struct view *view))
{
    if (freshness == FRESH_AS_TOLD && outlook_is_leaderless()) {
        const struct statistics *statistics = statistics_buffer_read(etcd_host.statistics);
        show(call,
             &(struct view){statistics, statistics->keys, outlook_header(statistics->revision)});
        return;
    }
    call->state = ARENA_NEW(&call->arena, struct viewer, {show});
    search_summary(call, freshness, on_summary);
}

static char **url_of(struct call *call, const char *scheme, const struct seat *seat, int offset)
{
    bool is_ipv6 = strchr(seat->address, ':') != NULL;
    char *url = arena_take(&call->arena, URL_BYTES);
    (void)snprintf(url, URL_BYTES, "%s://%s%s%s:%d", scheme, is_ipv6 ? "[" : "", seat->address,
                   is_ipv6 ? "]" : "", seat->port + offset);
    return arena_copy(&call->arena, &url, sizeof url);
}

static Etcd__Member *member_of(struct call *call, const struct configuration *list, int index)
{
    char name[sizeof "node--2147483648"];
    (void)snprintf(name, sizeof name, "node-%d", index);
    bool has_tls = call->client->net->socket.tls != NULL;
    Etcd__Member *member = ARENA_NEW(&call->arena, Etcd__Member, ETCD__MEMBER__INIT);
    member->id = FIRST_MEMBER_ID + (unsigned)index;
    member->name = arena_copy(&call->arena, name, sizeof name);
    member->n_peerurls = member->n_clienturls = 1;
    member->peerurls = url_of(call, "tcp", &list->seats[index], 0);
    member->clienturls =
        url_of(call, has_tls ? "https" : "http", &list->seats[index], CLIENT_PORT_OFFSET);
    member->islearner = !has_member(list->voters, index);
    return member;
}

static void show_members(struct call *call, struct view *view)
{
    const struct configuration *list = &view->statistics->status.configuration;
    Etcd__Member *members[MAX_MEMBERS];
    Etcd__MembersResponse response = {PROTOBUF_C_MESSAGE_INIT(&etcd__members_response__descriptor),
                                      &view->header, 0, members};
    uint16_t shown = call->identity != NULL ? UINT16_MAX : member_bit(etcd_host.place->self);
    FOR_MEMBERS (index, list->members & shown)
        members[response.n_members++] = member_of(call, list, index);
    call_respond(call, &response.base);
}

/* Some clients ask this before they log in. They are told only of the member that they know. */
void cluster_members(struct call *call, const ProtobufCMessage *request)
{
    bool is_linearizable = ((const Etcd__MembersRequest *)request)->linearizable;
    if (call->identity != NULL)
        look(call, is_linearizable ? FRESH_AS_SYNCED : FRESH_AS_TOLD, show_members);
    else
        show_members(call, &(struct view){statistics_buffer_read(etcd_host.statistics),
                                          .header = ETCD__HEADER__INIT});
}

/* The store refuses what would pass its limit, so it is never quite full. */
static Etcd__Alarm__Type alarm_of(const struct view *view)
{
    const struct kv_summary *summary = &view->summary;
    if (view->statistics->role == MEMBER_FORKED)
        return ETCD__ALARM__TYPE__CORRUPT;
    uint64_t margin = min_u64(summary->limit_bytes / 64, KV_MAX_DATA_BYTES);
    return summary->bytes + margin > summary->limit_bytes || view->statistics->disk_full
               ? ETCD__ALARM__TYPE__NOSPACE
               : ETCD__ALARM__TYPE__NONE;
}

/* NULL if there is none. */
static const char *alarm_text(const struct view *view)
{
    static const char *const texts[] = {[ETCD__ALARM__TYPE__NOSPACE] = "ALARM NOSPACE",
                                        [ETCD__ALARM__TYPE__CORRUPT] = "ALARM CORRUPT"};
    return texts[alarm_of(view)];
}

static void show_status(struct call *call, struct view *view)
{
    const struct statistics *statistics = view->statistics;
    uint64_t epoch = outlook_leader_epoch();
    char *errors[2];
    Etcd__StatusResponse response = ETCD__STATUS_RESPONSE__INIT;
    response.header = &view->header;
    response.version = (char *)ETCD_VERSION;
    response.dbsize = (int64_t)view->summary.bytes;
    response.dbsizeinuse = (int64_t)view->summary.bytes;
    response.leader = epoch != 0 ? FIRST_MEMBER_ID + (unsigned)epoch_owner(epoch) : 0;
    response.raftindex = response.raftappliedindex = statistics->commit_position;
    response.raftterm = view->header.raft_term;
    response.islearner = statistics->role == MEMBER_LEARNER;
    response.errors = errors;
    if (epoch == 0)
        errors[response.n_errors++] = (char *)FAILURE_NO_LEADER.text;
    if (alarm_text(view) != NULL)
        errors[response.n_errors++] = (char *)alarm_text(view);
    call_respond(call, &response.base);
}

void cluster_status(struct call *call, const ProtobufCMessage *request)
{
    (void)request;
    look(call, FRESH_AS_TOLD, show_status);
}

static void show_alarms(struct call *call, struct view *view)
{
    Etcd__Alarm alarm = {PROTOBUF_C_MESSAGE_INIT(&etcd__alarm__descriptor), view->header.member_id,
                         alarm_of(view)};
    Etcd__Alarm *alarms[] = {&alarm};
    Etcd__AlarmResponse response = {PROTOBUF_C_MESSAGE_INIT(&etcd__alarm_response__descriptor),
                                    &view->header, alarm.alarm != ETCD__ALARM__TYPE__NONE, alarms};
    call_respond(call, &response.base);
}

static void disarm(struct call *call, struct view *view)
{
    if (alarm_of(view) == ETCD__ALARM__TYPE__NONE)
        show_alarms(call, view);
    else
        call_finish(call, FAILURE(FAILED_PRECONDITION, "baton: an alarm ends by itself, with its "
                                                       "cause, which `baton status` shows"));
}

void cluster_alarms(struct call *call, const ProtobufCMessage *request)
{
    Etcd__AlarmRequest__Action action = ((const Etcd__AlarmRequest *)request)->action;
    if (action == ETCD__ALARM_REQUEST__ACTION__ACTIVATE)
        call_finish(call, FAILURE(UNIMPLEMENTED, "baton: only members raise alarms"));
    else
        look(call, FRESH_AS_TOLD,
             action == ETCD__ALARM_REQUEST__ACTION__GET ? show_alarms : disarm);
}

struct hashing {
    struct search search; /* first, so that its callback can find the rest */
    struct kv_pager pager;
    uint64_t hash;
};

static void on_hash_page(struct search *search, const struct kv_answer *answer)
{
    struct hashing *hashing = (struct hashing *)search;
    if (!search_turn_page(search, &hashing->pager, answer))
        return;
    for (const struct kv_item *item; (item = kv_pager_next(&hashing->pager)) != NULL;)
        hashing->hash = XXH64(item, kv_item_size(item), hashing->hash);
    if (!hashing->pager.is_over) {
        search_page(search, &hashing->pager);
        return;
    }
    Etcd__Header header = outlook_header(answer->latest);
    Etcd__HashResponse response = {
        PROTOBUF_C_MESSAGE_INIT(&etcd__hash_response__descriptor), &header, (uint32_t)hashing->hash,
        answer->compacted > 0 ? answer->compacted : -1, hashing->pager.revision};
    call_respond(search->call, &response.base);
}

void cluster_hash(struct call *call, const ProtobufCMessage *request)
{
    int64_t revision = ((const Etcd__HashRequest *)request)->revision;
    struct kv_query query = {.kind = KV_QUERY_RANGE, .revision = revision > 0 ? revision : 0};
    enum freshness freshness = outlook_is_leaderless() ? FRESH_AS_TOLD : FRESH_AS_SYNCED;
    struct hashing *hashing = ARENA_NEW(&call->arena, struct hashing,
                                        {.search = {call, on_hash_page, .freshness = freshness},
                                         .pager = {query, .bounds = ALL_KEYS}});
    search_page(&hashing->search, &hashing->pager);
}

static void show_done(struct call *call, struct view *view)
{
    Etcd__Done done = {PROTOBUF_C_MESSAGE_INIT(&etcd__done__descriptor), &view->header};
    call_respond(call, &done.base);
}

/* A compaction frees memory and disk by itself, so nothing is left to do. */
void cluster_defragment(struct call *call, const ProtobufCMessage *request)
{
    (void)request;
    look(call, FRESH_AS_TOLD, show_done);
}

static void on_moved(struct call *call, const struct operation *operation)
{
    (void)operation;
    look(call, FRESH_AS_TOLD, show_done);
}

void cluster_move_leader(struct call *call, const ProtobufCMessage *request)
{
    uint64_t index = ((const Etcd__MoveLeaderRequest *)request)->targetid - FIRST_MEMBER_ID;
    if (!call_fails(call, index < MAX_MEMBERS ? SUCCESS : FAILURE_BAD_TRANSFEREE))
        leader_transfer(call, (int)index, on_moved);
}

void cluster_check_health(struct call *call, const ProtobufCMessage *request)
{
    Etcd__HealthResponse response = ETCD__HEALTH_RESPONSE__INIT;
    response.status = outlook_is_leaderless() ? ETCD__HEALTH_RESPONSE__STATUS__NOT_SERVING
                                              : ETCD__HEALTH_RESPONSE__STATUS__SERVING;
    if (((const Etcd__HealthRequest *)request)->service[0] != '\0')
        call_finish(call, FAILURE(NOT_FOUND, "unknown service"));
    else
        call_respond(call, &response.base);
}

static void show_health(struct call *call, struct view *view)
{
    if (alarm_text(view) != NULL)
        call_finish(call, FAILURE(UNAVAILABLE, alarm_text(view)));
    else
        show_done(call, view);
}

/* Anybody may ask, and the read that proves it shows them nothing. */
void cluster_probe_health(struct call *call, const ProtobufCMessage *request)
{
    (void)request;
    call->rights = (struct rights){.role = USER_READ};
    call->needs_leader = true;
    if (!call_fails(call, outlook_is_leaderless() ? FAILURE_NO_LEADER : SUCCESS))
        look(call, FRESH_AS_SYNCED, show_health);
}
