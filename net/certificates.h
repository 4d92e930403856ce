/* Reads the files that tls_cert, tls_key and tls_ca name, into a context for TLS listeners. */
#ifndef BATON_NET_CERTIFICATES_H
#define BATON_NET_CERTIFICATES_H

#include "common/config/config.h"

struct certificates {
    struct ssl_ctx_st *context; /* NULL if tls_cert is not set */
    int64_t start_s;            /* since 1970: from when, and until when, all of the chain holds */
    int64_t expiry_s;
};

/* Dates are not held against them, since a member that stays down would help nobody. */
int certificates_load(struct certificates *certificates, const struct config *config,
                      struct error *error);

/* Connections that were made with them go on. */
void certificates_free(struct certificates *certificates);

/* Whether they hold now. In either case `words` says from or until when, as "expires on ...". */
bool certificates_are_current(const struct certificates *certificates, struct error *words);

#endif
