/*
 * A watcher reads the leader's epoch and the pulse from its members' pages.
 *
 * A leader that wakes from a freeze shows its old epoch for a moment. So before it says that its
 * own member leads, the watcher has a barrier answered in that epoch, which takes a majority.
 */
#include "client/watcher.h"

#include <stdlib.h>

#include "client/progress.h"
#include "common/base/clock.h"
#include "common/wire/member.h"

#define NOT_SHOWN_YET ((uint64_t)1 << 63) /* a flag that is never given out */

static const struct baton_leadership no_leader = {.leader = BATON_NOBODY};

struct baton_watcher {
    struct baton client; /* first, so that a goal can find the rest */
    uint16_t own_members;
    uint16_t maybe_own;                /* their sockets answer, and the name service has yet to */
    uint32_t followed;                 /* the dialer's, when those were found */
    struct baton_leadership seen;      /* in the pages, at the latest look */
    struct baton_leadership confirmed; /* by a barrier, since `seen` last changed */
    struct baton_leadership given;
    bool may_give; /* false until the first state is known */
    bool has_given;

    bool reserves; /* its barriers are reservations */
    struct reservation reservation;
    uint64_t repeat_at_ns;
    bool is_denied;                   /* its role allows none, and the handle's message says so */
    enum reservation_verdict verdict; /* in the confirmed epoch */
};

static void find_own_members(struct baton_watcher *watcher)
{
    struct dialer *dialer = &watcher->client.dialer;
    watcher->followed = dialer->followed;
    if (dialer->pinned != NO_MEMBER) {
        watcher->own_members = member_bit(dialer->pinned);
        return;
    }
    uint16_t at_sockets = 0;
    FOR_TRANSPORTS (transport, dialer) {
        if (transport->endpoint.here)
            at_sockets |= member_bit(transport->link.member);
    }
    const struct survey *survey = directory_survey(&dialer->directory, clock_now_ns());
    /* Behind NAT, no listed address is this host's. */
    watcher->own_members = survey->here | (dialer->config->listen[0] != '\0' ? at_sockets : 0);
    watcher->maybe_own = survey->unanswered & at_sockets & ~watcher->own_members;
}

enum baton_code baton_watcher_open(const struct baton_options *options,
                                   struct baton_watcher **watcher)
{
    if (watcher == NULL)
        return BATON_INVALID;
    *watcher = calloc(1, sizeof **watcher);
    if (*watcher == NULL)
        return BATON_NO_RESOURCES;
    struct baton *client = &(*watcher)->client;
    client->watching = true;
    return handle_open(client, options);
}

void baton_watcher_close(struct baton_watcher *watcher)
{
    if (watcher != NULL)
        handle_close(&watcher->client);
    free(watcher);
}

const char *baton_watcher_message(const struct baton_watcher *watcher)
{
    return baton_message(watcher != NULL ? &watcher->client : NULL);
}

int baton_watcher_fd(struct baton_watcher *watcher)
{
    return baton_fd(watcher != NULL ? &watcher->client : NULL);
}

void watcher_reserve(struct baton_watcher *watcher, struct reservation reservation)
{
    watcher->reserves = true;
    watcher->reservation = reservation;
}

enum reservation_verdict watcher_verdict(const struct baton_watcher *watcher)
{
    bool is_judged = watcher->given.epoch != 0 && watcher->given.epoch == watcher->confirmed.epoch;
    return is_judged ? watcher->verdict : RESERVATION_LATE;
}

static bool differ(const struct baton_leadership *a, const struct baton_leadership *b)
{
    return a->epoch != b->epoch || a->flags != b->flags;
}

/* A member greets a moment before it first writes to the page. */
static bool is_blank(const struct link *link)
{
    return link->state == LINK_UP && !link->silent && link->pulse == 0 && link->epoch == 0;
}

static bool awaits_page_of(const struct route *route, int member)
{
    for (size_t i = 0; i < route->link_count; i++) {
        if (route->links[i]->member == member)
            return is_blank(route->links[i]);
    }
    return false;
}

/* Until the list comes, nothing tells whether such a leader is on this host. */
static bool is_unheard_of(const struct dialer *dialer, int leader)
{
    const struct link *best = dialer->route->best;
    return leader != NO_MEMBER && !has_member(dialer->wanted, leader) &&
           (best->owes_list || dialer_wants_list(dialer, best));
}

