#include "client/position.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The last part has a fixed width, so that a position that was cut short is not taken for one. */
void position_format(const struct entry_id *id, char text[BATON_POSITION_BYTES])
{
    (void)snprintf(text, BATON_POSITION_BYTES, "%" PRIu64 "-%" PRIu64 "-%" PRIu64 "-%016" PRIx64,
                   id->index, id->era, id->epoch, id->cluster_id);
}

static uint64_t take_number(const char **rest, int base)
{
    char *end = NULL;
    uint64_t number = strtoull(*rest, &end, base);
    *rest = end + (*end == '-');
    return number;
}

bool position_parse(const char *text, struct entry_id *id)
{
    const char *rest = text;
    id->index = take_number(&rest, 10);
    id->era = take_number(&rest, 10);
    id->epoch = take_number(&rest, 10);
    id->cluster_id = take_number(&rest, 16);
    char again[BATON_POSITION_BYTES];
    position_format(id, again);
    return strcmp(again, text) == 0 && id->index != 0 && id->index != UINT64_MAX &&
           id->epoch != 0 && id->cluster_id != 0;
}
