#include "ports/tls_accept.h"

#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "net/certificates.h"
#include "net/tls.h"
#include "ports/gate.h"

/* A step's time counts this many times over, against the clock, beyond a small credit. */
#define TIME_FACTOR 3
#define CREDIT_NS (10 * MILLISECOND)

TAILQ_HEAD(acceptance_list, tls_acceptance);

/* Exists while it has a handshake. */
struct tls_source {
    struct caller_source key;
    size_t count;
    size_t begun_count;
    struct acceptance_list ready; /* for a step */
    TAILQ_ENTRY(tls_source) siblings;
};

static struct {
    struct certificates certificates;
    struct acceptance_list all; /* oldest first, as is the next */
    struct acceptance_list begun;
    size_t begun_count;
    size_t ready_count;
    TAILQ_HEAD(, tls_source) sources; /* in the order of their turns */
    uint64_t paid_ns;                 /* when the steps so far will have been earned back */
    uv_idle_t turn;
    uv_timer_t rest;
    uv_timer_t deadline;
} acceptor;

int tls_accept_load(const struct config *config, struct error *error)
{
    struct certificates fresh;
    if (certificates_load(&fresh, config, error) != 0)
        return -1;
    certificates_free(&acceptor.certificates);
    acceptor.certificates = fresh;
    gate_show_certificate(fresh.expiry_s);
    return 0;
}

bool tls_accept_is_on(void)
{
    return acceptor.certificates.context != NULL;
}

static void log_certificate(const struct config *config)
{
    struct error dates;
    bool is_current = certificates_are_current(&acceptor.certificates, &dates);
    log_line("%stakes TLS with the certificate in %s, which %s",
             is_current ? "" : "warning: ", config->tls.cert, dates.text);
}

void tls_accept_reload(const struct config *config)
{
    struct error error;
    if (tls_accept_load(config, &error) != 0)
        log_line("warning: keeps the certificates that it has: %s", error.text);
    else if (tls_accept_is_on())
        log_certificate(config);
}

void tls_accept_open(uv_loop_t *loop, const struct config *config)
{
    TAILQ_INIT(&acceptor.all);
    TAILQ_INIT(&acceptor.begun);
    TAILQ_INIT(&acceptor.sources);
    uv_idle_init(loop, &acceptor.turn);
    uv_timer_init(loop, &acceptor.rest);
    uv_timer_init(loop, &acceptor.deadline);
    if (tls_accept_is_on())
        log_certificate(config);
}

void tls_accept_close(void)
{
    uv_close((uv_handle_t *)&acceptor.turn, NULL);
    uv_close((uv_handle_t *)&acceptor.rest, NULL);
    uv_close((uv_handle_t *)&acceptor.deadline, NULL);
    certificates_free(&acceptor.certificates);
}

static bool has_begun(const struct tls_acceptance *acceptance)
{
    return acceptance->connection->socket.tls != NULL;
}

static void leave_line(struct tls_acceptance *acceptance)
{
    if (!acceptance->is_ready)
        return;
    acceptance->is_ready = false;
    TAILQ_REMOVE(&acceptance->source->ready, acceptance, ready_siblings);
    acceptor.ready_count--;
}

void tls_accept_withdraw(struct tls_acceptance *acceptance)
{
    struct tls_source *source = acceptance->source;
    if (source == NULL)
        return;
    leave_line(acceptance);
    TAILQ_REMOVE(&acceptor.all, acceptance, siblings);
    if (has_begun(acceptance)) {
        TAILQ_REMOVE(&acceptor.begun, acceptance, begun_siblings);
        acceptor.begun_count--;
        source->begun_count--;
    }
    acceptance->source = NULL;
    if (--source->count > 0)
        return;
    TAILQ_REMOVE(&acceptor.sources, source, siblings);
    free(source);
}

static void end(struct tls_acceptance *acceptance, bool is_open)
{
    tls_accept_withdraw(acceptance);
    acceptance->ended(acceptance->owner, is_open);
}

static void give_up(struct tls_acceptance *acceptance, const char *why)
{
    log_nuisance("ended the TLS handshake of %s: %s", caller_text(acceptance->caller).text, why);
    end(acceptance, false);
}

/* The oldest of the source that has the most. */
static void make_room(void)
{
    struct tls_acceptance *victim = TAILQ_FIRST(&acceptor.begun);
    struct tls_acceptance *other = NULL;
    TAILQ_FOREACH(other, &acceptor.begun, begun_siblings)
    {
        if (other->source->begun_count > victim->source->begun_count)
            victim = other;
    }
    give_up(victim, "too many are unfinished");
}

static bool begin(struct tls_acceptance *acceptance)
{
    if (acceptor.begun_count == TLS_MAX_HANDSHAKES)
        make_room();
    if (!tls_start_certified(&acceptance->connection->socket, acceptor.certificates.context))
        return false;
    TAILQ_INSERT_TAIL(&acceptor.begun, acceptance, begun_siblings);
    acceptor.begun_count++;
    acceptance->source->begun_count++;
    return true;
}

static void fail(struct tls_acceptance *acceptance)
{
    const struct net_socket *socket = &acceptance->connection->socket;
    long verdict = SSL_get_verify_result(tls_session(socket));
    if (verdict != X509_V_OK) {
        struct error why;
        error_set(&why, "its certificate is refused: %s", X509_verify_cert_error_string(verdict));
        gate_refuse(&(struct login){.caller = acceptance->caller}, why.text);
    }
    if (verdict == X509_V_OK && tls_failure(socket) != NULL)
        give_up(acceptance, tls_failure(socket));
    else
        end(acceptance, false);
}

