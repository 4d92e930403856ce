/* The Lease service. Its times are whole seconds. */
#include "ports/etcd/leases.h"

#include "common/base/clock.h"
#include "common/base/secret.h"
#include "ports/etcd/messages.h"
#include "ports/etcd/outlook.h"
#include "ports/etcd/search.h"
#include "ports/etcd/services.h"

/* etcd's limit. Baton grants what it can of that, and says how much. */
#define MAX_ASKED_SECONDS 9000000000

static int64_t seconds_of(uint64_t ns)
{
    return (int64_t)(ns / SECOND);
}

/* A lease of libbaton's can be shorter than a second, and zero would mean that it has ended. */
static int64_t granted_seconds(uint64_t ttl_ns)
{
    return seconds_of(max_u64(ttl_ns, SECOND));
}

/* The time of day, seven random bits in case that was set back, and the member. */
int64_t leases_draw_id(void)
{
    static uint64_t latest_us;
    latest_us = max_u64(latest_us + 1, clock_wall_us());
    uint64_t chance = secret_draw().key[0] & 0x7fU;
    return (int64_t)((latest_us << 11 | chance << 4 | (unsigned)etcd_host.place->self) & INT64_MAX);
}

static void tell_ttl(struct call *call, const struct operation *operation, int64_t id)
{
    Etcd__Header header = outlook_header(leader_revision(operation));
    Etcd__LeaseResponse response = ETCD__LEASE_RESPONSE__INIT;
    response.header = &header;
    response.id = id;
    if (operation->outcome.verdict.code == KV_OK)
        response.ttl = granted_seconds(operation->outcome.amount);
    call_send(call, &response.base);
}

static void on_granted(struct call *call, const struct operation *operation)
{
    if (leader_refused(call, operation))
        return;
    tell_ttl(call, operation, ((const struct kv_order *)operation->payload)->arguments.number);
    call_finish(call, SUCCESS);
}

void leases_grant(struct call *call, const ProtobufCMessage *request)
{
    const Etcd__GrantRequest *grant = (const void *)request;
    if (call_fails(call, grant->ttl > MAX_ASKED_SECONDS ? FAILURE_TTL_TOO_LARGE : SUCCESS))
        return;
    uint64_t ttl_ns = min_u64((uint64_t)(grant->ttl > 0 ? grant->ttl : 1) * SECOND, KV_MAX_TTL_NS);
    int64_t id = grant->id != 0 ? grant->id : leases_draw_id();
    leader_order(call, kv_encode_order(KV_GRANT, id, ttl_ns), on_granted);
}

void leases_revoke(struct call *call, const ProtobufCMessage *request)
{
    leader_order(call, kv_encode_order(KV_REVOKE, ((const Etcd__Lease *)request)->id, 0),
                 leader_conclude);
}

/* Renewals. The stream's state is how many are in flight. */

void leases_resume_renewals(struct call *call)
{
    const size_t *in_flight = call->state;
    if (call->has_all_input && *in_flight == 0)
        call_finish(call, SUCCESS);
    else
        call_pause(call, *in_flight >= ETCD_MAX_STREAM_RENEWALS || !call_is_being_read(call));
}

static void on_renewed(struct call *call, const struct operation *operation)
{
    --*(size_t *)call->state;
    tell_ttl(call, operation, operation->request.keys.lease);
    leases_resume_renewals(call);
}

void leases_renew(struct call *call, const ProtobufCMessage *request)
{
    if (call->state == NULL)
        call->state = ARENA_NEW(&call->arena, size_t, {0});
    ++*(size_t *)call->state;
    leader_question(call, KEYS_RENEW, ((const Etcd__Lease *)request)->id, on_renewed);
    leases_resume_renewals(call);
}

/* A lease's time and keys */

struct inquiry {
    struct search search; /* first, so that its callback can find the rest */
    struct kv_pager pager;
    Etcd__TimeToLiveResponse response;
};

