/* What happens between a call on the simulated fabric and its effect at the other end. */
#include <stdlib.h>
#include <string.h>

#include "common/wire/member.h"
#include "tests/sim/network.h"

struct parcel *parcel_new(enum fabric_event_kind kind, int peer, const void *bytes, size_t length)
{
    struct parcel *parcel = malloc(sizeof *parcel + length);
    if (parcel == NULL)
        abort();
    *parcel = (struct parcel){.event = {kind, peer, 0, parcel->bytes, length, "a simulated fault"}};
    if (length > 0)
        memcpy(parcel->bytes, bytes, length);
    return parcel;
}

void parcel_push(struct parcel_list *list, struct parcel *parcel)
{
    parcel->next = NULL;
    *(list->count++ == 0 ? &list->head : &list->tail->next) = parcel;
    list->tail = parcel;
}

struct parcel *parcel_pop(struct parcel_list *list)
{
    struct parcel *parcel = list->head;
    list->head = parcel->next;
    list->count--;
    return parcel;
}

void parcel_deliver(struct sim_end *end, struct parcel *parcel)
{
    struct network *network = end->port->network;
    parcel->era = end->era;
    parcel_push(&end->inbox, parcel);
    end->port->with_mail |= member_bit(end->peer);
    if (network->on_mail != NULL)
        network->on_mail(network->context, end->port->host);
}

static struct agenda *agenda_of(const struct sim_end *end)
{
    return end->port->network->agenda;
}

static bool is_cut(const struct sim_end *end, enum lane lane)
{
    return (end->cut >> lane & 1U) != 0;
}

static void carry_messages(struct sim_end *end)
{
    while (end->outbox.count > 0 && is_joined(end) && !is_cut(end, LANE_MESSAGES)) {
        parcel_deliver(far_end(end), parcel_pop(&end->outbox));
        if (end->outbox.count > 0 && one_in(agenda_of(end), 4)) {
            transit_begin(end, LANE_MESSAGES);
            return;
        }
    }
}

static void carry_read(struct sim_end *end)
{
    const struct sim_end *far = far_end(end);
    if (!end->reading || is_cut(far, LANE_READS))
        return;
    if (far->port->marked) {
        parcel_deliver(end, parcel_new(FABRIC_CRASHED, end->peer, NULL, 0));
    } else if (is_joined(end)) {
        struct parcel *beat =
            parcel_new(FABRIC_BEAT, end->peer, far->port->beat, FABRIC_BEAT_BYTES);
        if (one_in(agenda_of(end), end->port->network->weather.torn_beat_odds))
            beat->bytes[draw_below(agenda_of(end), FABRIC_BEAT_BYTES)] ^= 0x10U;
        parcel_deliver(end, beat);
    }
}

/* Each fragment on its way lands now, or not, by the toss of a coin. True if any is left. */
static bool land_fragments(struct sim_end *end)
{
    struct sim_port *target = far_end(end)->port;
    bool allowed = target->open && target->holder == end->port->index && target->key == end->key;
    bool all = one_in(agenda_of(end), 2);
    bool left = false;
    for (uint64_t i = end->first_write; i < end->next_write; i++) {
        struct sim_write *write = &end->writes[i % SIM_WRITES];
        write->refused |= !allowed && write->unlanded > 0;
        if (write->refused)
            return left;
        for (size_t k = write->unlanded; k > 0; k--) {
            struct piece *fragment = &write->fragments[k - 1];
            if (!all && one_in(agenda_of(end), 2))
                continue;
            memcpy(target->granted + fragment->offset, fragment->source, fragment->length);
            end->port->source_changed |=
                target->granted[fragment->offset] != write->first_bytes[k - 1];
            *fragment = write->fragments[--write->unlanded];
            write->first_bytes[k - 1] = write->first_bytes[write->unlanded];
        }
        left |= write->unlanded > 0;
    }
    return left;
}

void transit_land_some(struct sim_end *end)
{
    if (end->first_write != end->next_write && !is_cut(end, LANE_WRITES))
        land_fragments(end);
}

static void carry_writes(struct sim_end *end)
{
    if (end->first_write == end->next_write || is_cut(end, LANE_WRITES))
        return;
    if (land_fragments(end))
        transit_begin(end, LANE_WRITES);
    transit_begin(end, LANE_COMPLETIONS);
}

static void carry_completions(struct sim_end *end)
{
    if (is_cut(far_end(end), LANE_COMPLETIONS))
        return;
    uint64_t token = 0;
    bool failed = false;
    for (; end->first_write < end->next_write; end->first_write++) {
        const struct sim_write *write = &end->writes[end->first_write % SIM_WRITES];
        failed = write->refused ||
                 one_in(agenda_of(end), end->port->network->weather.lost_completion_odds);
        if (failed || write->unlanded > 0)
            break;
        token = max_u64(token, write->token);
    }
    if (token != 0) {
        struct parcel *written = parcel_new(FABRIC_WRITTEN, end->peer, NULL, 0);
        written->event.token = token;
        parcel_deliver(end, written);
    }
    if (failed) {
        end->key = 0;
        end->first_write = end->next_write;
        parcel_deliver(end, parcel_new(FABRIC_WRITE_FAILED, end->peer, NULL, 0));
    }
}

static void carry(void *subject, uint64_t lane)
{
    static void (*const carriers[LANES])(struct sim_end *) = {carry_messages, carry_read,
                                                              carry_writes, carry_completions};
    struct sim_end *end = subject;
    end->due[lane] = false;
    carriers[lane](end);
}

void transit_begin(struct sim_end *end, enum lane lane)
{
    const struct weather *weather = &end->port->network->weather;
    if (end->due[lane])
        return;
    end->due[lane] = true;
    uint64_t most_ns =
        one_in(agenda_of(end), weather->late_odds) ? weather->late_ns : weather->latency_ns;
    agenda_add(agenda_of(end), draw_between(agenda_of(end), 1, most_ns), carry, end, lane);
}
