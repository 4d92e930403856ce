/* Whether the member behind a Unix socket is of the cluster that a handle's hosts file names. */
#ifndef BATON_CLIENT_KINSHIP_H
#define BATON_CLIENT_KINSHIP_H

#include "client/remote/whereabouts.h"
#include "common/session_hello.h"

/*
 * The file only has to lead to one of the cluster's present members, and so does a list that the
 * handle has been shown since. Failure names the member's address and its hosts file. Asks the
 * resolver only if the addresses differ as they are written.
 */
int kinship_check(struct session_hello *hello, const struct directory *directory,
                  struct whereabouts *whereabouts, struct error *error);

#endif
