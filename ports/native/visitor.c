/* One connection's life, and the turn that it gets whenever something has happened to it. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "ports/native/state.h"

void visitor_refuse(int socket, bool denied, const char *why)
{
    struct network_refusal refusal = {.denied = denied};
    struct network_output output = {0};
    (void)snprintf(refusal.text, sizeof refusal.text, "%.*s", (int)sizeof refusal.text - 1, why);
    network_output_message(&output, NETWORK_REFUSAL, &refusal, sizeof refusal);
    (void)network_output_flush(&output, &(struct net_socket){socket}, NULL);
}

void visitor_open(struct bridge *bridge, uint32_t number, int socket, const struct caller *caller)
{
    struct visitor *visitor = calloc(1, sizeof *visitor);
    if (visitor == NULL || uv_poll_init(bridge->loop, &visitor->poll, socket) != 0) {
        visitor_refuse(socket, false, "it is out of resources");
        free(visitor);
        close(socket);
        return;
    }
    visitor->bridge = bridge;
    visitor->number = number;
    visitor->socket = socket;
    visitor->caller = *caller;
    visitor->poll.data = visitor;
    visitor->arrived_ns = clock_now_ns();
    bridge->visitors[number] = visitor;
    bridge->visitor_count++;

    socket_tune(&(struct net_socket){socket}, &network_tuning);
    visitor_challenge(visitor);
    visitor_serve(visitor, false);
}

static void on_closed(uv_handle_t *poll)
{
    struct visitor *visitor = poll->data;
    close(visitor->socket);
    free(visitor);
}

void visitor_close(struct visitor *visitor)
{
    struct bridge *bridge = visitor->bridge;
    bridge_set_pending(visitor, false);
    datagrams_forget(visitor);
    memory_forget(visitor);
    if (visitor->session != NULL)
        port_session_close(visitor->session);
    bridge->visitors[visitor->number] = NULL;
    bridge->visitor_count--;
    uv_close((uv_handle_t *)&visitor->poll, on_closed);
}

void visitor_expel(struct visitor *visitor, const char *why)
{
    log_nuisance("closed the session of %s: %s", caller_text(&visitor->caller).text, why);
    visitor_close(visitor);
}

static void on_socket(uv_poll_t *poll, int status, int events)
{
    if (status < 0)
        visitor_close(poll->data);
    else
        visitor_serve(poll->data, (events & UV_READABLE) != 0);
}

void visitor_on_news(void *visitor)
{
    visitor_serve(visitor, false);
}

static void await_more(struct visitor *visitor, bool writing)
{
    int events = (visitor->paused ? 0 : UV_READABLE) | (writing ? UV_WRITABLE : 0);
    if (events != visitor->watched)
        uv_poll_start(&visitor->poll, events, on_socket);
    visitor->watched = events;
    bridge_set_pending(visitor, visitor->paused || visitor->awaits_loan ||
                                    visitor->datagrams.report_owed || visitor->sender.held ||
                                    (visitor->sender.flights.count > 0 && !writing));
}

void visitor_serve(struct visitor *visitor, bool readable)
{
    if (((readable || visitor->paused) && !visitor_read(visitor)) || !visitor_write(visitor)) {
        visitor_close(visitor);
        return;
    }
    bool writing = visitor->more_output || !network_output_is_idle(&visitor->output);
    if (visitor->session != NULL && visitor->session->ended && !writing) {
        visitor_close(visitor);
        return;
    }
    if (visitor->session != NULL)
        memory_settle(visitor, false);
    await_more(visitor, writing);
}
