#include "client/directory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/config/listen.h"

#define RESOLVE_EVERY_NS (30 * SECOND)
#define RESOLVE_AGAIN_NS (5 * SECOND) /* while the name has never resolved */
#define SOURCE_PATIENCE_NS (500 * MILLISECOND)

void directory_init(struct directory *directory, const struct config *config)
{
    *directory = (struct directory){.revision = 1};
    config_configuration(config, &directory->filed);
    directory->members = directory->filed.members;
}

void directory_close(struct directory *directory)
{
    survey_end(&directory->survey);
}

void directory_learn(struct directory *directory, const struct configuration *configuration)
{
    if (configuration->version == 0 ||
        (directory->version != 0 && !configuration_is_newer(configuration, &directory->listed)))
        return;
    directory->listed = *configuration;
    directory->version = configuration->version;
    directory->members = configuration->members;
    directory->revision++;
}

/* A pipe has been read already, and opening it again could block. */
static void load_members(struct configuration *configuration, const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return;
    struct config *config = malloc(sizeof *config);
    struct error error;
    if (config != NULL && config_load(config, path, &error) == 0)
        config_configuration(config, configuration);
    free(config);
}

void directory_reread(struct directory *directory, const char *path)
{
    struct configuration filed = directory->filed;
    load_members(&filed, path);
    uint16_t members = directory->listed.members | filed.members;
    bool edited = false;
    FOR_MEMBERS (member, filed.members | directory->filed.members)
        edited |= !configuration_agrees_on(&filed, &directory->filed, member);
    if (edited)
        directory->own = 0;
    directory->revision += edited || members != directory->members;
    directory->filed = filed;
    directory->members = members;
}

/*
 * Stores the member's addresses, the likelier first, and gives how many there are.
 *
 * A client's file may name another way to the same member, such as a forwarded port. That is likely
 * for a founder. For a later member, the line is more likely a predecessor's.
 */
static size_t places_of(const struct directory *directory, int member,
                        struct config_member places[MEMBER_PLACES])
{
    bool is_founder = directory->listed.seats[member].since <= 1;
    const struct configuration *sources[MEMBER_PLACES] = {
        is_founder ? &directory->filed : &directory->listed,
        is_founder ? &directory->listed : &directory->filed,
    };
    size_t count = 0;
    if (has_member(sources[0]->members, member))
        places[count++] = config_member_of(sources[0], member);
    if (has_member(sources[1]->members, member) &&
        !configuration_agrees_on(sources[0], sources[1], member))
        places[count++] = config_member_of(sources[1], member);
    return count;
}

void directory_locate(const struct directory *directory, int member, struct endpoint *endpoint)
{
    struct config_member places[MEMBER_PLACES];
    size_t count = places_of(directory, member, places);
    bool same = count == endpoint->place_count;
    for (size_t i = 0; i < count; i++) {
        struct config_member *place = &endpoint->places[i];
        same &= place->port == places[i].port && strcmp(place->address, places[i].address) == 0;
        *place = places[i];
    }
    if (same)
        return;
    endpoint_forget(endpoint);
    endpoint->place_count = count;
    endpoint->dial_at_ns = endpoint->pause_ns = 0;
    endpoint->foreign_until_ns = 0;
    endpoint->next = 0;
    endpoint->here = false;
}

/* Asks for the names that are new or did not resolve, and takes this host's addresses afresh. */
static void renew_survey(struct directory *directory, uint64_t now_ns)
{
    FOR_MEMBERS (member, directory->members) {
        struct config_member places[MEMBER_PLACES];
        if (places_of(directory, member, places) > 0)
            survey_add(&directory->survey, &places[0]);
    }
    survey_review(&directory->survey);
    directory->renewed_ns = now_ns;
}

const struct survey *directory_survey(struct directory *directory, uint64_t now_ns)
{
    if (directory->surveyed != directory->revision) {
        directory->surveyed = directory->revision;
        directory->surveyed_ns = now_ns;
        renew_survey(directory, now_ns);
    } else if (survey_has_news(&directory->survey)) {
        survey_review(&directory->survey);
    }
    return &directory->survey;
}

void endpoint_forget(struct endpoint *endpoint)
{
    for (size_t i = 0; i < MEMBER_PLACES; i++) {
        lookup_end(endpoint->lookups[i]);
        lookup_end(endpoint->answers[i]);
        endpoint->lookups[i] = endpoint->answers[i] = NULL;
    }
    endpoint->resolve_at_ns = 0;
    endpoint->awaits_name = false;
}

static bool has_address(const struct lookup *lookup)
{
    struct sockaddr_storage address;
    struct error ignored;
    return lookup_result(lookup, 0, &address, 1, &ignored) > 0;
}

