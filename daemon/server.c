#include "daemon/server.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/log.h"
#include "daemon/faults.h"
#include "daemon/local_socket.h"
#include "daemon/notifier.h"
#include "daemon/peers/peers.h"
#include "daemon/protocol/protocol.h"
#include "daemon/signals.h"
#include "fabric/proof.h"
#include "ports/gate.h"
#include "ports/http/http.h"
#include "ports/listener.h"
#include "ports/tls_accept.h"

/* The protocols on the client port, in the order in which they are tried. */
static const struct port *const ports[] = {
    &native_port,
    &etcd_port,
    &redis_port,
    NULL,
};

struct server {
    struct protocol protocol;
    const struct place *place;
    struct folders folders;
    struct saved_state state;
    struct keyring_file keys;
    uv_loop_t loop;
    uv_async_t wake; /* sent by the protocol thread and by signals */
    struct capacity capacity;
    struct directory directory;
    struct listener peer_listener;
    struct local_socket local_socket;
    struct client_listener client_listener;
    struct http http;
    struct agreement agreement;
    struct peers peers;
    struct notifier notifier;
    bool ready;         /* peers and clients have been let in */
    bool awaits_secret; /* as far as the member has been told */
    bool stopping;
};

/* Tells clients on this host that nobody is here. For any way out, at any stage. */
static void withdraw(struct server *server)
{
    if (server->peer_listener.fd < 0)
        return;
    local_socket_remove(&server->local_socket);
    close(server->peer_listener.fd);
}

/* Skips exit handlers and joins no thread. The ring file stays, as after a crash. */
static _Noreturn void abandon(struct server *server, const struct error *error)
{
    if (error != NULL)
        log_last("failed: %s", error->text);
    withdraw(server);
    log_close();
    _exit(EXIT_FAILURE);
}

static struct port_host host_of_ports(struct server *server)
{
    return (struct port_host){
        .loop = &server->loop,
        .place = server->place,
        .capacity = &server->capacity,
        .directory = &server->directory,
        .keyring = &server->keys.keyring,
        .sessions = &server->protocol.sessions,
        .statistics = &server->protocol.statistics,
        .etcd_figures = etcd_port_figures,
    };
}

static void settle_capacity(struct server *server)
{
    session_queue_set_capacity(&server->protocol.sessions, &server->capacity);
    log_line("takes up to %s", capacity_text(&server->capacity).text);
    if (server->capacity.is_overdrawn)
        log_line(
            "warning: clients could use up the descriptors that the log needs: " CAPACITY_REMEDY);
}

static void on_keyring_change(void *context)
{
    struct server *server = context;
    gate_review_secret();
    if (server->awaits_secret && !keyring_is_open(&server->keys.saved))
        server->awaits_secret =
            !mailbox_post(&server->protocol.inbox, &(struct mail){.kind = MAIL_AGREED});
}

static void on_keyring_saved(void *agreement)
{
    agreement_review(agreement);
}

static void start_agreement(struct server *server)
{
    server->agreement = (struct agreement){
        .file = &server->keys,
        .directory = &server->directory,
        .state = &server->protocol.access.secret,
        .changed = on_keyring_change,
        .context = server,
    };
    keyring_file_start(&server->keys, &server->loop, on_keyring_saved, &server->agreement);
}

static void reload(struct server *server)
{
    struct error error;
    if (keyring_file_reload(&server->keys, &error) != 0)
        log_line("warning: keeping the secret as it was: %s", error.text);
    agreement_review(&server->agreement);
    tls_accept_reload(&server->place->config);
}

static void become_ready(struct server *server)
{
    server->ready = true;
    folders_label(&server->folders);
    settle_capacity(server);
    struct error error;
    struct port_host host = host_of_ports(server);
    start_agreement(server);
    peers_start(&server->peers, &server->agreement, server->place, &server->protocol.inbox);
    if (listener_start(&server->peer_listener, &server->loop, &error) != 0 ||
        local_socket_start(&server->local_socket, &host, &server->state.region, &error) != 0 ||
        client_listener_start(&server->client_listener, host, ports, &error) != 0)
        abandon(server, &error);
    folders_watch(&server->folders, &server->loop);
    log_line("ready for peers and clients");
    notifier_enter(&server->notifier, SERVICE_READY);
}

/* The first mail shows that the member is open. */
static void read_mail(struct server *server)
{
    struct mail mail;
    while (mailbox_take(&server->protocol.outbox, &mail)) {
        if (!server->ready)
            become_ready(server);
        if (mail.kind == MAIL_CRASH)
            faults_crash_soon(&server->loop, mail.duration_ns);
        else if (!access_take_mail(&server->agreement, &mail))
            peers_receive(&server->peers, &mail);
    }
}

static void end_loop(struct server *server)
{
    notifier_stop(&server->notifier);
    http_close(&server->http);
    if (server->ready) {
        folders_stop_watching(&server->folders);
        listener_stop(&server->local_socket.listener);
        listener_stop(&server->peer_listener);
        client_listener_stop(&server->client_listener); /* passes on the member's last replies */
        peers_stop(&server->peers);
        keyring_file_stop(&server->keys);
    }
    tls_accept_close();
    directory_close(&server->directory);
    protocol_close(&server->protocol);
    signals_notify(NULL);
    uv_close((uv_handle_t *)&server->wake, NULL);
    uv_stop(&server->loop);
}