static void answer_inquiry(struct inquiry *inquiry, bool exists, int64_t revision)
{
    Etcd__Header header = outlook_header(revision);
    Etcd__TimeToLiveResponse *response = &inquiry->response;
    response->header = &header;
    if (!exists) {
        response->ttl = -1;
        response->grantedttl = 0;
        response->n_keys = 0;
    }
    call_respond(inquiry->search.call, &response->base);
}

static void on_time_left(struct call *call, const struct operation *operation)
{
    struct inquiry *inquiry = call->state;
    inquiry->response.ttl = seconds_of(operation->outcome.amount);
    answer_inquiry(inquiry, operation->outcome.verdict.code == KV_OK, leader_revision(operation));
}

static void on_keys(struct search *search, const struct kv_answer *answer)
{
    struct inquiry *inquiry = (struct inquiry *)search;
    Etcd__TimeToLiveResponse *response = &inquiry->response;
    struct arena *arena = &search->call->arena;
    if (answer->code == KV_NO_LEASE) {
        answer_inquiry(inquiry, false, answer->latest);
        return;
    }
    if (!search_turn_page(search, &inquiry->pager, answer))
        return;
    response->grantedttl = granted_seconds(answer->total);
    for (const struct kv_item *item; (item = kv_pager_next(&inquiry->pager)) != NULL;) {
        response->keys =
            arena_grow(arena, response->keys, response->n_keys, sizeof *response->keys);
        response->keys[response->n_keys++] =
            (ProtobufCBinaryData){item->key_length, arena_copy(arena, item + 1, item->key_length)};
    }
    if (inquiry->pager.is_over)
        leader_question(search->call, KEYS_TIME_LEFT, response->id, on_time_left);
    else if (!call_is_overdrawn(search->call))
        search_page(search, &inquiry->pager);
}

void leases_time_to_live(struct call *call, const ProtobufCMessage *request)
{
    const Etcd__TimeToLiveRequest *asked = (const void *)request;
    struct kv_query query = {.kind = KV_QUERY_LEASE,
                             .flags = asked->keys ? KV_KEYS_ONLY : KV_COUNT_ONLY,
                             .number = asked->id};
    struct inquiry *inquiry = ARENA_NEW(&call->arena, struct inquiry,
                                        {{call, on_keys, .freshness = FRESH_AS_SYNCED},
                                         {.query = query},
                                         ETCD__TIME_TO_LIVE_RESPONSE__INIT});
    inquiry->response.id = asked->id;
    call->state = inquiry;
    search_page(&inquiry->search, &inquiry->pager);
}

/* All leases */

static void on_leases(struct search *search, const struct kv_answer *answer)
{
    Etcd__LeasesResponse *response = search->call->state;
    struct arena *arena = &search->call->arena;
    struct kv_items items = kv_items_of(answer);
    for (const struct kv_item *item; (item = kv_items_next(&items)) != NULL;) {
        Etcd__Lease *lease = ARENA_NEW(arena, Etcd__Lease, ETCD__LEASE__INIT);
        lease->id = search->query.number = item->lease;
        response->leases = arena_grow(arena, response->leases, response->n_leases, sizeof(void *));
        response->leases[response->n_leases++] = lease;
    }
    if ((answer->flags & KV_MORE) == 0) {
        Etcd__Header header = outlook_header(answer->latest);
        response->header = arena_copy(arena, &header, sizeof header);
        call_respond(search->call, &response->base);
    } else if (!call_is_overdrawn(search->call)) {
        search->query.number++;
        search_start(search);
    }
}

void leases_list(struct call *call, const ProtobufCMessage *request)
{
    (void)request;
    call->state = ARENA_NEW(&call->arena, Etcd__LeasesResponse, ETCD__LEASES_RESPONSE__INIT);
    search_start(ARENA_NEW(&call->arena, struct search,
                           {call, on_leases, FRESH_AS_SYNCED,
                            .query = {.kind = KV_QUERY_LEASES, .number = INT64_MIN}}));
}
