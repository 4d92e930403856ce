/* What the methods in methods.c do. Each `take` gets the request that is listed for it there. */
#ifndef BATON_PORTS_ETCD_SERVICES_H
#define BATON_PORTS_ETCD_SERVICES_H

#include "ports/etcd/call.h"

/* keys.c */
void keys_range(struct call *call, const ProtobufCMessage *request);
void keys_put(struct call *call, const ProtobufCMessage *request);
void keys_delete(struct call *call, const ProtobufCMessage *request);
void keys_txn(struct call *call, const ProtobufCMessage *request);
void keys_compact(struct call *call, const ProtobufCMessage *request);
void keys_stop(struct call *call);

/* watch.c */
void watch_take(struct call *call, const ProtobufCMessage *request);
void watch_resume(struct call *call);
void watch_stop(struct call *call);

/* leases.c */
void leases_grant(struct call *call, const ProtobufCMessage *request);
void leases_revoke(struct call *call, const ProtobufCMessage *request);
void leases_renew(struct call *call, const ProtobufCMessage *request);
void leases_resume_renewals(struct call *call);
void leases_time_to_live(struct call *call, const ProtobufCMessage *request);
void leases_list(struct call *call, const ProtobufCMessage *request);

/* contender.c */
void contender_lock(struct call *call, const ProtobufCMessage *request);
void contender_campaign(struct call *call, const ProtobufCMessage *request);
void contender_resume(struct call *call);
void contender_stop(struct call *call);

/* holder.c */
void holder_unlock(struct call *call, const ProtobufCMessage *request);
void holder_proclaim(struct call *call, const ProtobufCMessage *request);
void holder_resign(struct call *call, const ProtobufCMessage *request);
void holder_show(struct call *call, const ProtobufCMessage *request); /* once, or as a stream */
void holder_resume(struct call *call);
void holder_stop(struct call *call);

/* cluster.c */
void cluster_members(struct call *call, const ProtobufCMessage *request);
void cluster_status(struct call *call, const ProtobufCMessage *request);
void cluster_alarms(struct call *call, const ProtobufCMessage *request);
void cluster_hash(struct call *call, const ProtobufCMessage *request);
void cluster_defragment(struct call *call, const ProtobufCMessage *request);
void cluster_move_leader(struct call *call, const ProtobufCMessage *request);
void cluster_check_health(struct call *call, const ProtobufCMessage *request);
void cluster_probe_health(struct call *call, const ProtobufCMessage *request);

/* login.c */
void login_take(struct call *call, const ProtobufCMessage *request);
void login_status(struct call *call, const ProtobufCMessage *request);

#endif
