/* Where the HTTP port listens, and whom it lets in. */
#ifndef BATON_PORTS_HTTP_GATE_H
#define BATON_PORTS_HTTP_GATE_H

#include "ports/http/http.h"

/* Gives a listening socket, or -1. */
int gate_bind(const struct place *place, struct error *error);

/* If not, it has told the caller why and closed `fd`. No stranger's byte reaches the parser. */
bool gate_admit(const struct http_host *host, int fd, const struct sockaddr *from);

#endif