/* Only the leader's own page can say that it leads here: the others' outlast its death. */
static struct baton_leadership look(const struct baton_watcher *watcher)
{
    const struct link *link = watcher->client.session.route.best;
    if (link == NULL || link->state != LINK_UP || link->silent || link_is_forked(link))
        return (struct baton_leadership){.leader = BATON_NOBODY, .flags = BATON_NO_CONTACT};
    int leader = epoch_owner(link->epoch);
    bool is_own = has_member(watcher->own_members, leader);
    if (is_blank(link) || is_unheard_of(&watcher->client.dialer, leader) ||
        has_member(watcher->maybe_own, leader) ||
        (is_own && awaits_page_of(&watcher->client.session.route, leader)))
        return (struct baton_leadership){.leader = BATON_NOBODY, .flags = NOT_SHOWN_YET};
    if (leader == NO_MEMBER || (is_own && leader != link->member))
        return no_leader;
    return (struct baton_leadership){
        .leader = leader, .epoch = link->epoch, .flags = is_own ? BATON_LEADS_HERE : 0};
}

static bool has_barrier(const struct baton *client)
{
    return client->session.pipeline.submitted > 0;
}

static bool has_news(const struct baton *client)
{
    const struct baton_watcher *watcher = (const struct baton_watcher *)client;
    struct baton_leadership now = look(watcher);
    return differ(&now, &watcher->seen) || watcher->followed != client->dialer.followed ||
           (client->dialer.pinned == NO_MEMBER &&
            survey_has_news(&client->dialer.directory.survey)) ||
           (has_barrier(client) && progress_settled(client));
}

static void confirm(struct baton_watcher *watcher, uint64_t answer)
{
    if (watcher->reserves && answer == RESERVATION_LATE)
        return;
    watcher->confirmed = watcher->seen;
    if (!watcher->reserves) {
        watcher->confirmed.commit = answer;
        return;
    }
    watcher->verdict = (enum reservation_verdict)answer;
    if (answer != RESERVATION_GRANTED)
        watcher->confirmed.flags = 0;
}

static void ask_when_due(struct baton_watcher *watcher)
{
    struct baton *client = &watcher->client;
    bool must_repeat = watcher->reserves && clock_now_ns() >= watcher->repeat_at_ns;
    if (has_barrier(client) || watcher->is_denied ||
        (watcher->confirmed.epoch == watcher->seen.epoch && !must_repeat))
        return;
    struct request request = {.kind = REQUEST_BARRIER};
    if (watcher->reserves) {
        request.barrier.question = BARRIER_RESERVE;
        request.barrier.epoch = watcher->seen.epoch;
        request.length = sizeof watcher->reservation;
        watcher->repeat_at_ns = clock_now_ns() + RESERVATION_REPEAT_NS;
    }
    session_submit(&client->session, handle_prepare(client, request, &watcher->reservation));
}

/* Brings the watcher up to date, and gives what can be vouched for. */
static struct baton_leadership review(struct baton_watcher *watcher)
{
    struct baton *client = &watcher->client;
    find_own_members(watcher);
    struct baton_leadership now = look(watcher);
    if (differ(&now, &watcher->seen))
        watcher->confirmed = no_leader;
    watcher->seen = now;
    if (has_barrier(client) && progress_settled(client)) {
        const struct operation *operation = pipeline_pop(&client->session.pipeline);
        if (outcome_code(operation) == BATON_OK && operation->outcome.epoch == now.epoch)
            confirm(watcher, operation->outcome.value);
        if (outcome_code(operation) == BATON_DENIED) {
            handle_explain(client, BATON_DENIED, operation->failure);
            watcher->is_denied = true;
        }
        watcher->may_give = true;
    }
    if (now.flags == NOT_SHOWN_YET)
        return watcher->given.flags == BATON_NO_CONTACT ? watcher->given : no_leader;
    if (now.flags != BATON_LEADS_HERE) {
        watcher->may_give = true;
        return now;
    }
    ask_when_due(watcher);
    return watcher->confirmed;
}

enum baton_code baton_watcher_next(struct baton_watcher *watcher, uint64_t wait_ns,
                                   const struct baton_leadership **leadership)
{
    if (watcher == NULL || !handle_is_open(&watcher->client))
        return BATON_INVALID;
    struct baton *client = &watcher->client;
    if (leadership == NULL)
        return handle_fail(client, BATON_INVALID, "there is nowhere to put the state");
    uint64_t until_ns = time_after(clock_now_ns(), wait_ns);
    progress_look(client);
    for (;;) {
        struct baton_leadership state = review(watcher);
        if (watcher->is_denied)
            return BATON_DENIED;
        if (watcher->may_give && (!watcher->has_given || differ(&state, &watcher->given))) {
            watcher->given = state;
            break;
        }
        if (!progress_until(client, has_news, time_left(until_ns, clock_now_ns())))
            return BATON_AGAIN;
    }
    watcher->has_given = true;
    watcher->given.fence =
        watcher->given.flags == BATON_LEADS_HERE ? watcher->given.epoch : BATON_NO_EPOCH;
    if (watcher->given.flags == BATON_NO_CONTACT)
        handle_explain(client,
                       route_is_forked(&client->session.route) ? BATON_FORKED : BATON_UNREACHABLE,
                       route_obstacle(&client->session.route));
    *leadership = &watcher->given;
    return BATON_OK;
}
