#include "fabric/ofi/listener.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <string.h>

#include "common/config/address.h"
#include "fabric/ofi/endpoint_address.h"

static int start_listening(struct ofi_listener *listener, const struct ofi_provider *provider)
{
    socklen_t length = ofi_address_length(&listener->address);
    listener->info = ofi_library.dupinfo(provider->info);
    if (listener->info == NULL)
        return -FI_ENOMEM;
    if (listener->info->src_addrlen != length)
        return -FI_EADDRNOTAVAIL;
    memcpy(listener->info->src_addr, &listener->address, length);

    size_t room = sizeof listener->address;
    int result = fi_passive_ep(provider->fabric, listener->info, &listener->endpoint, NULL);
    if (result == 0)
        result = fi_pep_bind(listener->endpoint, &provider->events->fid, 0);
    if (result == 0)
        result = fi_control(&provider->events->fid, FI_GETWAIT, &listener->events_fd);
    if (result == 0)
        result = fi_listen(listener->endpoint);
    return result == 0 ? fi_getname(&listener->endpoint->fid, &listener->address, &room) : result;
}

int ofi_listener_open(struct ofi_listener *listener, const struct ofi_provider *provider,
                      const struct sockaddr_storage *member, struct error *error)
{
    uint16_t port = ofi_address_port(member);
    listener->address = *member;
    ofi_address_set_port(&listener->address, port == 0 ? 0 : (uint16_t)(port + FABRIC_PORT_OFFSET));
    int result = start_listening(listener, provider);
    if (result == 0)
        return ofi_pending_start(&listener->pending, &listener->address, error);
    char text[ADDRESS_TEXT_BYTES];
    address_format((const struct sockaddr *)&listener->address, text, sizeof text);
    return error_set(error, "cannot listen on %s, the fabric's port (the member's plus %d): %s",
                     text, FABRIC_PORT_OFFSET, ofi_library.strerror(-result));
}

void ofi_listener_close(struct ofi_listener *listener)
{
    if (listener->endpoint != NULL)
        fi_close(&listener->endpoint->fid);
    if (listener->info != NULL)
        ofi_library.freeinfo(listener->info);
}

void ofi_listener_refuse(const struct ofi_listener *listener, const struct fi_info *call)
{
    fi_reject(listener->endpoint, call->handle, NULL, 0);
}
