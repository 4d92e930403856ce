#include "member/users/gate.h"

#include "consensus/lineage.h"
#include "consensus/message.h"

/* Closing ends every user's connections, so a member that is just behind gets this long. */
#define GRACE_NS SECOND

struct users_message {
    struct message_head head;
    struct users_word word;
};

void users_gate_receive(struct users_gate *gate, int peer, const void *bytes, size_t length)
{
    struct users_message message;
    if (!message_take(&message, sizeof message, bytes, length))
        return;
    gate->heard[peer] = message.word;
    context_ready(gate->context, WORK_ROLE);
}

void users_gate_on_link_up(struct users_gate *gate, int peer)
{
    gate->heard[peer] = gate->told[peer] = (struct users_word){0};
}

static struct users_word own_word(const struct users_gate *gate)
{
    const struct log *log = gate->context->log;
    if (!users_are_named(log))
        return (struct users_word){0};
    uint64_t id = users_id_in(log_committed_registry(log));
    return (struct users_word){lineage_of(log).era, log->commit.position, id,
                               gate->is_open && gate->shown_id == id};
}

static uint16_t trusted_peers(const struct cluster_view *view)
{
    return view_live_peers(view) & ~view_standing(view, STANDING_FORKED);
}

static void gather_news(struct users_gate *gate, struct users_word own)
{
    if (gate->news.era != own.era)
        gate->news = (struct users_word){.era = own.era};
    FOR_MEMBERS (peer, trusted_peers(gate->context->view)) {
        if (gate->heard[peer].era == own.era && gate->heard[peer].position > gate->news.position)
            gate->news = gate->heard[peer];
    }
}

/* After a restart, the log may have a change that had committed before it. */
static bool is_outdated(const struct users_gate *gate, struct users_word own)
{
    const struct context *context = gate->context;
    return !replica_may_serve(context->replica) ||
           (gate->news.position > own.position && gate->news.id != own.id) ||
           (!gate->has_been_current && users_id_in(log_latest_registry(context->log)) != own.id);
}

/* One that has yet to commit in its epoch may not know of the latest change itself. */
static bool has_leader(const struct context *context)
{
    int leader = epoch_owner(context->leader_epoch);
    return leader == context->settings.self ? replica_established(context->replica)
                                            : leader != NO_MEMBER;
}

/* A leader with no users says so only to those that have some. */
static bool leader_agrees(const struct users_gate *gate, struct users_word own)
{
    const struct context *context = gate->context;
    int leader = epoch_owner(context->leader_epoch);
    return has_leader(context) &&
           (leader == context->settings.self || gate->heard[leader].id == own.id);
}

/* With no leader, a member that has just started first leaves its peers time to speak. */
static bool may_show(const struct users_gate *gate, struct users_word own)
{
    const struct context *context = gate->context;
    if (MUTATED("outdated-users-are-shown"))
        return true;
    if (is_outdated(gate, own))
        return false;
    if (own.id == NO_USERS_ID || leader_agrees(gate, own))
        return true;
    return !has_leader(context) &&
           (gate->has_been_current || context->now_ns - gate->opened_ns >= GRACE_NS);
}

static void show(struct users_gate *gate, const struct users *users, uint64_t id)
{
    const struct member_host *host = &gate->context->host;
    bool is_news = gate->is_open != (users != NULL) || gate->shown_id != id;
    gate->is_open = users != NULL;
    gate->shown_id = id;
    gate->doubted_ns = 0;
    if (is_news && host->show_users != NULL)
        host->show_users(host->context, users);
}

static void doubt(struct users_gate *gate)
{
    struct context *context = gate->context;
    if (gate->doubted_ns == 0)
        gate->doubted_ns = context->now_ns;
    if (gate->has_been_current && context->now_ns - gate->doubted_ns < GRACE_NS)
        return;
    if (gate->shown_id != NO_USERS_ID)
        context_note(context, "this member's users may be out of date, so none can log in here "
                              "until it has caught up");
    show(gate, NULL, NO_USERS_ID);
}

/* A cluster that has no users sends no word. */
static void tell(struct users_gate *gate, int peer, struct users_word own)
{
    struct users_word *told = &gate->told[peer];
    bool is_news = told->position == 0 || told->era != own.era || told->id != own.id ||
                   told->is_shown != own.is_shown;
    bool matters =
        own.id != NO_USERS_ID || told->id != NO_USERS_ID || gate->heard[peer].id != NO_USERS_ID;
    struct users_message message = {{.kind = MESSAGE_USERS}, own};
    if (is_news && matters && context_send(gate->context, peer, &message, sizeof message))
        *told = own;
}

void users_gate_tend(struct users_gate *gate)
{
    struct users_word own = own_word(gate);
    const struct users *users = users_table_loaded(gate->table);
    gather_news(gate, own);
    if (users != NULL && may_show(gate, own)) {
        show(gate, users, own.id);
        gate->has_been_current |= leader_agrees(gate, own);
    } else if (gate->is_open) {
        doubt(gate);
    }
    own = own_word(gate);
    FOR_MEMBERS (peer, own.position != 0 ? view_live_peers(gate->context->view) : 0)
        tell(gate, peer, own);
}

uint16_t users_gate_lagging(const struct users_gate *gate, uint64_t position)
{
    const struct cluster_view *view = gate->context->view;
    struct users_word own = own_word(gate);
    uint16_t lagging = own.is_shown ? 0 : member_bit(view->self);
    FOR_MEMBERS (peer, trusted_peers(view)) {
        const struct users_word *word = &gate->heard[peer];
        bool has_it = word->id == own.id || (word->era == own.era && word->position >= position);
        if (!has_it || (word->id != NO_USERS_ID && !word->is_shown))
            lagging |= member_bit(peer);
    }
    return lagging;
}
