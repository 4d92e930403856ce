/* IPv4 and IPv6 addresses of endpoints, and their form in a hello. */
#ifndef BATON_FABRIC_OFI_ENDPOINT_ADDRESS_H
#define BATON_FABRIC_OFI_ENDPOINT_ADDRESS_H

#include <sys/socket.h>

#include "fabric/ofi/wire.h"

socklen_t ofi_address_length(const struct sockaddr_storage *address);
uint16_t ofi_address_port(const struct sockaddr_storage *address);
void ofi_address_set_port(struct sockaddr_storage *address, uint16_t port);

void ofi_address_pack(const struct sockaddr_storage *address, struct ofi_hello *hello);

/* False unless it is of the same family as `own`, whose interface a link-local one is given. */
bool ofi_address_unpack(const struct ofi_hello *hello, const struct sockaddr_storage *own,
                        struct sockaddr_storage *address);

#endif
