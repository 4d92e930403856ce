#include "daemon/server.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/base/log.h"
#include "daemon/crash.h"
#include "daemon/last_run.h"
#include "daemon/local_socket.h"
#include "daemon/notifier.h"
#include "daemon/options.h"
#include "daemon/peers/peers.h"
#include "daemon/premises.h"
#include "daemon/protocol.h"
#include "daemon/runtime_watch.h"
#include "daemon/signals.h"
#include "daemon/start_proof.h"
#include "net/listener.h"
#include "ports/http/http.h"
#include "ports/redis/redis.h"

struct server {
    struct session_queue sessions;
    struct premises premises;
    uv_loop_t loop;
    uv_async_t bell; /* rung by the protocol thread and by signals */
    struct protocol *protocol;
    struct directory directory;
    int client_port;
    struct statistics_buffer statistics;
    struct http http;
    struct notifier notifier;
    bool stopping;

    bool serving; /* the rest is in use once the node is open */
    struct peers peers;
    struct local_socket local_socket;
    struct listener peer_listener;
    struct listener client_listener;
    struct bridge *bridge;
    struct redis *redis;
    struct watch watch;
};

/* Skips exit handlers and joins no thread. The ring file stays, as after a crash. */
static _Noreturn void abandon(struct server *server, const struct error *error)
{
    if (error != NULL)
        log_last("failed: %s", error->text);
    premises_remove_socket(&server->premises);
    log_close();
    _exit(EXIT_FAILURE);
}

static void on_peer(void *context, int fd, const struct sockaddr *from)
{
    peers_accept(context, fd, from);
}

static int open_client_port(struct server *server, struct error *error)
{
    const struct place *place = server->premises.place;
    server->bridge =
        bridge_open(&server->loop, place, &server->directory, &server->sessions, error);
    if (server->bridge == NULL)
        return -1;
    struct redis_host host = {&server->loop,     place,          &server->directory,
                              &server->sessions, server->bridge, &server->statistics};
    server->redis = redis_open(&host, server->client_port, error);
    return server->redis == NULL ? -1 : 0;
}

static void begin_serving(struct server *server)
{
    const struct place *place = server->premises.place;
    struct mailbox *inbox = protocol_inbox(server->protocol);
    server->serving = true;
    premises_label(&server->premises);
    server->local_socket = (struct local_socket){place, &server->directory, &server->sessions};
    peers_start(&server->peers, &server->directory, place, inbox);
    server->peer_listener = (struct listener){
        .fd = server->premises.peer_socket,
        .whom = "peers",
        .accepted = on_peer,
        .context = &server->peers,
    };
    server->client_listener = (struct listener){
        .fd = server->premises.client_socket,
        .whom = "clients",
        .accepted = local_socket_accept,
        .context = &server->local_socket,
    };
    struct error error;
    if (listener_start(&server->peer_listener, &server->loop, &error) != 0 ||
        listener_start(&server->client_listener, &server->loop, &error) != 0 ||
        open_client_port(server, &error) != 0)
        abandon(server, &error);
    watch_start(&server->watch, &server->loop, place->runtime_folder);
    log_line("ready for peers and clients");
    notifier_enter(&server->notifier, SERVICE_READY);
}

static void read_mail(struct server *server)
{
    struct mail mail;
    while (mailbox_take(protocol_outbox(server->protocol), &mail)) {
        if (!server->serving)
            begin_serving(server);
        if (mail.kind == MAIL_CRASH)
            crash_soon(&server->loop, mail.duration_ns);
        else
            peers_receive(&server->peers, &mail);
    }
}

static void close_everything(struct server *server)
{
    notifier_stop(&server->notifier);
    http_close(&server->http);
    if (server->serving) {
        watch_stop(&server->watch);
        listener_stop(&server->client_listener);
        listener_stop(&server->peer_listener);
        redis_close(server->redis);
        bridge_close(server->bridge);
        peers_stop(&server->peers);
    }
    /* Last, since the ports post to it as they close. */
    protocol_free(server->protocol);
    session_queue_close(&server->sessions);
    signals_notify(NULL);
    uv_close((uv_handle_t *)&server->bell, NULL);
    uv_stop(&server->loop);
}

static void on_bell(uv_async_t *bell)
{
    struct server *server = bell->data;
    enum member_life life = protocol_life(server->protocol);
    if (life == MEMBER_FAILED)
        abandon(server, NULL);
    if (life == MEMBER_STOPPED) {
        close_everything(server);
        return;
    }
    read_mail(server);
    if (!server->stopping && signals_want_stop()) {
        server->stopping = true;
        log_line("stopping; a second signal exits at once");
        notifier_enter(&server->notifier, SERVICE_STOPPING);
        protocol_stop(server->protocol);
    }
}

static void ring_bell(void *bell)
{
    uv_async_send(bell);
}

/* Before the node opens, so that a long recovery shows as "starting". */
static int start_monitoring(struct server *server, struct error *error)
{
    const struct place *place = server->premises.place;
    statistics_buffer_init(&server->statistics);
    notifier_start(&server->notifier, &server->loop, &server->statistics, &place->config);
    struct http_host host = {&server->loop, place, &server->directory, &server->statistics};
    return http_open(&server->http, &host, error);
}

static int start(struct server *server, struct error *error)
{
    struct premises *premises = &server->premises;
    server->client_port = redis_bind(premises->place, error);
    if (server->client_port < 0 || revoke_prove_at_start(premises->place, error) != 0)
        return -1;
    int result = uv_loop_init(&server->loop);
    if (result == 0)
        result = uv_async_init(&server->loop, &server->bell, on_bell);
    if (result != 0)
        return error_set(error, "cannot start the event loop: %s", uv_strerror(result));
    server->bell.data = server;
    signals_notify(&server->bell);
    directory_open(&server->directory, &server->loop, premises->place);
    if (start_monitoring(server, error) != 0)
        return -1;
    server->protocol =
        protocol_start(premises->place, &premises->region, premises->store, &server->statistics,
                       &server->sessions, &server->loop, ring_bell, &server->bell, error);
    return server->protocol == NULL ? -1 : 0;
}

int server_run(const struct place *place)
{
    static struct server server;
    struct error error;
    if (premises_open(&server.premises, place, &error) != 0) {
        log_line("failed: %s", error.text);
        return server.premises.hopeless ? EXIT_USAGE : EXIT_FAILURE;
    }
    if (start(&server, &error) != 0)
        abandon(&server, &error);
    uv_run(&server.loop, UV_RUN_DEFAULT);

    if (last_run_leave(place, server.premises.region.keep, &error) != 0)
        log_line("warning: %s", error.text);
    premises_remove_ring(&server.premises);
    premises_close(&server.premises);
    log_last("stopped cleanly");
    if (directory_is_busy(&server.directory) || redis_is_busy(server.redis)) {
        /* A normal exit would wait for the name service. */
        log_close();
        _exit(EXIT_SUCCESS);
    }
    uv_loop_close(&server.loop);
    return EXIT_SUCCESS;
}
