/* A link's control connection: messages, and reads of the peer's beacon. */
#ifndef BATON_FABRIC_OFI_CONTROL_H
#define BATON_FABRIC_OFI_CONTROL_H

#include "fabric/beacon.h"
#include "fabric/ofi/provider.h"

struct ofi_control_buffers {
    uint8_t outgoing[OFI_MESSAGE_WINDOW][MAX_MESSAGE_BYTES];
    uint8_t incoming[OFI_MESSAGE_WINDOW][MAX_MESSAGE_BYTES];
    struct beacon beacon;
};

/* Message number N uses slot N modulo the window, in either direction. */
struct ofi_control {
    int peer;
    struct ofi_control_buffers *buffers;
    void *descriptor; /* of the buffers */
    struct ofi_connection connection;

    uint64_t sent;
    uint64_t retired; /* all before it have completed */
    bool sending[OFI_MESSAGE_WINDOW];

    uint64_t taken;
    uint64_t released;                  /* all before it have their slots posted again */
    size_t lengths[OFI_MESSAGE_WINDOW]; /* zero while a slot awaits its message */

    bool reading;
    bool has_read;
};

/* Opens the connection with every receive posted, ready to call or answer. */
void ofi_control_open(struct ofi_control *control, struct ofi_provider *provider,
                      struct fi_info *info);

bool ofi_control_send(struct ofi_control *control, const void *bytes, size_t length);
void ofi_control_read(struct ofi_control *control, const struct ofi_target *beacon);
void ofi_control_complete(struct ofi_control *control, struct ofi_work work, size_t length);

static inline bool ofi_control_has_message(const struct ofi_control *control)
{
    return control->lengths[control->taken % OFI_MESSAGE_WINDOW] != 0;
}

/* The message is good until ofi_control_release(). */
const void *ofi_control_take(struct ofi_control *control, size_t *length);
void ofi_control_release(struct ofi_control *control);

#endif