static void on_wake(uv_async_t *wake)
{
    struct server *server = wake->data;
    enum member_life life = atomic_load(&server->protocol.life);
    if (life == MEMBER_FAILED)
        abandon(server, NULL);
    if (life == MEMBER_STOPPED) {
        end_loop(server);
        return;
    }
    access_pass_users(&server->protocol.access);
    read_mail(server);
    if (server->ready && signals_take_reload())
        reload(server);
    if (!server->stopping && signals_want_stop()) {
        server->stopping = true;
        log_line("stopping; a second signal exits at once");
        notifier_enter(&server->notifier, SERVICE_STOPPING);
        protocol_stop(&server->protocol);
    }
}

/* Logs a pass, and fails on anything else. The caller holds the runtime folder's lock. */
static int prove_revocation(const struct place *place, struct error *error)
{
    const struct config *config = &place->config;
    /* There Baton's own code refuses the write, and is the same on every host. */
    if (config->fabric == FABRIC_SHM)
        return 0;
    /* Always the same name, so that whatever a killed run left is replaced and then removed. */
    char folder[PATH_MAX];
    if (config_node_path(folder, config->runtime_dir, place->self, "proof", error) != 0)
        return -1;
    if (mkdir(folder, S_IRWXU) != 0 && errno != EEXIST)
        return error_system(error, "cannot make the folder %s", folder);
    size_t feed_bytes =
        member_feed_bytes(&(struct member_settings){.max_entry_bytes = MAX_ENTRY_BYTES});
    const char *remedy = device_prove(config, &place->address, folder, feed_bytes, error);
    if (remedy != NULL)
        return error_set(error, "%s; %s", error->text, remedy);
    log_line("proved that %s", error->text);
    return 0;
}

static int start(struct server *server, const struct place *place, struct error *error)
{
    if (prove_revocation(place, error) != 0)
        return -1;
    int result = uv_loop_init(&server->loop);
    if (result == 0)
        result = uv_async_init(&server->loop, &server->wake, on_wake);
    if (result != 0)
        return error_set(error, "cannot start the event loop: %s", uv_strerror(result));
    server->wake.data = server;
    signals_notify(&server->wake);
    notifier_start(&server->notifier, &server->loop, &server->protocol.statistics, &place->config);
    if (client_listener_bind(&server->client_listener, place, error) != 0)
        return -1;
    /* Before the other threads: libuv closes its files in a way that ThreadSanitizer cannot see. */
    server->capacity = capacity_of_process(&place->config);
    directory_open(&server->directory, &server->loop, place);
    gate_open(&server->keys.keyring);
    server->awaits_secret = keyring_is_open(&server->keys.keyring);
    server->protocol.access.awaits_secret = server->awaits_secret;
    tls_accept_open(&server->loop, &place->config);
    /* HTTP answers from now on, so that a long recovery shows as "starting". */
    struct port_host host = host_of_ports(server);
    if (http_open(&server->http, &host, error) != 0)
        return -1;
    return protocol_start(&server->protocol, &server->state, &server->wake, error);
}

static void on_peer(void *peers, int fd, const struct sockaddr *from)
{
    peers_accept(peers, fd, from);
}

static int acquire(struct server *server, const struct place *place, struct error *error)
{
    server->place = place;
    server->peer_listener = (struct listener){
        .fd = -1, .whom = "peers", .accepted = on_peer, .context = &server->peers};
    if (folders_take(&server->folders, place, error) != 0 ||
        keyring_file_open(&server->keys, place, server->folders.group, error) != 0)
        return -1;
    struct sockaddr_storage address = address_to_bind(&place->config, &place->address);
    server->peer_listener.fd = listener_bind_tcp("peers", &address, error);
    if (server->peer_listener.fd < 0 ||
        local_socket_bind(&server->local_socket, place, server->folders.group, error) != 0)
        return -1;
    return saved_state_open(&server->state, &server->folders, error);
}

static void release(struct server *server)
{
    saved_state_close(&server->state);
    withdraw(server);
    folders_release(&server->folders);
}

int server_run(const struct place *place)
{
    static struct server server;
    struct error error;
    if (acquire(&server, place, &error) != 0) {
        release(&server);
        log_line("failed: %s", error.text);
        return server.folders.foreign || server.state.removed ? EXIT_USAGE : EXIT_FAILURE;
    }
    if (start(&server, place, &error) != 0)
        abandon(&server, &error);
    uv_run(&server.loop, UV_RUN_DEFAULT);
    while (server.keys.is_busy || client_listener_lingers(&server.client_listener))
        uv_run(&server.loop, UV_RUN_ONCE);

    saved_state_retire_ring(&server.state);
    release(&server);
    log_last("stopped cleanly");
    if (admission_is_busy(&server.client_listener.admission)) {
        /* A normal exit would wait for the name service, whose lookups cannot be cancelled. */
        log_close();
        _exit(EXIT_SUCCESS);
    }
    uv_loop_close(&server.loop);
    return EXIT_SUCCESS;
}
