#include "fabric/verbs/call.h"

#include <string.h>
#include <sys/random.h>

#include "common/base/clock.h"

#define RESOLVE_MS 2000

/* Long enough for the manager to repeat a lost request once, which it does after 4.3 s. */
#define PATIENCE_S 6

/* Reasons for a rejection, from the InfiniBand specification. */
#define REJECTED_NO_LISTENER 8
#define REJECTED_BY_PROGRAM 28

int verbs_call_invite(struct verbs_call *call, const struct verbs_manager *manager,
                      struct error *error)
{
    struct verbs_invitation *invitation = &call->invitation;
    if (getrandom(invitation, sizeof *invitation, 0) != sizeof *invitation)
        return error_system(error, "cannot draw a token");
    invitation->header = verbs_header_of(VERBS_WIRE_INVITATION);
    invitation->listener = verbs_manager_address(manager);
    call->expected = true;
    return 0;
}

int verbs_call_dial(struct verbs_call *call, const struct verbs_manager *manager,
                    struct error *error)
{
    struct verbs_address own = verbs_manager_address(manager);
    own.port = 0;
    struct sockaddr_storage from = verbs_address_for_socket(&own, &manager->address);
    struct sockaddr_storage to = verbs_address_for_socket(&call->invitation.listener, &from);
    if (rdma_create_id(manager->channel, &call->id, NULL, RDMA_PS_TCP) != 0 ||
        rdma_resolve_addr(call->id, (struct sockaddr *)&from, (struct sockaddr *)&to, RESOLVE_MS))
        return error_system(error, "cannot look for the peer's address");
    call->deadline_ns = clock_now_ns() + PATIENCE_S * SECOND;
    return 0;
}

/* Takes the same time wherever the tokens differ. */
static bool is_from_peer(const struct verbs_call *call, const struct verbs_cm_event *cm_event,
                         const struct verbs_token *token)
{
    uint64_t difference =
        (cm_event->token.words[0] ^ token->words[0]) | (cm_event->token.words[1] ^ token->words[1]);
    return difference == 0 && cm_event->pair_number == call->peer_pair_number;
}

bool verbs_call_owns(const struct verbs_call *call, const struct verbs_cm_event *cm_event)
{
    if (cm_event->kind == RDMA_CM_EVENT_CONNECT_REQUEST)
        return call->expected && is_from_peer(call, cm_event, &call->invitation.request);
    return cm_event->id == call->id;
}

static struct rdma_conn_param offer(const struct verbs_call *call, const struct verbs_token *token)
{
    return (struct rdma_conn_param){
        .private_data = token,
        .private_data_len = sizeof *token,
        .responder_resources = 1,
        .initiator_depth = 1,
        .retry_count = VERBS_RETRIES,
        .rnr_retry_count = VERBS_RNR_RETRIES,
        .qp_num = call->own_pair_number,
    };
}

static int take_course(struct verbs_call *call, struct error *error)
{
    struct ibv_qp_attr bound = {.qp_state = IBV_QPS_INIT};
    struct ibv_qp_attr connected = {.qp_state = IBV_QPS_RTR};
    int mask = 0;
    if (rdma_init_qp_attr(call->id, &bound, &mask) != 0 ||
        rdma_init_qp_attr(call->id, &connected, &mask) != 0)
        return error_system(error, "cannot read the path to the peer");
    call->record =
        (struct verbs_path_record){connected.ah_attr, connected.path_mtu, bound.pkey_index};
    call->has_course = true;
    return 0;
}

static int send_request(struct verbs_call *call, struct error *error)
{
    struct rdma_conn_param request = offer(call, &call->invitation.request);
    return rdma_connect(call->id, &request) == 0 ? 0 : error_system(error, "cannot call the peer");
}

static int take_request(struct verbs_call *call, const struct verbs_cm_event *cm_event,
                        struct error *error)
{
    call->id = cm_event->id;
    call->expected = false;
    if (take_course(call, error) != 0)
        return -1;
    struct rdma_conn_param response = offer(call, &call->invitation.response);
    return rdma_accept(call->id, &response) == 0 ? 0 : error_system(error, "cannot accept a call");
}

static int take_response(struct verbs_call *call, const struct verbs_cm_event *cm_event,
                         struct error *error)
{
    if (!is_from_peer(call, cm_event, &call->invitation.response))
        return error_set(error, "the call was answered without the peer's token");
    if (take_course(call, error) != 0)
        return -1;
    call->deadline_ns = 0;
    return rdma_establish(call->id) == 0 ? 0 : error_system(error, "cannot confirm the call");
}

static int report_rejection(int reason, struct error *error)
{
    if (reason == REJECTED_NO_LISTENER)
        return error_set(error, "the call was rejected: nothing listens on the peer's RDMA port");
    if (reason == REJECTED_BY_PROGRAM)
        return error_set(error, "the call was rejected by the program on the peer's RDMA port");
    return error_set(error, "the call was rejected, for InfiniBand's reason %d", reason);
}

static int report(const char *what, int status, struct error *error)
{
    if (status < 0)
        return error_set(error, "%s: %s", what, strerror(-status));
    return error_set(error, "%s", what);
}

int verbs_call_advance(struct verbs_call *call, const struct verbs_cm_event *cm_event,
                       struct error *error)
{
    switch (cm_event->kind) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        if (rdma_resolve_route(call->id, RESOLVE_MS) != 0)
            return error_system(error, "cannot look for a route to the peer");
        return 0;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        return send_request(call, error);
    case RDMA_CM_EVENT_CONNECT_REQUEST:
        return take_request(call, cm_event, error);
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
        return take_response(call, cm_event, error);
    case RDMA_CM_EVENT_ADDR_ERROR:
        return report("the peer's address was not found", cm_event->status, error);
    case RDMA_CM_EVENT_ROUTE_ERROR:
        return report("no route to the peer was found", cm_event->status, error);
    case RDMA_CM_EVENT_CONNECT_ERROR:
        return report("the call could not be completed", cm_event->status, error);
    case RDMA_CM_EVENT_UNREACHABLE:
        return report("the peer is unreachable", cm_event->status, error);
    case RDMA_CM_EVENT_REJECTED:
        return report_rejection(cm_event->status, error);
    case RDMA_CM_EVENT_DISCONNECTED:
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
        return error_set(error, "the peer hung up");
    case RDMA_CM_EVENT_ESTABLISHED:    /* the caller also says so over the set-up channel */
    case RDMA_CM_EVENT_DEVICE_REMOVAL: /* these two end every link, and never come to a call */
    case RDMA_CM_EVENT_ADDR_CHANGE:
    case RDMA_CM_EVENT_MULTICAST_JOIN:
    case RDMA_CM_EVENT_MULTICAST_ERROR:
    default:
        return 0;
    }
}

int verbs_call_check(const struct verbs_call *call, uint64_t now_ns, struct error *error)
{
    if (call->deadline_ns != 0 && now_ns >= call->deadline_ns)
        return error_set(error, "the call had no answer in %d s", PATIENCE_S);
    return 0;
}

void verbs_call_close(struct verbs_call *call)
{
    if (call->id != NULL)
        rdma_destroy_id(call->id);
    *call = (struct verbs_call){0};
}
