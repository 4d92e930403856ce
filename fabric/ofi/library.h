/* libfabric, loaded only when it is chosen. The rest of its interface is inline in its headers. */
#ifndef BATON_FABRIC_OFI_LIBRARY_H
#define BATON_FABRIC_OFI_LIBRARY_H

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include "common/base/error.h"

#define OFI_API_VERSION FI_VERSION(1, 11)

/* Filled in by ofi_fabric_load(), in fabric/open.h. */
struct ofi_library {
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
    __typeof__(fi_version) *version;
};

extern struct ofi_library ofi_library;

/* Gives 0 for a `result` of 0. Otherwise says "cannot `action`" and why, and gives -1. */
int ofi_check(long result, const char *action, struct error *error);

#endif
