/*
 * A browser on this host connects as its user, who may be an admin, and may show a certificate by
 * itself. Any web page could borrow those rights.
 */
#ifndef BATON_PORTS_ETCD_BROWSER_H
#define BATON_PORTS_ETCD_BROWSER_H

#include <microhttpd.h>

#include "ports/etcd/client.h"

/* Fails if a web page may be behind the request. No page has a token. */
struct status browser_check(struct MHD_Connection *http, const struct client *client,
                            bool has_token);

#endif
