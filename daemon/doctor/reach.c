/* Whether each member's name resolves, and its ports for peers and for clients answer. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/config/address.h"
#include "daemon/doctor/checks.h"
#include "daemon/doctor/ports.h"
#include "net/listener.h"

#define PATIENCE_NS (3 * SECOND)
#define MAX_ADDRESSES 16

enum door {
    DOOR_PEERS,
    DOOR_CLIENTS,
    DOORS,
};

struct call {
    const struct config_member *member;
    struct sockaddr_storage address;
};

/* All at once, so that many silent hosts take no longer than one. Call C has DOORS knocks. */
struct round {
    struct call calls[MAX_MEMBERS];
    size_t call_count;
    struct pollfd knocks[MAX_MEMBERS * DOORS]; /* the descriptor is -1 once it is over */
    int causes[MAX_MEMBERS * DOORS];           /* errno values */
};

static void end_knock(struct round *round, size_t knock, int cause)
{
    round->causes[knock] = cause;
    if (round->knocks[knock].fd >= 0)
        close(round->knocks[knock].fd);
    round->knocks[knock].fd = -1;
}

/*
 * Holds back the handshake's last packet and closes with a reset. So the member's kernel answers,
 * but the member sees no connection, and has nothing to log.
 */
static void begin_knock(struct round *round, size_t knock, const struct sockaddr_storage *from,
                        struct sockaddr_storage to)
{
    int fd = socket(to.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    round->knocks[knock] = (struct pollfd){.fd = fd, .events = POLLOUT};
    if (fd < 0) {
        end_knock(round, knock, errno);
        return;
    }
    (void)setsockopt(fd, IPPROTO_TCP, TCP_QUICKACK, &(int){0}, sizeof(int));
    (void)setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                     sizeof(struct linger));
    /* From the member's own address, as its daemon calls: a firewall may tell them apart. */
    if (from != NULL && from->ss_family == to.ss_family)
        (void)ports_bind(fd, from, 0);
    const struct sockaddr *place = (const struct sockaddr *)&to;
    if (connect(fd, place, socket_address_length(place)) != 0 && errno != EINPROGRESS)
        end_knock(round, knock, errno);
}

static void await_knocks(struct round *round)
{
    size_t count = round->call_count * DOORS;
    uint64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
    for (bool waiting = true; waiting;) {
        uint64_t left_ns = deadline_ns - min_u64(deadline_ns, clock_now_ns());
        waiting = false;
        for (size_t i = 0; i < count; i++) {
            int cause = ETIMEDOUT;
            bool over = poll(&round->knocks[i], 1, 0) > 0;
            if (over)
                (void)getsockopt(round->knocks[i].fd, SOL_SOCKET, SO_ERROR, &cause,
                                 &(socklen_t){sizeof cause});
            if (round->knocks[i].fd >= 0 && (over || left_ns == 0))
                end_knock(round, i, cause);
            waiting = waiting || round->knocks[i].fd >= 0;
        }
        if (waiting)
            (void)poll(round->knocks, count, (int)(left_ns / MILLISECOND) + 1);
    }
}

static void resolve(struct visit *visit, struct round *round, const struct config_member *member,
                    const struct sockaddr_storage *from)
{
    struct sockaddr_storage addresses[MAX_ADDRESSES];
    struct error error;
    int count = address_resolve(member, addresses, MAX_ADDRESSES, &error);
    if (count < 0) {
        report_failure(topic_of(visit, "reach", member->index),
                       "correct the name, add it to DNS or /etc/hosts, or write its address", "%s",
                       error.text);
        return;
    }
    int chosen = 0;
    for (int i = count - 1; from != NULL && i >= 0; i--)
        if (addresses[i].ss_family == from->ss_family)
            chosen = i;
    round->calls[round->call_count++] = (struct call){member, addresses[chosen]};
}

static void judge(struct visit *visit, const struct call *call, const int causes[DOORS])
{
    struct topic topic = topic_of(visit, "reach", call->member->index);
    int client_port = call->member->port + CLIENT_PORT_OFFSET;
    char place[ADDRESS_TEXT_BYTES];
    address_format((const struct sockaddr *)&call->address, place, sizeof place);
    if (causes[DOOR_PEERS] == ECONNREFUSED)
        report_warning(topic, "start batond there; if it runs, look for a firewall that rejects",
                       "the host is up, but nothing listens at %s", place);
    else if (causes[DOOR_PEERS] != 0)
        report_failure(topic,
                       "check the address, that the host is up, and that no firewall drops the "
                       "member's port or the three after it",
                       "no answer from %s: %s", place, strerror(causes[DOOR_PEERS]));
    else if (causes[DOOR_CLIENTS] != 0)
        report_warning(topic, "open that port in the firewall, and see the member's log",
                       "%s answers peers, but port %d does not answer clients: %s", place,
                       client_port, strerror(causes[DOOR_CLIENTS]));
    else
        report_ok(topic, "%s answers peers, and port %d clients", place, client_port);
}

static bool is_stopped_here(const struct visit *visit, int index)
{
    for (size_t i = 0; i < visit->patient_count; i++)
        if (visit->patients[i].index == index)
            return visit->patients[i].presence == PRESENCE_STOPPED;
    return false;
}

void check_reach(struct visit *visit)
{
    const struct config *config = &visit->config;
    const struct sockaddr_storage *from =
        visit->patient_count > 0 ? &visit->patients[0].address : NULL;
    struct round round = {0};
    /* Names first: a slow resolver must not leave a knock waiting until it completes. */
    for (size_t i = 0; i < config->member_count; i++)
        if (!is_stopped_here(visit, config->members[i].index))
            resolve(visit, &round, &config->members[i], from);
    for (size_t i = 0; i < round.call_count; i++) {
        const struct call *call = &round.calls[i];
        begin_knock(&round, i * DOORS + DOOR_PEERS, from, call->address);
        begin_knock(&round, i * DOORS + DOOR_CLIENTS, from,
                    address_with_port(&call->address, call->member->port + CLIENT_PORT_OFFSET));
    }
    await_knocks(&round);
    for (size_t i = 0; i < round.call_count; i++)
        judge(visit, &round.calls[i], &round.causes[i * DOORS]);
}
