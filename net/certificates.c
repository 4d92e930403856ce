#include "net/certificates.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/base/text.h"
#include "net/tls.h"

#define MAX_FILE_BYTES MIB
#define PEM_START "-----BEGIN "
#define BYTE_ORDER_MARK "\ufeff"

/* A caller picks the group, and the large finite fields would cost a hundred times as much. */
#define GROUPS "X25519:P-256:P-384"
#define POST_QUANTUM_GROUP "X25519MLKEM768" /* from OpenSSL 3.5 */
#define TLS_1_2_CIPHERS "ECDHE+AESGCM:ECDHE+CHACHA20"

/* A setting's file. Errors about it go on from "the tls_cert FILE ". */
struct source {
    const char *setting;
    const char *path;
    bool is_private;
    int (*use)(struct certificates *certificates, BIO *pem, struct error *error);
};

static const char *library_reason(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    return reason != NULL ? reason : "OpenSSL gives no reason";
}

/* In place of OpenSSL's own, which would ask at the terminal. */
static int refuse_passphrase(char *passphrase, /* NOLINT(readability-non-const-parameter) */
                             int capacity, int is_for_writing, void *was_asked)
{
    (void)passphrase, (void)capacity, (void)is_for_writing;
    *(bool *)was_asked = true;
    return -1;
}

/* Passes over blocks of other kinds, such as a key. */
static int read_list(BIO *pem, STACK_OF(X509) * list, struct error *error)
{
    bool was_asked = false;
    for (X509 *next; (next = PEM_read_bio_X509_AUX(pem, NULL, refuse_passphrase, &was_asked));) {
        if (sk_X509_push(list, next) <= 0) {
            X509_free(next);
            return error_set(error, "does not fit in memory");
        }
    }
    if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
        return error_set(error, "has a damaged certificate: %s", library_reason());
    ERR_clear_error();
    return sk_X509_num(list) > 0 ? 0 : error_set(error, "has no certificate in it");
}

static int with_list(struct certificates *certificates, BIO *pem, struct error *error,
                     bool (*add)(struct certificates *certificates, X509 *one, bool is_first))
{
    STACK_OF(X509) *list = sk_X509_new_null();
    int result = read_list(pem, list, error);
    for (int i = 0; result == 0 && i < sk_X509_num(list); i++) {
        if (!add(certificates, sk_X509_value(list, i), i == 0))
            result = error_set(error, "cannot be used: %s", library_reason());
    }
    sk_X509_pop_free(list, X509_free);
    return result;
}

static bool narrow_dates(struct certificates *certificates, const X509 *one)
{
    struct tm start;
    struct tm expiry;
    if (!ASN1_TIME_to_tm(X509_get0_notBefore(one), &start) ||
        !ASN1_TIME_to_tm(X509_get0_notAfter(one), &expiry))
        return false;
    if (timegm(&start) > certificates->start_s)
        certificates->start_s = timegm(&start);
    if (timegm(&expiry) < certificates->expiry_s)
        certificates->expiry_s = timegm(&expiry);
    return true;
}

static bool add_to_chain(struct certificates *certificates, X509 *one, bool is_first)
{
    return narrow_dates(certificates, one) &&
           (is_first ? SSL_CTX_use_certificate(certificates->context, one)
                     : SSL_CTX_add1_chain_cert(certificates->context, one)) == 1;
}

static int use_chain(struct certificates *certificates, BIO *pem, struct error *error)
{
    return with_list(certificates, pem, error, add_to_chain);
}

static bool add_authority(struct certificates *certificates, X509 *one, bool is_first)
{
    (void)is_first;
    return X509_STORE_add_cert(SSL_CTX_get_cert_store(certificates->context), one) == 1 &&
           SSL_CTX_add_client_CA(certificates->context, one) == 1;
}

/* An authority need not be a root: naming one below it must not let in all that the root signs. */
static int use_authorities(struct certificates *certificates, BIO *pem, struct error *error)
{
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(certificates->context),
                                X509_V_FLAG_PARTIAL_CHAIN);
    SSL_CTX_set_verify(certificates->context, SSL_VERIFY_PEER, NULL);
    return with_list(certificates, pem, error, add_authority);
}

static int use_key(struct certificates *certificates, BIO *pem, struct error *error)
{
    bool is_encrypted = false;
    EVP_PKEY *key = PEM_read_bio_PrivateKey(pem, NULL, refuse_passphrase, &is_encrypted);
    int result = 0;
    if (is_encrypted)
        result = error_set(error, "is encrypted, and batond asks for no passphrase: write it out "
                                  "with `openssl pkey -in FILE -out NEW`");
    else if (key == NULL)
        result = error_set(error, "has no private key in it, or a damaged one");
    else if (X509_check_private_key(SSL_CTX_get0_certificate(certificates->context), key) != 1)
        result = error_set(error, "does not match the first certificate in tls_cert");
    else if (SSL_CTX_use_PrivateKey(certificates->context, key) != 1)
        result = error_set(error, "cannot be used: %s", library_reason());
    EVP_PKEY_free(key);
    return result;
}

static bool is_der(const char *text, size_t length)
{
    long inner = 0;
    int tag = 0;
    int class = 0;
    return ASN1_get_object((const unsigned char **)&text, &inner, &tag, &class, (long)length) ==
               V_ASN1_CONSTRUCTED &&
           tag == V_ASN1_SEQUENCE;
}

