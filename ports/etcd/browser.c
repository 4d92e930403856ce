#include "ports/etcd/browser.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "ports/etcd/turn.h"

#define HOST_BYTES 256

#define SUSPICION(text) FAILURE(PERMISSION_DENIED, "baton: web pages may not use this port, " text)

static bool begins_with(const char *text, const char *beginning)
{
    return strncasecmp(text, beginning, strlen(beginning)) == 0;
}

/* Node's fetch sends Sec-Fetch-Mode alone. A browser that sends it sends Sec-Fetch-Site too. */
static enum MHD_Result find_mark(void *is_found, enum MHD_ValueKind kind, const char *name,
                                 const char *value)
{
    (void)kind;
    (void)value;
    *(bool *)is_found |= strcasecmp(name, MHD_HTTP_HEADER_ORIGIN) == 0 ||
                         strcasecmp(name, MHD_HTTP_HEADER_REFERER) == 0 ||
                         (begins_with(name, "Sec-") && strcasecmp(name, "Sec-Fetch-Mode") != 0);
    return MHD_YES;
}

static const char *header(struct MHD_Connection *http, const char *name)
{
    const char *value = MHD_lookup_connection_value(http, MHD_HEADER_KIND, name);
    return value != NULL ? value : "";
}

/* Whether nobody else can have pointed that name here. `host` may have a port. */
static bool is_own_host(const char *host)
{
    const struct place *place = etcd_host.place;
    char name[HOST_BYTES];
    char own[HOST_BYTES] = "";
    (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(host, ":"), host);
    if (*host == '\0' || *host == '[' || inet_pton(AF_INET, name, &(struct in_addr){0}) == 1 ||
        strcasecmp(name, "localhost") == 0 ||
        strcasecmp(name, config_member(&place->config, place->self)->address) == 0)
        return true;
    return gethostname(own, sizeof own - 1) == 0 && strcasecmp(name, own) == 0;
}

/*
 * Old browsers may send none of the marks. A page can change their User-Agent only for its own
 * site, whose name it must then have pointed here. Under TLS the certificate rules that out.
 */
static struct status check_unmarked(struct MHD_Connection *http, const struct client *client)
{
    const char *agent = header(http, MHD_HTTP_HEADER_USER_AGENT);
    if (begins_with(agent, "Mozilla/") || begins_with(agent, "Opera/"))
        return SUSPICION("and this User-Agent is a browser's: send another, or log in");
    if (strcasecmp(header(http, MHD_HTTP_HEADER_CONTENT_TYPE), "text/plain") == 0)
        return SUSPICION("and text/plain is what their forms send: send application/json");
    if (client->net->socket.tls == NULL && !is_own_host(header(http, MHD_HTTP_HEADER_HOST)))
        return SUSPICION("and this Host may be a site's: use the member's address, or log in");
    return SUCCESS;
}

struct status browser_check(struct MHD_Connection *http, const struct client *client,
                            bool has_token)
{
    bool is_marked = false;
    (void)MHD_get_connection_values(http, MHD_HEADER_KIND, find_mark, &is_marked);
    if (is_marked)
        return FAILURE_BROWSER;
    bool has_own_rights = client->own.caller.privileged || client->has_certificate;
    return has_own_rights && !has_token ? check_unmarked(http, client) : SUCCESS;
}
