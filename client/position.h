/* A position: an entry's id as text, which users store and never take apart. */
#ifndef BATON_CLIENT_POSITION_H
#define BATON_CLIENT_POSITION_H

#include <baton.h>

#include "common/wire/lineage.h"

void position_format(const struct entry_id *id, char text[BATON_POSITION_BYTES]);

/* False unless position_format() could have written it. */
bool position_parse(const char *text, struct entry_id *id);

#endif
