/* The line that the log and `status` show for the fabric. */
#ifndef BATON_FABRIC_VERBS_DETAILS_H
#define BATON_FABRIC_VERBS_DETAILS_H

#include "fabric/verbs/link.h"

/* This end's device and settings, then each link that is up with another method or MTU. */
void verbs_describe(char *text, size_t capacity, const struct verbs_local *local,
                    const struct verbs_link links[MAX_MEMBERS]);

#endif
