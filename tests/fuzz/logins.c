/*
 * What a stock client logs in with: an Authorization header, and a certificate's subject in DER.
 *
 * Sources: ports/http/basic.c net/common_name.c common/wire/users.c
 * Sources: common/wire/machine.c common/wire/record.c
 * Libraries: libsodium libcrypto
 */
#include <openssl/err.h>
#include <openssl/x509.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "net/common_name.h"
#include "ports/http/basic.h"
#include "tests/fuzz/support/fuzz.h"

#define SCHEME "Basic "

static void try_header(const uint8_t *data, size_t size)
{
    char *value = strndup((const char *)data, size);
    fuzz_require(value != NULL);
    struct basic_pair pair;
    if (basic_parse(value, &pair) == BASIC_FOUND) {
        fuzz_require(pair.name_length < pair.length && pair.length <= sizeof pair.text);
        fuzz_require(memchr(pair.text, ':', pair.length) == pair.text + pair.name_length);
    }
    free(value);
}

/* Any bytes that a client encodes come out as they went in, or not at all. */
static void try_round_trip(const uint8_t *data, size_t size)
{
    size_t capacity = sodium_base64_encoded_len(size, sodium_base64_VARIANT_ORIGINAL);
    char *value = malloc(strlen(SCHEME) + capacity);
    fuzz_require(value != NULL);
    sodium_bin2base64(stpcpy(value, SCHEME), capacity, data, size, sodium_base64_VARIANT_ORIGINAL);
    struct basic_pair pair;
    bool is_sound = size <= sizeof pair.text && memchr(data, ':', size) != NULL;
    fuzz_require(basic_parse(value, &pair) == (is_sound ? BASIC_FOUND : BASIC_MALFORMED));
    fuzz_require(!is_sound || (pair.length == size && memcmp(pair.text, data, size) == 0));
    free(value);
}

/* The name is all of the subject's only common name. */
static void require_whole(const X509_NAME *subject, const char *name)
{
    int count = 0;
    for (int i = 0; i < X509_NAME_entry_count(subject); i++) {
        const X509_NAME_ENTRY *entry = X509_NAME_get_entry(subject, i);
        if (OBJ_obj2nid(X509_NAME_ENTRY_get_object(entry)) != NID_commonName)
            continue;
        unsigned char *text = NULL;
        int length = ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(entry));
        fuzz_require(length == (int)strlen(name) && memcmp(text, name, strlen(name)) == 0);
        OPENSSL_free(text);
        count++;
    }
    fuzz_require(count == 1 && user_name_is_valid(name, strlen(name)));
}

static void try_subject(const uint8_t *data, size_t size)
{
    X509_NAME *subject = d2i_X509_NAME(NULL, &data, (long)size);
    ERR_clear_error();
    if (subject == NULL)
        return;
    struct common_name name = common_name_of(subject);
    fuzz_require(ERR_peek_error() == 0);
    if (name.text[0] != '\0')
        require_whole(subject, name.text);
    X509_NAME_free(subject);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_header(data, size);
    try_round_trip(data, size);
    try_subject(data, size);
    return 0;
}

static void seed_subject(int type, const char *text, int length, int count)
{
    X509_NAME *subject = X509_NAME_new();
    for (int i = 0; i < count; i++)
        fuzz_require(X509_NAME_add_entry_by_NID(subject, NID_commonName, type,
                                                (const unsigned char *)text, length, -1, 0) == 1);
    unsigned char *der = NULL;
    int size = i2d_X509_NAME(subject, &der);
    fuzz_require(size > 0);
    fuzz_seed(der, (size_t)size);
    OPENSSL_free(der);
    X509_NAME_free(subject);
}

#define SEED(text) fuzz_seed(text, sizeof(text) - 1)

void fuzz_seeds(void)
{
    SEED("Basic YWRhOnBhc3M6d29yZA==");
    SEED("bASIC \t Og== ");
    SEED("Bearer token");
    SEED("ada:password");
    char longest[USER_NAME_BYTES];
    memset(longest, 'a', sizeof longest);
    seed_subject(V_ASN1_UTF8STRING, longest, sizeof longest, 1);
    seed_subject(V_ASN1_UTF8STRING, longest, sizeof longest - 1, 1);
    seed_subject(V_ASN1_PRINTABLESTRING, "ada", 3, 2);
    seed_subject(V_ASN1_IA5STRING, "ada\0.example.org", 16, 1);
    seed_subject(V_ASN1_BMPSTRING, "\0a\0d\0a", 6, 1);
}
