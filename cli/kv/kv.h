/* The actions of baton kv. Each has as many operands as it takes, behind its own name. */
#ifndef BATON_CLI_KV_KV_H
#define BATON_CLI_KV_KV_H

#include "cli/output.h"

enum exit_status kv_put_run(const struct invocation *invocation);
enum exit_status kv_del_run(const struct invocation *invocation);
enum exit_status kv_compact_run(const struct invocation *invocation);
enum exit_status kv_register_run(const struct invocation *invocation);
enum exit_status kv_get_run(const struct invocation *invocation);
enum exit_status kv_watch_run(const struct invocation *invocation);
enum exit_status kv_status_run(const struct invocation *invocation);

/* What the flags say. */
struct baton_kv_options kv_read_options(const struct invocation *invocation);

/* Adds the lease as a string, since many JSON readers would round a 64-bit number. */
json_t *with_lease(json_t *object, int64_t lease);

#endif
