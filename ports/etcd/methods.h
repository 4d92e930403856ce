/* The calls of the API, by their paths. */
#ifndef BATON_PORTS_ETCD_METHODS_H
#define BATON_PORTS_ETCD_METHODS_H

#include "ports/etcd/call.h"

/* Kubernetes chooses features by it, and trusts progress notices from 3.5.13 on. */
#define ETCD_VERSION "3.5.13"
#define ETCD_CLUSTER_VERSION "3.5.0"

/* Each gives NULL if there is none. */
const struct method *method_at_grpc_path(const char *path);
const struct method *method_at_json_path(const char *path); /* what follows /v3 */

/* For /health. It answers with a Done, or fails with the reason. */
extern const struct method health_probe;

#endif
