/* Which member this host is: the hosts file matched against the interfaces' addresses. */
#include <ifaddrs.h>
#include <string.h>

#include "common/base/text.h"
#include "common/config/address.h"
#include "common/config/lines.h"
#include "common/config/members.h"

#define MAX_ADDRESSES_PER_NAME 16

/* Two lists and a remedy must fit one error. */
#define LIST_BYTES 360

enum place {
    PLACE_UNRESOLVED,
    PLACE_ELSEWHERE,
    PLACE_LOOPBACK,
    PLACE_INTERFACE,
};

struct location {
    enum place place;
    struct sockaddr_storage address; /* when on this host */
};

struct survey {
    const struct config *config;
    struct ifaddrs *interfaces;
    struct location locations[MAX_MEMBERS]; /* in the order of the config's members */
};

static enum place place_of(const struct sockaddr *address, const struct ifaddrs *interfaces)
{
    if (address_is_loopback(address))
        return PLACE_LOOPBACK;
    for (const struct ifaddrs *at = interfaces; at != NULL; at = at->ifa_next)
        if (at->ifa_addr != NULL && address_same_host(address, at->ifa_addr))
            return PLACE_INTERFACE;
    return PLACE_ELSEWHERE;
}

/* Of a name's addresses, one that other hosts can reach is preferred, and then IPv4. */
static struct location locate(const struct config_member *member, const struct ifaddrs *interfaces)
{
    struct sockaddr_storage addresses[MAX_ADDRESSES_PER_NAME];
    struct error ignored;
    int count = address_resolve(member, addresses, MAX_ADDRESSES_PER_NAME, &ignored);
    struct location best = {.place = PLACE_UNRESOLVED};
    for (int i = 0; i < count; i++) {
        enum place place = place_of((const struct sockaddr *)&addresses[i], interfaces);
        bool first_ipv4 = addresses[i].ss_family == AF_INET && best.address.ss_family != AF_INET;
        if (place > best.place || (place == best.place && first_ipv4))
            best = (struct location){place, addresses[i]};
    }
    return best;
}

static bool is_here(const struct location *location)
{
    return location->place >= PLACE_LOOPBACK;
}

bool config_member_is_local(const struct config_member *member)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) < 0)
        interfaces = NULL; /* loopback can still be told */
    struct location location = locate(member, interfaces);
    if (interfaces != NULL)
        freeifaddrs(interfaces);
    return is_here(&location);
}

bool address_may_be_own(const struct sockaddr *address)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) < 0)
        return true;
    enum place place = place_of(address, interfaces);
    freeifaddrs(interfaces);
    return place != PLACE_ELSEWHERE;
}

static void list_add(char list[LIST_BYTES], const char *item)
{
    static const char more[] = ", ...";
    if (strstr(list, more) != NULL)
        return;
    if (strlen(list) + strlen(", ") + strlen(item) + sizeof more > LIST_BYTES)
        text_append(list, LIST_BYTES, "%s", more);
    else
        text_append(list, LIST_BYTES, "%s%s", *list != '\0' ? ", " : "", item);
}

/* Completes an error with what the file and the host have, and with the remedy. */
static int explain(const struct survey *survey, const char *remedy, struct error *error)
{
    char members[LIST_BYTES] = "";
    for (size_t i = 0; i < survey->config->member_count; i++) {
        const struct config_member *member = &survey->config->members[i];
        char text[MEMBER_TEXT_BYTES];
        char item[LIST_BYTES] = "";
        text_append(item, sizeof item, "%d = %s%s", member->index, config_member_text(member, text),
                    survey->locations[i].place == PLACE_UNRESOLVED ? " (does not resolve)" : "");
        list_add(members, item);
    }
    char own[LIST_BYTES] = "";
    for (const struct ifaddrs *at = survey->interfaces; at != NULL; at = at->ifa_next) {
        if (at->ifa_addr == NULL ||
            (at->ifa_addr->sa_family != AF_INET && at->ifa_addr->sa_family != AF_INET6))
            continue;
        char text[ADDRESS_TEXT_BYTES];
        address_format(at->ifa_addr, text, sizeof text);
        list_add(own, text);
    }
    return error_set(error, "%s: %s. The file has %s. This host has %s", error->text, remedy,
                     members, *own != '\0' ? own : "no address");
}

/* The pick functions return a position among the config's members, or -1. */
static int pick_wanted(const struct survey *survey, int index, struct error *error)
{
    const struct config *config = survey->config;
    const struct config_member *member = config_member(config, index);
    if (member == NULL) {
        error_set(error, "%s has no member %d", config->path, index);
        return explain(survey, "give --index one of the file's indexes", error);
    }
    if (is_here(&survey->locations[member - config->members]))
        return (int)(member - config->members);
    error_set(error, "member %d, %s, is not on this host", index, member->address);
    config_text_blame(config->path, member->line, error);
    return explain(survey, "correct --index or that line", error);
}

