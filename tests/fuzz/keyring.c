/*
 * A secret's file, which also comes from a peer. What is taken must survive being written out, and
 * whatever a peer then sends: the input's own bytes, as a key and as a report.
 *
 * Sources: net/keyring.c net/keyring_text.c common/base/secret.c common/base/text.c
 * Sources: common/base/error.c
 * Libraries: libsodium
 */
#include <string.h>

#include "net/keyring.h"
#include "tests/fuzz/support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct keyring keyring;
    struct keyring again;
    struct error error = {""};
    if (keyring_parse(&keyring, (const char *)data, size, &error) != 0) {
        fuzz_require(keyring.count == 0 && error.text[0] != '\0');
        return 0;
    }
    char text[KEYRING_TEXT_BYTES];
    fuzz_require(keyring_parse(&again, text, keyring_format(&keyring, text), &error) == 0);
    fuzz_require(memcmp(&keyring, &again, sizeof keyring) == 0);

    struct key key;
    struct keyring_report report;
    for (size_t at = 0; at + sizeof key <= size; at += sizeof key) {
        memcpy(&key, data + at, sizeof key);
        memcpy(&report, data + at, sizeof report);
        keyring_take_key(&keyring, &key);
        keyring_take_report(&keyring, &report);
        fuzz_require(keyring.count > 0 && keyring.count <= KEYRING_KEYS &&
                     secret_is_set(&keyring.keys[0].secret));
    }
    return 0;
}

void fuzz_seeds(void)
{
    static const char plain[] = "\ufeffany sixteen bytes or more\r\n";
    fuzz_seed(plain, strlen(plain));
    struct keyring keyring = keyring_without_secret();
    keyring.file_id = 7;
    keyring.retired_id = 8;
    for (uint8_t i = 1; i < KEYRING_KEYS; i++) {
        char text[KEYRING_TEXT_BYTES];
        keyring_rotate(&keyring, (struct secret){{i}}, i % 2);
        fuzz_seed(text, keyring_format(&keyring, text));
    }
}