static void step(struct tls_acceptance *acceptance)
{
    leave_line(acceptance);
    if (!has_begun(acceptance) && !begin(acceptance)) {
        give_up(acceptance, "this member is out of memory");
        return;
    }
    enum tls_progress progress = tls_handshake(&acceptance->connection->socket);
    if (progress == TLS_DONE)
        end(acceptance, true);
    else if (progress == TLS_FAILED)
        fail(acceptance);
    else
        net_watch(acceptance->connection, progress == TLS_WANTS_INPUT ? UV_READABLE : UV_WRITABLE);
}

/* One is ready. */
static struct tls_acceptance *take_next(void)
{
    for (;;) {
        struct tls_source *source = TAILQ_FIRST(&acceptor.sources);
        TAILQ_REMOVE(&acceptor.sources, source, siblings);
        TAILQ_INSERT_TAIL(&acceptor.sources, source, siblings);
        if (!TAILQ_EMPTY(&source->ready))
            return TAILQ_FIRST(&source->ready);
    }
}

/* Not the clock's time, or handshakes would pay for whatever else a busy host runs. */
static uint64_t thread_time_ns(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * SECOND + (uint64_t)used.tv_nsec;
}

static void plan_turn(void);

/* One step in a round of the loop, so that every other socket is served in between. */
static void on_turn(uv_idle_t *turn)
{
    uv_idle_stop(turn);
    if (acceptor.ready_count == 0)
        return;
    uint64_t began_ns = thread_time_ns();
    acceptor.paid_ns = max_u64(acceptor.paid_ns, clock_now_ns());
    step(take_next());
    acceptor.paid_ns += TIME_FACTOR * (thread_time_ns() - began_ns);
    plan_turn();
}

static void on_rested(uv_timer_t *rest)
{
    (void)rest;
    uv_idle_start(&acceptor.turn, on_turn);
}

static void plan_turn(void)
{
    if (acceptor.ready_count == 0 || uv_is_active((uv_handle_t *)&acceptor.rest) ||
        uv_is_active((uv_handle_t *)&acceptor.turn))
        return;
    uint64_t covered_ns = clock_now_ns() + CREDIT_NS;
    if (acceptor.paid_ns <= covered_ns) {
        uv_idle_start(&acceptor.turn, on_turn);
        return;
    }
    uv_update_time(acceptor.rest.loop);
    uv_timer_start(&acceptor.rest, on_rested, (acceptor.paid_ns - covered_ns) / MILLISECOND + 1, 0);
}

/* Those that have begun go first, so that a crowd from one host does not push out its own. */
static void on_ready(void *owner, int events)
{
    (void)events;
    struct tls_acceptance *acceptance = owner;
    net_watch(acceptance->connection, 0);
    acceptance->is_ready = true;
    if (has_begun(acceptance))
        TAILQ_INSERT_HEAD(&acceptance->source->ready, acceptance, ready_siblings);
    else
        TAILQ_INSERT_TAIL(&acceptance->source->ready, acceptance, ready_siblings);
    acceptor.ready_count++;
    plan_turn();
}

static void on_broken(void *owner, int cause)
{
    (void)cause;
    end(owner, false);
}

static void on_deadline(uv_timer_t *timer)
{
    uint64_t now_ms = uv_now(timer->loop);
    struct tls_acceptance *oldest = NULL;
    while ((oldest = TAILQ_FIRST(&acceptor.all)) != NULL && oldest->deadline_ms <= now_ms)
        give_up(oldest, "it took too long");
    if (oldest != NULL)
        uv_timer_start(timer, on_deadline, oldest->deadline_ms - now_ms, 0);
}

/* NULL without memory. */
static struct tls_source *source_of(const struct caller *caller)
{
    struct caller_source key = caller_source(caller);
    struct tls_source *source = NULL;
    TAILQ_FOREACH(source, &acceptor.sources, siblings)
    {
        if (memcmp(&source->key, &key, sizeof key) == 0)
            return source;
    }
    source = malloc(sizeof *source);
    if (source == NULL)
        return NULL;
    *source = (struct tls_source){.key = key};
    TAILQ_INIT(&source->ready);
    TAILQ_INSERT_TAIL(&acceptor.sources, source, siblings);
    return source;
}

void tls_accept(struct tls_acceptance *acceptance)
{
    static const struct net_handlers handlers = {.ready = on_ready, .broken = on_broken};
    net_hand_over(acceptance->connection, &handlers, acceptance);
    acceptance->source = source_of(acceptance->caller);
    if (acceptance->source == NULL) {
        net_break_soon(acceptance->connection, ENOMEM);
        return;
    }
    acceptance->source->count++;
    acceptance->deadline_ms = uv_now(acceptor.deadline.loop) + TLS_HANDSHAKE_MS;
    TAILQ_INSERT_TAIL(&acceptor.all, acceptance, siblings);
    if (!uv_is_active((uv_handle_t *)&acceptor.deadline))
        uv_timer_start(&acceptor.deadline, on_deadline, TLS_HANDSHAKE_MS, 0);
    on_ready(acceptance, UV_READABLE);
}

bool tls_client_name(const struct net_socket *socket, struct common_name *name)
{
    const SSL *session = socket->tls != NULL ? tls_session(socket) : NULL;
    const X509 *certificate = session != NULL ? SSL_get0_peer_certificate(session) : NULL;
    if (certificate == NULL || SSL_get_verify_result(session) != X509_V_OK)
        return false;
    *name = common_name_of(X509_get_subject_name(certificate));
    return true;
}