static int pick_only_match(const struct survey *survey, struct error *error)
{
    const struct config *config = survey->config;
    char indexes[LIST_BYTES] = "";
    int matches = 0;
    int match = -1;
    for (size_t i = 0; i < config->member_count; i++) {
        if (is_here(&survey->locations[i])) {
            text_append(indexes, sizeof indexes, "%s%d", matches++ > 0 ? ", " : "",
                        config->members[i].index);
            match = (int)i;
        }
    }
    if (matches == 1)
        return match;
    if (matches == 0) {
        error_set(error, "no member in %s is on this host", config->path);
        return explain(survey,
                       "list one of this host's addresses, or start once the interface "
                       "has its address",
                       error);
    }
    error_set(error, "several members in %s are on this host (%s)", config->path, indexes);
    return explain(survey, "choose one with --index, or start them all with `baton local up`",
                   error);
}

static int check_all_here(const struct survey *survey, struct error *error)
{
    const struct config *config = survey->config;
    for (size_t i = 0; i < config->member_count; i++) {
        if (is_here(&survey->locations[i]))
            continue;
        error_set(error, "fabric = shm needs all members on one host, and %s is not on this one",
                  config->members[i].address);
        config_text_blame(config->path, config->members[i].line, error);
        return explain(survey, "write fabric = verbs, or list only this host's addresses", error);
    }
    return 0;
}

/* Debian's installer maps a host's own name to 127.0.1.1, where no other host can reach it. */
static int check_reachable(const struct survey *survey, size_t self, struct error *error)
{
    const struct config *config = survey->config;
    const struct config_member *member = &config->members[self];
    if (survey->locations[self].place != PLACE_LOOPBACK || config_member_is_loopback(member))
        return 0;
    for (size_t i = 0; i < config->member_count; i++) {
        if (survey->locations[i].place == PLACE_LOOPBACK)
            continue;
        char text[ADDRESS_TEXT_BYTES];
        address_format((const struct sockaddr *)&survey->locations[self].address, text,
                       sizeof text);
        error_set(error,
                  "here %s resolves to the loopback address %s, which other hosts cannot "
                  "reach",
                  member->address, text);
        config_text_blame(config->path, member->line, error);
        return explain(survey, "correct the name in /etc/hosts, or write the numeric address",
                       error);
    }
    return 0;
}

/* Loading the file compares only spellings. Two names may still be one address. */
static int check_no_alias(const struct survey *survey, size_t self, struct error *error)
{
    const struct config *config = survey->config;
    for (size_t i = 0; i < config->member_count; i++) {
        if (i == self ||
            !config_member_ports_overlap(&config->members[i], &config->members[self]) ||
            !address_same_host((const struct sockaddr *)&survey->locations[i].address,
                               (const struct sockaddr *)&survey->locations[self].address))
            continue;
        error_set(error,
                  "%s is the same address as %s on line %d, and their ports overlap: remove "
                  "one, or keep their ports at least %d apart",
                  config->members[self].address, config->members[i].address,
                  config->members[i].line, PORTS_PER_MEMBER);
        return config_text_blame(config->path, config->members[self].line, error);
    }
    return 0;
}

static int pick(const struct survey *survey, int wanted_index, struct error *error)
{
    bool one_host = survey->config->fabric == FABRIC_SHM;
    if (one_host && check_all_here(survey, error) < 0)
        return -1;
    int self = wanted_index != NO_MEMBER ? pick_wanted(survey, wanted_index, error)
                                         : pick_only_match(survey, error);
    if (self < 0 || check_no_alias(survey, (size_t)self, error) < 0 ||
        (!one_host && check_reachable(survey, (size_t)self, error) < 0))
        return -1;
    return self;
}

bool address_is_awaited(const struct config *config, int wanted_index)
{
    bool any_here = false;
    for (size_t i = 0; i < config->member_count; i++) {
        const struct config_member *member = &config->members[i];
        if (config_member_is_local(member))
            any_here = any_here || wanted_index == NO_MEMBER || member->index == wanted_index;
        else if (config->fabric == FABRIC_SHM)
            return true;
    }
    return !any_here;
}

int address_find_self(const struct config *config, int wanted_index,
                      struct sockaddr_storage *address, struct error *error)
{
    struct survey survey = {.config = config};
    if (getifaddrs(&survey.interfaces) < 0)
        return error_system(error, "cannot list this host's addresses");
    for (size_t i = 0; i < config->member_count; i++)
        survey.locations[i] = locate(&config->members[i], survey.interfaces);
    int self = pick(&survey, wanted_index, error);
    freeifaddrs(survey.interfaces);
    if (self < 0)
        return -1;
    *address = survey.locations[self].address;
    return config->members[self].index;
}
