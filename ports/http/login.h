/* Whether an HTTP request may be answered: by its address, its password or its certificate. */
#ifndef BATON_PORTS_HTTP_LOGIN_H
#define BATON_PORTS_HTTP_LOGIN_H

#include "ports/http/callers.h"

struct http_verdict {
    unsigned status;   /* of the refusal, or zero if there is none */
    const char *text;  /* and why */
    uint64_t pause_ms; /* unless zero, ask again after that long, and say nothing meanwhile */
};

/* `authorization` is that header's value, or NULL. */
struct http_verdict http_log_in(struct http_caller *caller, const char *authorization);

#endif
