/* What each HTTP request is answered with. */
#ifndef BATON_PORTS_HTTP_ROUTES_H
#define BATON_PORTS_HTTP_ROUTES_H

#include <microhttpd.h>

/* libmicrohttpd's handler. `context` is the struct port_host. */
enum MHD_Result routes_answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_length, void **request);

#endif
