#include "common/config/http.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "common/base/text.h"
#include "common/config/words.h"

#define SEPARATORS ", \t"

static const char *const listen_names[] = {
    [HTTP_LISTEN_MEMBER] = "member", [HTTP_LISTEN_ALL] = "all", [HTTP_LISTEN_NONE] = "none"};

const char *config_http_listen_name(enum config_http_listen listen)
{
    return listen_names[listen];
}

int config_set_http_listen(struct config_draft *draft, const char *value, struct error *error)
{
    int choice =
        config_choose(value, listen_names, COUNT(listen_names), "member, all or none", error);
    if (choice < 0)
        return -1;
    draft->config.http.listen = (enum config_http_listen)choice;
    return 0;
}

static int parse_subnet(char *word, struct subnet *subnet, struct error *error)
{
    *subnet = (struct subnet){0};
    if (text_equals_ignoring_case(word, "all"))
        return 0;
    char *slash = strchr(word, '/');
    if (slash != NULL)
        *slash = '\0';
    bool ipv4 = strchr(word, ':') == NULL;
    if (inet_pton(ipv4 ? AF_INET : AF_INET6, word, &subnet->bytes[ipv4 ? 12 : 0]) != 1)
        return error_set(error,
                         "\"%.80s\" is not a numeric address: write the likes of 10.0.0.9, "
                         "10.1.0.0/16 or fd00::/64, or all",
                         word);
    int most = ipv4 ? 32 : 128;
    int bits = most;
    if (slash != NULL && !text_to_int(slash + 1, 0, most, &bits))
        return error_set(error, "%s/%.20s: after the slash, write a number of bits up to %d", word,
                         slash + 1, most);
    if (ipv4)
        subnet->bytes[10] = subnet->bytes[11] = 0xff;
    subnet->bits = (unsigned)(128 - most + bits);
    return 0;
}

int config_set_http_allow(struct config_draft *draft, const char *value, struct error *error)
{
    if (config_is_none(value))
        return 0;
    struct config_http *http = &draft->config.http;
    char words[sizeof http->allow];
    if (strlen(value) >= sizeof words)
        return error_set(error, "the list is longer than %zu characters", sizeof words - 1);
    (void)snprintf(words, sizeof words, "%s", value);
    (void)snprintf(http->allow, sizeof http->allow, "%s", value);
    char *rest = NULL;
    for (char *word = strtok_r(words, SEPARATORS, &rest); word != NULL;
         word = strtok_r(NULL, SEPARATORS, &rest)) {
        if (http->allowed_count == COUNT(http->allowed))
            return error_set(error, "list at most %zu: a network such as 10.1.0.0/16 covers many",
                             COUNT(http->allowed));
        if (parse_subnet(word, &http->allowed[http->allowed_count++], error) < 0)
            return -1;
    }
    return 0;
}
