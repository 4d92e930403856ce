#include "net/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/bounds.h"

#define KEY_IDENTITY "baton"

/* They are costly and yield no input, so a stream of them would keep a read from returning. */
#define FREE_KEY_UPDATES 64

/* Anybody can open a certified connection, and send records so small that a read takes thousands.
 */
#define CERTIFIED_RECORDS_PER_READ 64

struct tls {
    SSL *ssl;
    int fd;
    struct secret key; /* until the handshake is done */
    size_t received_bytes;
    size_t blocked_bytes; /* of a write that OpenSSL has yet to finish */
    size_t key_updates;
    size_t records; /* in this read */
    bool is_certified;
    bool is_open;
    bool found_empty; /* in this call, so the kernel need not be asked again */
    bool is_blocked;  /* by the kernel, in the latest call of OpenSSL's */
    bool is_starved;  /* what it holds is no whole record */
    int end;          /* once input has ended: SOCKET_ENDED, or a negated errno value */
    int write_error;
    const char *failure;
};

static pthread_once_t once = PTHREAD_ONCE_INIT;
static BIO_METHOD *transport;
static SSL_CTX *keyed_context;

static bool may_retry(void)
{
    return errno == EAGAIN || errno == EINTR;
}

static int receive(BIO *bio, char *bytes, int capacity)
{
    struct tls *tls = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    if (!tls->is_open && tls->received_bytes > TLS_HANDSHAKE_BYTES)
        tls->failure = "the handshake is too long";
    if (tls->key_updates > FREE_KEY_UPDATES + tls->received_bytes / MIB)
        tls->failure = "it changes its keys too often";
    if (tls->failure != NULL)
        return -1;
    ssize_t length = tls->found_empty ? -1 : recv(tls->fd, bytes, (size_t)capacity, 0);
    tls->is_blocked = length < 0 && (tls->found_empty || may_retry());
    if (tls->is_blocked)
        BIO_set_retry_read(bio);
    else if (length <= 0)
        tls->end = length == 0 ? SOCKET_ENDED : -errno;
    else
        tls->received_bytes += (size_t)length;
    tls->found_empty = length < capacity;
    return (int)length;
}

/* OpenSSL's own would raise SIGPIPE in the application. */
static int transmit(BIO *bio, const char *bytes, int length)
{
    struct tls *tls = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    ssize_t sent = send(tls->fd, bytes, (size_t)length, MSG_NOSIGNAL);
    tls->is_blocked = sent < 0 && may_retry();
    if (tls->is_blocked)
        BIO_set_retry_write(bio);
    else if (sent < 0)
        tls->write_error = errno;
    return (int)sent;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static void count_message(int is_ours, int version, int type, const void *bytes, size_t length,
                          SSL *ssl, void *context)
{
    (void)version, (void)bytes, (void)length, (void)context;
    struct tls *tls = SSL_get_app_data(ssl);
    tls->key_updates += type == SSL3_RT_HANDSHAKE && !is_ours;
    tls->records += type == SSL3_RT_HEADER && !is_ours;
}

static SSL_SESSION *session_with_key(SSL *ssl)
{
    static const unsigned char aes_128_gcm_sha256[] = {0x13, 0x01};
    const struct tls *tls = SSL_get_app_data(ssl);
    SSL_SESSION *session = SSL_SESSION_new();
    if (session != NULL && SSL_SESSION_set1_master_key(session, tls->key.key, sizeof tls->key) &&
        SSL_SESSION_set_cipher(session, SSL_CIPHER_find(ssl, aes_128_gcm_sha256)) &&
        SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION))
        return session;
    SSL_SESSION_free(session);
    return NULL;
}

static int offer_key(SSL *ssl, const EVP_MD *digest, const unsigned char **identity, size_t *length,
                     SSL_SESSION **session)
{
    (void)digest;
    *identity = (const unsigned char *)KEY_IDENTITY;
    *length = strlen(KEY_IDENTITY);
    return (*session = session_with_key(ssl)) != NULL;
}

static int find_key(SSL *ssl, const unsigned char *identity, size_t length, SSL_SESSION **session)
{
    (void)identity, (void)length;
    return (*session = session_with_key(ssl)) != NULL;
}

/* No session is resumed, so that each login is judged by the keys and users of its own time. */
static SSL_CTX *new_context(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    if (context == NULL)
        return NULL;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_max_cert_list(context, TLS_HANDSHAKE_BYTES);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(context, 1);
    return context;
}

