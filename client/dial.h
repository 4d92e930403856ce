/* When a dialer opens and closes its links, and by which way. For dialer.c only. */
#ifndef BATON_CLIENT_DIAL_H
#define BATON_CLIENT_DIAL_H

#include "client/dialer.h"

/* Adds to the dialer's event descriptor. */
int dial_watch(const struct dialer *dialer, int descriptor);
void dial_hang_up(struct dialer *dialer, struct transport *transport, const char *why);

/* Call it when a link has come up. Hangs up that one, or others, if they are of two clusters. */
void dial_drop_other_clusters(struct dialer *dialer, const struct transport *greeted);

/* Takes the member's Unix socket if it answers. If not, the link stays down, or on the network. */
void dial_locally(struct dialer *dialer, struct transport *transport);

/* The same for every link that is down, and whether that is due. */
void dial_sockets(struct dialer *dialer, uint64_t now_ns);
bool dial_is_due(const struct dialer *dialer, uint64_t now_ns);

bool dial_needs_network(struct dialer *dialer, uint64_t now_ns);

/* Keeps the timers of links over the network, and opens or closes them as needed. */
void dial_network(struct dialer *dialer, uint64_t now_ns);
void dial_tend_greetings(struct dialer *dialer, uint64_t now_ns);

#endif
