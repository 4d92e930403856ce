/* What the port knows of the cluster, from all that its member has told it. */
#ifndef BATON_PORTS_ETCD_OUTLOOK_H
#define BATON_PORTS_ETCD_OUTLOOK_H

#include "ports/etcd/api.pb-c.h"
#include "ports/upstream.h"

/* Zero means none to etcd's clients. In hexadecimal, an id ends in the member's index. */
#define FIRST_MEMBER_ID 0xba7000U

/* The port's sessions take no detour, since its clients can move, and searches cannot follow. */
void outlook_open_upstream(struct upstream *upstream, void (*wake)(void),
                           struct upstream_user user);

/* `probe` shows it the leader, from the first outlook_refresh() on. */
void outlook_open(struct upstream *probe);
void outlook_refresh(void);

/* Zero if this member knows no leader just now. */
uint64_t outlook_leader_epoch(void);

/* Whether there has been no leader for longer than any failover takes. */
bool outlook_is_leaderless(void);

uint64_t outlook_timeout_ms(void);

/* A client may be told of that revision. */
void outlook_learn(struct lineage lineage, int64_t revision);

/* For a read that must see all that this member's clients have been told. */
struct lookup_terms outlook_terms(void);

Etcd__Header outlook_header(int64_t revision);

#endif