/* It has no certificate and trusts none, so only the key can end a handshake well. */
static SSL_CTX *new_keyed_context(void)
{
    SSL_CTX *context = new_context();
    if (context == NULL || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256")) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_clear_options(context, SSL_OP_ENABLE_MIDDLEBOX_COMPAT | SSL_OP_ALLOW_NO_DHE_KEX);
    SSL_CTX_set_psk_use_session_callback(context, offer_key);
    SSL_CTX_set_psk_find_session_callback(context, find_key);
    return context;
}

/* Without a clean-up at exit, since a lease's thread may outlive main(). */
static void start_library(void)
{
    if (!OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL))
        return;
    transport = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "baton");
    if (transport == NULL)
        return;
    BIO_meth_set_read(transport, receive);
    BIO_meth_set_write(transport, transmit);
    BIO_meth_set_ctrl(transport, control);
    keyed_context = new_keyed_context();
}

void tls_prepare(void)
{
    pthread_once(&once, start_library);
}

SSL_CTX *tls_new_context(void)
{
    tls_prepare();
    return keyed_context != NULL ? new_context() : NULL;
}

static bool start(struct net_socket *socket, SSL_CTX *context, bool is_caller)
{
    struct tls *tls = calloc(1, sizeof *tls);
    SSL *ssl = tls != NULL && context != NULL ? SSL_new(context) : NULL;
    BIO *bio = ssl != NULL ? BIO_new(transport) : NULL;
    if (bio == NULL) {
        SSL_free(ssl);
        free(tls);
        ERR_clear_error();
        return false;
    }
    *tls = (struct tls){.ssl = ssl, .fd = socket->fd};
    BIO_set_data(bio, tls);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    SSL_set_app_data(ssl, tls);
    if (is_caller)
        SSL_set_connect_state(ssl);
    else
        SSL_set_accept_state(ssl);
    socket->tls = tls;
    return true;
}

bool tls_start_keyed(struct net_socket *socket, const struct secret *key, bool is_caller)
{
    tls_prepare();
    if (!start(socket, keyed_context, is_caller))
        return false;
    socket->tls->key = *key;
    if (is_caller)
        SSL_set_verify(socket->tls->ssl, SSL_VERIFY_PEER, NULL);
    return true;
}

bool tls_start_certified(struct net_socket *socket, SSL_CTX *context)
{
    if (!start(socket, context, false))
        return false;
    socket->tls->is_certified = true;
    return true;
}

/* SSL_get_error() would take an error that the application has left in the queue for ours. */
static int cause_of(const struct tls *tls, int result)
{
    if (!tls->is_blocked)
        return SSL_get_error(tls->ssl, result) == SSL_ERROR_ZERO_RETURN ? SSL_ERROR_ZERO_RETURN
                                                                        : SSL_ERROR_SSL;
    return SSL_want_write(tls->ssl) ? SSL_ERROR_WANT_WRITE : SSL_ERROR_WANT_READ;
}

/* The thread's queue of errors is the application's too, so none is left in it. */
static void note_failure(struct tls *tls)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    long verdict = SSL_get_verify_result(tls->ssl);
    ERR_clear_error();
    if (tls->end != 0 || tls->write_error != 0)
        return;
    if (verdict != X509_V_OK)
        reason = X509_verify_cert_error_string(verdict);
    if (tls->failure == NULL)
        tls->failure = reason != NULL ? reason : "it breaks the rules of TLS";
    tls->end = -EPROTO;
}

enum tls_progress tls_handshake(struct net_socket *socket)
{
    struct tls *tls = socket->tls;
    tls->found_empty = tls->is_blocked = false;
    int result = SSL_do_handshake(tls->ssl);
    if (result == 1) {
        secret_forget(&tls->key);
        tls->is_open = true;
        SSL_set_msg_callback(tls->ssl, count_message);
        return TLS_DONE;
    }
    int cause = cause_of(tls, result);
    if (cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE)
        return cause == SSL_ERROR_WANT_READ ? TLS_WANTS_INPUT : TLS_WANTS_ROOM;
    note_failure(tls);
    return TLS_FAILED;
}

const char *tls_failure(const struct net_socket *socket)
{
    return socket->tls->failure;
}

bool tls_export(const struct net_socket *socket, const char *purpose, struct secret *key)
{
    return SSL_export_keying_material(socket->tls->ssl, key->key, sizeof key->key, purpose,
                                      strlen(purpose), NULL, 0, 0) == 1;
}

