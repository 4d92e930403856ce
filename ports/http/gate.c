#include "ports/http/gate.h"

#include <unistd.h>

#include "common/base/log.h"
#include "common/config/address.h"

static const char refusal[] = "HTTP/1.1 403 Forbidden\r\n"
                              "Content-Type: text/plain\r\n"
                              "Connection: close\r\n"
                              "\r\n"
                              "this address is not a member's, and http_allow does not list it\n";

int gate_bind(const struct place *place, struct error *error)
{
    struct sockaddr_storage host = address_for_http(&place->config, &place->address);
    struct sockaddr_storage address = address_with_port(
        &host, config_member(&place->config, place->self)->port + HTTP_PORT_OFFSET);
    return listener_bind_tcp_for("HTTP clients", (struct sockaddr *)&address, error);
}

static bool is_allowed(const struct http_host *host, const struct sockaddr *from)
{
    const struct config_http *settings = &host->place->config.http;
    for (size_t i = 0; i < settings->allowed_count; i++) {
        if (address_is_in(from, &settings->allowed[i]))
            return true;
    }
    return directory_admits(host->directory, host->place, from);
}

bool gate_admit(const struct http_host *host, int fd, const struct sockaddr *from)
{
    if (is_allowed(host, from))
        return true;
    char address[ADDRESS_TEXT_BYTES];
    address_format(from, address, sizeof address);
    log_nuisance("refused the HTTP client at %s: http_allow does not list it", address);
    /* Closing on unread input would reset the connection, and might take the reply with it. */
    char unread[4096];
    (void)recv(fd, unread, sizeof unread, 0);
    (void)send(fd, refusal, sizeof refusal - 1, MSG_NOSIGNAL);
    (void)shutdown(fd, SHUT_WR);
    close(fd);
    return false;
}
