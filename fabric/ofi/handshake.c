#include "fabric/ofi/handshake.h"

#include <string.h>

#include "common/config/address.h"
#include "fabric/ofi/endpoint_address.h"

/* The kernel would go on trying a filtered port for minutes, and the operator hear nothing. */
#define PATIENCE_S 10

static bool we_call_for_control(const struct ofi_link *link)
{
    return link->local->options.self < link->peer;
}

static void call_if_introduced(struct ofi_link *link)
{
    if (link->state != OFI_LINK_JOINING || !link->has_hello)
        return;
    if (we_call_for_control(link))
        ofi_link_call_control(link);
    ofi_link_call_spare(link);
}

void ofi_handshake_begin(struct ofi_link *link)
{
    struct error error;
    if (link->state != OFI_LINK_IDLE)
        return; /* an early set-up message has failed it */
    if (ofi_random(link->token, sizeof link->token, &error) != 0) {
        ofi_link_fail(link, error.text);
        return;
    }
    const struct ofi_local *local = link->local;
    struct ofi_hello hello = {.header = ofi_header_of(OFI_WIRE_HELLO),
                              .beacon = local->beacon.target};
    memcpy(hello.token, link->token, sizeof hello.token);
    ofi_address_pack(&local->listener.address, &hello);
    link->state = OFI_LINK_JOINING;
    local->options.send_setup(local->options.context, link->peer, &hello, sizeof hello);
    call_if_introduced(link);
}

void ofi_handshake_take_hello(struct ofi_link *link, const void *bytes, size_t length)
{
    struct ofi_hello hello = {0};
    if (length == sizeof hello)
        memcpy(&hello, bytes, length);
    if (link->has_hello || !ofi_header_is(hello.header, OFI_WIRE_HELLO) ||
        !ofi_address_unpack(&hello, &link->local->listener.address, &link->address)) {
        ofi_link_fail(link, "its set-up message is not one that this version's ofi fabric expects");
        return;
    }
    link->hello = hello;
    link->has_hello = true;
    call_if_introduced(link);
}

/* Takes the same time wherever they differ. */
static bool same_token(const uint8_t *a, const uint8_t *b)
{
    volatile uint8_t difference = 0;
    for (size_t i = 0; i < OFI_TOKEN_BYTES; i++)
        difference |= a[i] ^ b[i];
    return difference == 0;
}

bool ofi_handshake_answer(struct ofi_link *link, const struct ofi_call *call, struct fi_info *info)
{
    if ((link->state != OFI_LINK_JOINING && link->state != OFI_LINK_UP) ||
        !same_token(call->token, link->token))
        return false;

    struct ofi_connection *connection = &link->control.connection;
    if (ofi_header_is(call->header, OFI_WIRE_LOG)) {
        connection = ofi_writer_make_room(&link->writer);
        ofi_connection_open(connection, &link->local->provider, info);
    } else if (ofi_header_is(call->header, OFI_WIRE_CONTROL) && !we_call_for_control(link) &&
               connection->number == 0) {
        ofi_control_open(&link->control, &link->local->provider, info);
    } else {
        return false;
    }
    ofi_connection_answer(connection, call);
    if (connection->failure != 0)
        ofi_link_fail(link, ofi_connection_why(connection));
    return connection->endpoint != NULL;
}

static bool awaits_connection(const struct ofi_link *link)
{
    if (link->state == OFI_LINK_UP)
        return !link->spare.connected;
    return link->state == OFI_LINK_JOINING && link->has_hello;
}

bool ofi_handshake_expire(struct ofi_link *link, uint64_t now_ns)
{
    if (!awaits_connection(link) || now_ns < link->called_ns + PATIENCE_S * SECOND)
        return false;
    char theirs[ADDRESS_TEXT_BYTES];
    char ours[ADDRESS_TEXT_BYTES];
    address_format((const struct sockaddr *)&link->address, theirs, sizeof theirs);
    address_format((const struct sockaddr *)&link->local->listener.address, ours, sizeof ours);
    struct error error;
    error_set(&error, "no connection in %d s: let the members reach both %s and %s", PATIENCE_S,
              theirs, ours);
    ofi_link_fail(link, error.text);
    return true;
}
