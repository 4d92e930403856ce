#include "tests/sim/lists.h"

#include <string.h>

uint16_t hosts_of(const struct configuration *configuration, uint16_t members)
{
    uint16_t hosts = 0;
    FOR_MEMBERS (member, members)
        hosts |= member_bit(host_at(configuration, member));
    return hosts;
}

struct list list_of(const struct configuration *configuration)
{
    struct list list = {.generation = configuration->generation,
                        .version = configuration->version,
                        .members = hosts_of(configuration, configuration->members),
                        .voters = hosts_of(configuration, configuration->voters)};
    FOR_MEMBERS (member, configuration->members)
        list.since[host_at(configuration, member)] = configuration->seats[member].since;
    return list;
}

bool list_equals(const struct list *list, const struct list *other)
{
    return memcmp(list, other, offsetof(struct list, committed)) == 0;
}

bool list_is_one_step(const struct list *list, const struct list *next)
{
    FOR_MEMBERS (host, next->members) {
        bool is_new = !has_member(list->members, host);
        if (next->since[host] != (is_new ? next->version : list->since[host]))
            return false;
    }
    unsigned changed = (list->members ^ next->members) | (list->voters ^ next->voters);
    return next->generation == list->generation && next->version == list->version + 1 &&
           __builtin_popcount(changed) == 1 && (next->voters & ~list->members) == 0 &&
           (list->voters & next->members & ~next->voters) == 0;
}

void list_make_provisional(struct configuration *configuration, uint16_t hosts)
{
    *configuration = (struct configuration){0};
    FOR_MEMBERS (host, hosts) {
        configuration->members |= member_bit(index_of(host));
        configuration->seats[index_of(host)] = seat_of(host);
    }
    configuration->voters = configuration->members;
}
