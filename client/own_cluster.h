/*
 * Whether a member that answers is of the cluster that a handle's hosts file names. The file only
 * has to lead to one of the cluster's present members, so its other lines may lead anywhere.
 */
#ifndef BATON_CLIENT_OWN_CLUSTER_H
#define BATON_CLIENT_OWN_CLUSTER_H

#include "client/remote/endpoint.h"
#include "common/wire/session_hello.h"

/*
 * At a Unix socket, which no address has led to. Failure names the member's address and its hosts
 * file. Asks the resolver only if the addresses differ as they are written.
 */
int own_cluster_check(struct session_hello *hello, const struct directory *directory,
                      struct endpoint *endpoint, struct error *error);

/*
 * A removed member's host may have joined another cluster, and then an old file leads to two. Of
 * those that answer while the handle opens, its own is the one with the most of the file's members.
 */
void own_cluster_choose(struct directory *directory, const struct configuration_digest *members,
                        bool opening);

/* Whether a member with that list is of another cluster than the one that was chosen. */
bool own_cluster_excludes(const struct directory *directory,
                          const struct configuration_digest *members);

/* Whether no cluster that has yet to answer can have more of the file's members. */
bool own_cluster_is_certain(const struct directory *directory);

#endif
