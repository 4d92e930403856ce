#include "fabric/ofi/endpoint_address.h"

#include <netinet/in.h>
#include <stddef.h>
#include <string.h>

struct layout {
    uint8_t ip_version;
    socklen_t length;
    size_t port_offset;
    size_t host_offset;
    size_t host_bytes;
};

static const struct layout *layout_of(const struct sockaddr_storage *address)
{
    static const struct layout v4 = {
        4, sizeof(struct sockaddr_in), offsetof(struct sockaddr_in, sin_port),
        offsetof(struct sockaddr_in, sin_addr), sizeof(struct in_addr)};
    static const struct layout v6 = {
        6, sizeof(struct sockaddr_in6), offsetof(struct sockaddr_in6, sin6_port),
        offsetof(struct sockaddr_in6, sin6_addr), sizeof(struct in6_addr)};
    return address->ss_family == AF_INET ? &v4 : &v6;
}

socklen_t ofi_address_length(const struct sockaddr_storage *address)
{
    return layout_of(address)->length;
}

uint16_t ofi_address_port(const struct sockaddr_storage *address)
{
    uint16_t port;
    memcpy(&port, (const uint8_t *)address + layout_of(address)->port_offset, sizeof port);
    return ntohs(port);
}

void ofi_address_set_port(struct sockaddr_storage *address, uint16_t port)
{
    port = htons(port);
    memcpy((uint8_t *)address + layout_of(address)->port_offset, &port, sizeof port);
}

void ofi_address_pack(const struct sockaddr_storage *address, struct ofi_hello *hello)
{
    const struct layout *layout = layout_of(address);
    memcpy(hello->address, (const uint8_t *)address + layout->host_offset, layout->host_bytes);
    hello->port = ofi_address_port(address);
    hello->ip_version = layout->ip_version;
}

bool ofi_address_unpack(const struct ofi_hello *hello, const struct sockaddr_storage *own,
                        struct sockaddr_storage *address)
{
    const struct layout *layout = layout_of(own);
    if (hello->ip_version != layout->ip_version)
        return false;
    *address = *own;
    memcpy((uint8_t *)address + layout->host_offset, hello->address, layout->host_bytes);
    ofi_address_set_port(address, hello->port);
    return true;
}
