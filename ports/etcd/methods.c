#include "ports/etcd/methods.h"

#include <string.h>

#include "ports/etcd/api.pb-c.h"
#include "ports/etcd/services.h"

/* Requests that stand for the three roles. */
#define READS .needs = REQUEST_STATUS
#define WRITES .needs = REQUEST_COMMAND
#define ADMINISTERS .needs = REQUEST_TRANSFER

#define TAKES(type, function) &etcd__##type##__descriptor, function
#define CONTENDS .resume = contender_resume, .stop = contender_stop
#define OBSERVES .resume = holder_resume, .stop = holder_stop
#define BOTH_STREAM .takes_stream = true, .gives_stream = true

#define NO_MEMBER_CHANGES \
    .refusal = "baton: change the members with `baton member add` and `baton member remove`"
#define NO_SWITCH \
    .refusal =    \
        "baton: logins are always needed, but for admins on a member's host: see `baton user`"
#define NO_USER_CHANGES \
    .refusal =          \
        "baton: manage users with `baton user add`, `baton user list` and `baton user remove`"
#define NO_ROLES                                                                               \
    .refusal = "baton: the roles are read, write and admin, each for all keys: give one with " \
               "`baton user add NAME --role ROLE`"

#define SERVER "/etcdserverpb."

/* The commonest come first. */
static const struct method methods[] = {
    {SERVER "KV/Put", "/kv/put", TAKES(put_request, keys_put), WRITES, .stop = keys_stop},
    {SERVER "KV/Range", "/kv/range", TAKES(range_request, keys_range), READS, .stop = keys_stop},
    {SERVER "KV/Txn", "/kv/txn", TAKES(txn_request, keys_txn), READS, .stop = keys_stop},
    {SERVER "KV/DeleteRange", "/kv/deleterange", TAKES(delete_request, keys_delete), WRITES,
     .stop = keys_stop},
    {SERVER "KV/Compact", "/kv/compaction", TAKES(compact_request, keys_compact), WRITES},

    {SERVER "Watch/Watch", "/watch", TAKES(watch_request, watch_take), READS, BOTH_STREAM,
     .resume = watch_resume, .stop = watch_stop},

    {SERVER "Lease/LeaseGrant", "/lease/grant", TAKES(grant_request, leases_grant), WRITES},
    {SERVER "Lease/LeaseRevoke", "/lease/revoke", TAKES(lease, leases_revoke), WRITES},
    {SERVER "Lease/LeaseKeepAlive", "/lease/keepalive", TAKES(lease, leases_renew), WRITES,
     BOTH_STREAM, .resume = leases_resume_renewals},
    {SERVER "Lease/LeaseTimeToLive", "/lease/timetolive",
     TAKES(time_to_live_request, leases_time_to_live), READS},
    {SERVER "Lease/LeaseLeases", "/lease/leases", TAKES(nothing, leases_list), READS},

    {"/v3lockpb.Lock/Lock", "/lock/lock", TAKES(lock_request, contender_lock), WRITES, CONTENDS},
    {"/v3lockpb.Lock/Unlock", "/lock/unlock", TAKES(unlock_request, holder_unlock), WRITES},
    {"/v3electionpb.Election/Campaign", "/election/campaign",
     TAKES(campaign_request, contender_campaign), WRITES, CONTENDS},
    {"/v3electionpb.Election/Proclaim", "/election/proclaim",
     TAKES(proclaim_request, holder_proclaim), WRITES},
    {"/v3electionpb.Election/Resign", "/election/resign", TAKES(resign_request, holder_resign),
     WRITES},
    {"/v3electionpb.Election/Leader", "/election/leader", TAKES(leader_request, holder_show), READS,
     OBSERVES},
    {"/v3electionpb.Election/Observe", "/election/observe", TAKES(leader_request, holder_show),
     READS, .gives_stream = true, OBSERVES},

    {SERVER "Cluster/MemberList", "/cluster/member/list", TAKES(members_request, cluster_members),
     READS, .serves_strangers = true},
    {SERVER "Cluster/MemberAdd", "/cluster/member/add", NO_MEMBER_CHANGES},
    {SERVER "Cluster/MemberRemove", "/cluster/member/remove", NO_MEMBER_CHANGES},
    {SERVER "Cluster/MemberUpdate", "/cluster/member/update", NO_MEMBER_CHANGES},
    {SERVER "Cluster/MemberPromote", "/cluster/member/promote",
     .refusal = "baton: a learner from `baton member add` gets its vote once it has caught up"},

    {SERVER "Maintenance/Status", "/maintenance/status", TAKES(nothing, cluster_status), READS},
    {SERVER "Maintenance/Alarm", "/maintenance/alarm", TAKES(alarm_request, cluster_alarms), READS},
    {SERVER "Maintenance/Hash", "/maintenance/hash", TAKES(hash_request, cluster_hash), READS},
    {SERVER "Maintenance/HashKV", "/maintenance/hashkv", TAKES(hash_request, cluster_hash), READS},
    {SERVER "Maintenance/Defragment", "/maintenance/defragment", TAKES(nothing, cluster_defragment),
     ADMINISTERS},
    {SERVER "Maintenance/MoveLeader", "/maintenance/transfer-leadership",
     TAKES(move_leader_request, cluster_move_leader), ADMINISTERS},
    {SERVER "Maintenance/Snapshot", "/maintenance/snapshot",
     .refusal = "baton: there are no snapshot files of etcd's kind: use `baton backup` and "
                "`baton restore`"},
    {SERVER "Maintenance/Downgrade", "/maintenance/downgrade",
     .refusal = "baton: an upgrade rolls back by restarting members with the earlier batond"},

    {"/grpc.health.v1.Health/Check", NULL, TAKES(health_request, cluster_check_health), .needs = 0},

    {SERVER "Auth/Authenticate", "/auth/authenticate", TAKES(login_request, login_take),
     .needs = 0},
    {SERVER "Auth/AuthStatus", "/auth/status", TAKES(nothing, login_status), READS},
    {SERVER "Auth/AuthEnable", "/auth/enable", NO_SWITCH},
    {SERVER "Auth/AuthDisable", "/auth/disable", NO_SWITCH},
    {SERVER "Auth/UserAdd", "/auth/user/add", NO_USER_CHANGES},
    {SERVER "Auth/UserGet", "/auth/user/get", NO_USER_CHANGES},
    {SERVER "Auth/UserList", "/auth/user/list", NO_USER_CHANGES},
    {SERVER "Auth/UserDelete", "/auth/user/delete", NO_USER_CHANGES},
    {SERVER "Auth/UserChangePassword", "/auth/user/changepw", NO_USER_CHANGES},
    {SERVER "Auth/UserGrantRole", "/auth/user/grant", NO_ROLES},
    {SERVER "Auth/UserRevokeRole", "/auth/user/revoke", NO_ROLES},
    {SERVER "Auth/RoleAdd", "/auth/role/add", NO_ROLES},
    {SERVER "Auth/RoleGet", "/auth/role/get", NO_ROLES},
    {SERVER "Auth/RoleList", "/auth/role/list", NO_ROLES},
    {SERVER "Auth/RoleDelete", "/auth/role/delete", NO_ROLES},
    {SERVER "Auth/RoleGrantPermission", "/auth/role/grant", NO_ROLES},
    {SERVER "Auth/RoleRevokePermission", "/auth/role/revoke", NO_ROLES},
};

const struct method health_probe = {NULL, NULL, TAKES(nothing, cluster_probe_health), .needs = 0};

const struct method *method_at_grpc_path(const char *path)
{
    for (size_t i = 0; i < sizeof methods / sizeof *methods; i++) {
        if (strcmp(methods[i].grpc_path, path) == 0)
            return &methods[i];
    }
    return NULL;
}

const struct method *method_at_json_path(const char *path)
{
    for (size_t i = 0; i < sizeof methods / sizeof *methods; i++) {
        if (methods[i].json_path != NULL && strcmp(methods[i].json_path, path) == 0)
            return &methods[i];
    }
    return NULL;
}
