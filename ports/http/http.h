/* The HTTP port. libmicrohttpd runs on the main thread's loop, and needs only statistics. */
#ifndef BATON_PORTS_HTTP_HTTP_H
#define BATON_PORTS_HTTP_HTTP_H

#include "net/listener.h"
#include "ports/http/callers.h"
#include "ports/port.h"

struct http {
    struct port_host host;
    struct http_callers callers; /* with no library while the port is closed */
    struct listener listener;
    uv_poll_t poll;
    uv_timer_t timer;
    bool is_wanted; /* the library has work that its descriptor may not show */
};

/* Opens the port, unless the hosts file says not to. `http` must outlast the loop. */
int http_open(struct http *http, const struct port_host *host, struct error *error);
void http_close(struct http *http);

#endif