/* While the resolver is down, the last known addresses are the best guess. */
static void take_answer(struct endpoint *endpoint, size_t place)
{
    struct lookup *lookup = endpoint->lookups[place];
    if (lookup == NULL || !lookup_is_answered(lookup))
        return;
    bool is_better = has_address(lookup) || !has_address(endpoint->answers[place]);
    lookup_end(is_better ? endpoint->answers[place] : lookup);
    if (is_better)
        endpoint->answers[place] = lookup;
    endpoint->lookups[place] = NULL;
}

static void ask_again(struct endpoint *endpoint, uint64_t now_ns)
{
    if (endpoint->resolve_at_ns == 0)
        endpoint->prefer_until_ns = now_ns + SURVEY_GRACE_NS;
    for (size_t i = 0; i < endpoint->place_count; i++) {
        if (endpoint->lookups[i] == NULL)
            endpoint->lookups[i] = lookup_start(&endpoint->places[i]);
    }
    bool is_known = has_address(endpoint->answers[0]);
    endpoint->resolve_at_ns = now_ns + (is_known ? RESOLVE_EVERY_NS : RESOLVE_AGAIN_NS);
}

int endpoint_resolve(struct endpoint *endpoint, uint64_t now_ns, struct error *error)
{
    if (now_ns >= endpoint->resolve_at_ns)
        ask_again(endpoint, now_ns);
    size_t count = 0;
    bool unanswered = false;
    for (size_t i = 0; i < endpoint->place_count; i++) {
        take_answer(endpoint, i);
        const struct lookup *answer = endpoint->answers[i];
        unanswered |= answer == NULL && endpoint->lookups[i] != NULL;
        int found = lookup_result(answer != NULL ? answer : endpoint->lookups[i],
                                  endpoint->places[i].port + CLIENT_PORT_OFFSET,
                                  endpoint->addresses + count, ENDPOINT_ADDRESSES, error);
        count += found > 0 ? (size_t)found : 0;
    }
    endpoint->awaits_name = unanswered && (count == 0 || now_ns < endpoint->prefer_until_ns);
    if (count == 0)
        return -1;
    endpoint->count = count;
    endpoint->next %= count;
    return endpoint->awaits_name ? error_set(error, "the name service has not answered") : 0;
}

/* One file may have a name where the other has a number. */
static bool resolves_to(struct endpoint *endpoint, const struct sockaddr *address)
{
    struct error ignored;
    uint64_t begun_ns = clock_now_ns();
    while (endpoint_resolve(endpoint, clock_now_ns(), &ignored) != 0) {
        if (!endpoint->awaits_name)
            return false;
        struct timespec pause = clock_timespec(lookup_pause_ns(clock_now_ns() - begun_ns));
        nanosleep(&pause, NULL);
    }
    for (size_t i = 0; i < endpoint->count; i++) {
        const struct sockaddr *client_port = (const struct sockaddr *)&endpoint->addresses[i];
        if (address_same_host(client_port, address) &&
            address_port(client_port) == address_port(address) + CLIENT_PORT_OFFSET)
            return true;
    }
    return false;
}

int directory_check_hello(struct session_hello *hello, const struct directory *directory,
                          struct endpoint *endpoint, struct error *error)
{
    const struct sockaddr *address = (const struct sockaddr *)&hello->address;
    if (configuration_digest_shared(&hello->members, &directory->filed) != 0 ||
        configuration_digest_shared(&hello->members, &directory->listed) != 0 ||
        resolves_to(endpoint, address))
        return 0;
    char text[ADDRESS_TEXT_BYTES];
    address_format(address, text, sizeof text);
    hello->hosts_file[sizeof hello->hosts_file - 1] = '\0';
    text_mend_utf8(hello->hosts_file);
    return error_set(error, "it is another cluster's member, at %s in %s", text, hello->hosts_file);
}

void directory_choose_cluster(struct directory *directory,
                              const struct configuration_digest *members, bool opening)
{
    uint16_t shared = configuration_digest_shared(members, &directory->filed);
    bool is_same = (shared & directory->own) != 0 ||
                   configuration_digest_shared(members, &directory->listed) != 0;
    if (is_same)
        directory->own |= shared;
    else if (directory->own == 0 ||
             (opening && __builtin_popcount(shared) > __builtin_popcount(directory->own)))
        directory->own = shared;
}

bool directory_excludes(const struct directory *directory,
                        const struct configuration_digest *members)
{
    uint16_t shared = configuration_digest_shared(members, &directory->filed);
    return shared != 0 && (shared & directory->own) == 0;
}
