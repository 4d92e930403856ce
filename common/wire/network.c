#include "common/wire/network.h"

_Static_assert(sizeof(struct network_header) == 16 && sizeof(struct network_offer) == 40,
               "these layouts are exchanged");

/* A message may be longer than we know of, so that a later version can add to it. */
static bool header_is_sound(const struct network_header *header)
{
    static const uint32_t least[] = {
        [NETWORK_ENTRY] = sizeof(struct network_entry),
        [NETWORK_WELCOME] = sizeof(struct network_welcome),
        [NETWORK_REFUSAL] = sizeof(struct network_refusal),
        [NETWORK_DATA] = 1,
        [NETWORK_NOTICE] = sizeof(struct network_notice),
        [NETWORK_OFFER] = sizeof(struct network_offer),
    };
    uint64_t most = header->kind == NETWORK_DATA ? SESSION_QUEUE_BYTES : NETWORK_MESSAGE_BYTES;
    return header->kind >= NETWORK_ENTRY && header->kind <= NETWORK_OFFER &&
           header->length >= least[header->kind] && header->length <= most &&
           header->position <= UINT64_MAX - header->length;
}

static struct stream_piece take(struct network_parser *parser, struct network_input *input,
                                uint64_t until)
{
    struct stream_piece piece = {.bytes = input->bytes,
                                 .length = min_u64(input->length, until - parser->have)};
    input->bytes += piece.length;
    input->length -= piece.length;
    parser->have += piece.length;
    return piece;
}

enum network_event network_parse(struct network_parser *parser, struct network_input *input,
                                 struct stream_piece *piece)
{
    struct network_header *header = &parser->header;
    bool in_header = parser->have < sizeof *header;
    if (in_header) {
        uint8_t *target = (uint8_t *)header + parser->have;
        *piece = take(parser, input, sizeof *header);
        memcpy(target, piece->bytes, piece->length);
        if (parser->have < sizeof *header)
            return NETWORK_NEEDS_MORE;
    }
    if (!header_is_sound(header))
        return NETWORK_IS_GARBLED;
    if (in_header && header->kind == NETWORK_DATA)
        return NETWORK_BEGINS_DATA;

    uint64_t offset = parser->have - sizeof *header;
    *piece = take(parser, input, sizeof *header + header->length);
    piece->position = header->position + offset;
    bool whole = offset + piece->length == header->length;
    if (whole)
        parser->have = 0;
    if (header->kind == NETWORK_DATA)
        return piece->length > 0 ? NETWORK_HAS_DATA : NETWORK_NEEDS_MORE;
    if (offset == 0)
        memset(&parser->message, 0, sizeof parser->message);
    memcpy(parser->message.bytes + offset, piece->bytes, piece->length);
    return whole ? NETWORK_HAS_MESSAGE : NETWORK_NEEDS_MORE;
}
