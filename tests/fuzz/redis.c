/*
 * The Redis request parser, the options of an append, and stored field lists.
 *
 * Sources: ports/redis/parser.c ports/redis/options.c common/base/error.c
 * Sources: ports/redis/entry.c ports/redis/resp.c net/buffer.c common/base/text.c
 * Libraries: libsodium
 */
#include <stdlib.h>
#include <string.h>

#include "common/wire/batch.h"
#include "ports/redis/options.h"
#include "tests/fuzz/support/fuzz.h"

/* Small, so that inputs reach it. */
#define LIMIT_BYTES 4096

static struct words whole;
static struct words pieced;

static void require_same(const struct word *a, const struct word *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fuzz_require(a[i].length == b[i].length &&
                     memcmp(a[i].bytes, b[i].bytes, a[i].length) == 0);
}

/* An entry's fields are written as an array of strings, which the parser can read back. */
static void require_round_trip(struct fields fields)
{
    size_t length = entry_length(fields);
    uint8_t *payload = malloc(max_u64(length, 1));
    fuzz_require(payload != NULL);
    entry_encode(fields, payload);
    size_t total = 0;
    struct resp out = {.buffer.total = &total, .version = 2};
    entry_write(&out, (struct stream_id){.index = 1}, entry_flags(fields),
                (struct word){payload, length});
    buffer_consume(&out.buffer, strlen("*2\r\n$3\r\n1-0\r\n"));

    struct parser parser = {0};
    fuzz_require(parse_request(&parser, buffer_bytes(&out.buffer), out.buffer.length, MIB,
                               &pieced) == PARSE_DONE);
    fuzz_require(parser.checked == out.buffer.length && pieced.count == fields.count);
    require_same(pieced.at, fields.words, fields.count);
    buffer_clear(&out.buffer);
    fuzz_require(total == 0);
    free(payload);
}

/* Gives the request's length, or zero if there is none. */
static size_t try_request(const uint8_t *data, size_t size)
{
    struct parser at_once = {0};
    enum parse_result result = parse_request(&at_once, data, size, LIMIT_BYTES, &whole);

    /* How the bytes arrive makes no difference, and nor does asking again. */
    struct parser in_pieces = {0};
    enum parse_result last = PARSE_MORE;
    for (size_t length = 0; length < size && last == PARSE_MORE;) {
        length = min_u64(length + 1 + data[length] % 7, size);
        last = parse_request(&in_pieces, data, length, LIMIT_BYTES, &pieced);
    }
    fuzz_require(last == result);
    fuzz_require(parse_request(&in_pieces, data, size, LIMIT_BYTES, &pieced) == result);
    fuzz_require(at_once.needed <= LIMIT_BYTES && (result != PARSE_FAULT || at_once.fault != NULL));
    if (result != PARSE_DONE)
        return 0;
    fuzz_require(at_once.checked > 0 && at_once.checked <= min_u64(size, LIMIT_BYTES));
    fuzz_require(in_pieces.checked == at_once.checked && pieced.count == whole.count);
    require_same(whole.at, pieced.at, whole.count);

    struct append append;
    if (whole.count >= 2 && append_parse(&whole, &append) == NULL)
        require_round_trip(append.fields);
    return at_once.checked;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t total = 0;
    struct resp out = {.buffer.total = &total, .version = 3};
    entry_write(&out, (struct stream_id){size, UINT64_MAX, true}, ENTRY_FIELDS,
                (struct word){data, size});
    buffer_clear(&out.buffer);

    for (size_t length = 1; length > 0 && size > 0; data += length, size -= length)
        length = try_request(data, size);
    return 0;
}

#define SEED(text) fuzz_seed(text, sizeof(text) - 1)

void fuzz_seeds(void)
{
    SEED("*5\r\n$4\r\nXADD\r\n$3\r\nlog\r\n$1\r\n*\r\n$4\r\ndata\r\n$0\r\n\r\n*0\r\nPING\n");
    SEED("XADD log NOMKSTREAM KEEPREF IDMP p 1 MAXLEN ~ 5 LIMIT 2 * a \"b\\x41\\n\" 'c\\'' d\r\n");
    SEED("BATON.XADD log IFLOCK jobs:a 12 * a b\r\n");
    SEED("BATON.XADD log IFEPOCH 17 IFLAST 4-0 SYNC IDMPAUTO p MINID = 3-1 * a b\r\n");
    SEED("XADD log 18446744073709551615-* a b\r\n*1\r\n$4090\r\n");
    SEED("\1\0\0\0a\2\0\0\0bc");
}