static int check_form(const char *text, size_t length, struct error *error)
{
    if (memmem(text, length, PEM_START, strlen(PEM_START)) != NULL)
        return 0;
    if (length == 0)
        return error_set(error, "is empty");
    if (is_der(text, length))
        return error_set(error, "is DER or PKCS #12, not PEM: convert it with `openssl x509`, "
                                "`openssl pkey` or `openssl pkcs12`");
    if (text_is_wide(text, length))
        return error_set(error, "is UTF-16 or UTF-32 text: save it as UTF-8");
    return error_set(error, "is not PEM: no line begins with " PEM_START "...");
}

/* A chain that was joined from several files can have one before each block. */
static void blank_marks(char *text, size_t length)
{
    static const char marked[] = BYTE_ORDER_MARK PEM_START;
    for (char *at = text; (at = memmem(at, length - (size_t)(at - text), marked, strlen(marked)));)
        memset(at, '\n', strlen(BYTE_ORDER_MARK));
}

static int use_text(struct certificates *certificates, const struct source *source, char *text,
                    size_t length, struct error *error)
{
    if (check_form(text, length, error) != 0)
        return -1;
    blank_marks(text, length);
    BIO *pem = BIO_new_mem_buf(text, (int)length);
    int result = pem != NULL ? source->use(certificates, pem, error)
                             : error_set(error, "does not fit in memory");
    BIO_free(pem);
    return result;
}

static int use_file(struct certificates *certificates, const struct source *source, int fd,
                    struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return error_set(error, "is not a regular file");
    if (source->is_private && (status.st_mode & S_IRWXO) != 0)
        return error_set(error, "is open to every user: run chmod o= on it");
    size_t size = (size_t)status.st_size;
    if (size > MAX_FILE_BYTES)
        return error_set(error, "is over 1 MiB long");
    char *text = calloc(size + 1, 1);
    ssize_t length = text != NULL ? read(fd, text, size) : -1;
    int result = length < 0 ? error_system(error, "cannot be read")
                            : use_text(certificates, source, text, (size_t)length, error);
    if (text != NULL)
        explicit_bzero(text, size);
    free(text);
    return result;
}

static int use_source(struct certificates *certificates, const struct source *source,
                      struct error *error)
{
    if (source->path[0] == '\0')
        return 0;
    int fd = open(source->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return error_system(error, "cannot open the %s %s", source->setting, source->path);
    int result = use_file(certificates, source, fd, error);
    close(fd);
    if (result != 0)
        return error_set(error, "the %s %s %s", source->setting, source->path, error->text);
    return 0;
}

/* gRPC's clients insist on HTTP/2. Any other that offers it takes HTTP/1.1 too, and must. */
static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_length,
                           const unsigned char *offered, unsigned offered_length, void *context)
{
    static const unsigned char spoken[] = "\x08http/1.1\x02h2";
    (void)ssl;
    (void)context;
    return SSL_select_next_proto((unsigned char **)chosen, chosen_length, spoken, sizeof spoken - 1,
                                 offered, offered_length) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_NOACK;
}

static bool choose_algorithms(SSL_CTX *context)
{
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN); /* tls_ca is for clients alone */
    return SSL_CTX_set_cipher_list(context, TLS_1_2_CIPHERS) == 1 &&
           (SSL_CTX_set1_groups_list(context, POST_QUANTUM_GROUP ":" GROUPS) == 1 ||
            SSL_CTX_set1_groups_list(context, GROUPS) == 1);
}

int certificates_load(struct certificates *certificates, const struct config *config,
                      struct error *error)
{
    const struct source sources[] = {
        {"tls_cert", config->tls.cert, false, use_chain},
        {"tls_key", config->tls.key, true, use_key},
        {"tls_ca", config->tls.ca, false, use_authorities},
    };
    *certificates = (struct certificates){0};
    if (config->tls.cert[0] == '\0')
        return 0;
    *certificates = (struct certificates){.context = tls_new_context(), .expiry_s = INT64_MAX};
    int result = 0;
    if (certificates->context == NULL || !choose_algorithms(certificates->context))
        result = error_set(error, "cannot start OpenSSL: %s", library_reason());
    for (size_t i = 0; result == 0 && i < sizeof sources / sizeof *sources; i++)
        result = use_source(certificates, &sources[i], error);
    ERR_clear_error();
    if (result != 0)
        certificates_free(certificates);
    return result;
}

void certificates_free(struct certificates *certificates)
{
    SSL_CTX_free(certificates->context);
    *certificates = (struct certificates){0};
}

bool certificates_are_current(const struct certificates *certificates, struct error *words)
{
    time_t now = time(NULL);
    bool is_early = now < certificates->start_s;
    bool is_late = now > certificates->expiry_s;
    time_t when = is_early ? certificates->start_s : certificates->expiry_s;
    char date[64] = "";
    (void)strftime(date, sizeof date, "%F at %T UTC", gmtime_r(&when, &(struct tm){0}));
    if (is_early)
        error_set(words, "is not valid before %s", date);
    else
        error_set(words, "%s on %s", is_late ? "expired" : "expires", date);
    return !is_early && !is_late;
}