SSL *tls_session(const struct net_socket *socket)
{
    return socket->tls->ssl;
}

/* From one record. Gives zero if there is none, and then `end` says whether one can come. */
static size_t read_record(struct tls *tls, void *bytes, size_t capacity, bool peeks)
{
    size_t length = 0;
    if (tls->end != 0)
        return 0;
    tls->is_blocked = false;
    int result = (peeks ? SSL_peek_ex : SSL_read_ex)(tls->ssl, bytes, capacity, &length);
    tls->is_starved = result != 1;
    if (result == 1)
        return length;
    int cause = cause_of(tls, result);
    if (cause == SSL_ERROR_ZERO_RETURN)
        tls->end = SOCKET_ENDED;
    else if (cause == SSL_ERROR_SSL)
        note_failure(tls);
    if (cause != SSL_ERROR_WANT_READ && tls->end == 0)
        tls->end = -EPIPE;
    return 0;
}

static bool holds_bytes(const struct tls *tls)
{
    return !tls->is_starved && SSL_has_pending(tls->ssl);
}

/* It stops early only while it holds bytes, which socket_has_input() then tells its caller. */
static bool may_read_on(const struct tls *tls)
{
    if (!holds_bytes(tls))
        return !tls->found_empty;
    return !tls->is_certified || tls->records < CERTIFIED_RECORDS_PER_READ;
}

ssize_t tls_read(struct tls *tls, void *bytes, size_t capacity, enum socket_read_mode mode)
{
    size_t total = 0;
    size_t length = 0;
    tls->found_empty = false;
    tls->records = 0;
    do {
        length = read_record(tls, (uint8_t *)bytes + total, capacity - total, mode == SOCKET_PEEK);
        total += length;
    } while (length > 0 && total < capacity && mode != SOCKET_PEEK && may_read_on(tls));
    return total > 0 ? (ssize_t)total : tls->end;
}

/* An end that came behind the last bytes has yet to be given. */
bool tls_has_input(const struct tls *tls)
{
    return tls->is_open && (tls->end != 0 || holds_bytes(tls));
}

bool tls_holds_bytes(const struct tls *tls)
{
    return SSL_has_pending(tls->ssl) == 1;
}

/* The next record's bytes, which are copied only if they lie in several parts. */
static struct iovec gather(const struct iovec *parts, size_t count, size_t skip,
                           uint8_t joined[TLS_RECORD_BYTES])
{
    size_t length = 0;
    for (size_t i = 0; i < count && length < TLS_RECORD_BYTES; i++) {
        size_t skipped = min_u64(skip, parts[i].iov_len);
        size_t size = min_u64(parts[i].iov_len - skipped, TLS_RECORD_BYTES - length);
        skip -= skipped;
        if (size == 0)
            continue;
        uint8_t *start = (uint8_t *)parts[i].iov_base + skipped;
        if (length == 0 && (size == TLS_RECORD_BYTES || i + 1 == count))
            return (struct iovec){start, size};
        memcpy(joined + length, start, size);
        length += size;
    }
    return (struct iovec){joined, length};
}

ssize_t tls_write(struct tls *tls, const struct iovec *parts, size_t count)
{
    uint8_t joined[TLS_RECORD_BYTES];
    size_t total = 0;
    for (struct iovec next; (next = gather(parts, count, total, joined)).iov_len > 0;) {
        size_t length = 0;
        tls->is_blocked = false;
        /* Given more, it could finish that record, block on the next, and report neither. */
        if (tls->blocked_bytes != 0)
            next.iov_len = min_u64(next.iov_len, tls->blocked_bytes);
        int result = SSL_write_ex(tls->ssl, next.iov_base, next.iov_len, &length);
        tls->blocked_bytes = result == 1 ? 0 : next.iov_len;
        if (result != 1 && cause_of(tls, result) != SSL_ERROR_WANT_WRITE) {
            note_failure(tls);
            return total > 0 ? (ssize_t)total : -(tls->write_error != 0 ? tls->write_error : EPIPE);
        }
        if (result != 1)
            break;
        total += length;
    }
    return (ssize_t)total;
}

void tls_end_output(struct tls *tls)
{
    if (tls->is_open && tls->failure == NULL && SSL_shutdown(tls->ssl) < 0)
        ERR_clear_error();
}

void tls_free(struct tls *tls)
{
    SSL_free(tls->ssl);
    secret_forget(&tls->key);
    free(tls);
}
