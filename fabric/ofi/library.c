#include "fabric/ofi/library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "fabric/open.h"

#define LIBRARY_FILE "libfabric.so.1"

struct ofi_library ofi_library;

static int find(void *handle, const char *name, void *function, struct error *error)
{
    void *symbol = dlsym(handle, name);
    if (symbol == NULL)
        return error_set(error, LIBRARY_FILE " has no %s: reinstall libfabric", name);
    memcpy(function, &symbol, sizeof symbol);
    return 0;
}

/* The first query starts every provider, which is slow and reads the environment. */
static void start_providers(void)
{
    struct fi_info *list;
    if (ofi_library.getinfo(OFI_API_VERSION, NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &list) == 0)
        ofi_library.freeinfo(list);
}

int ofi_fabric_load(struct error *error)
{
    if (ofi_library.getinfo != NULL)
        return 0;
    /* A library that libfabric links would otherwise take over SIGTERM, SIGSEGV and others. */
    if (setenv("IPATH_NO_BACKTRACE", "1", 1) != 0)
        return error_system(error, "cannot set IPATH_NO_BACKTRACE");
    /* A cached key would outlive its revoke, and give more rights than were asked for. */
    if (setenv("FI_MR_CACHE_MAX_COUNT", "0", 1) != 0 ||
        setenv("FI_MR_CACHE_MONITOR", "disabled", 1) != 0)
        return error_system(error, "cannot turn off libfabric's cache of keys");
    void *handle = dlopen(LIBRARY_FILE, RTLD_NOW | RTLD_LOCAL);
    if (handle == NULL)
        return error_set(error,
                         "`fabric = ofi` needs libfabric, which cannot be loaded (%s): install "
                         "it, on Debian and Ubuntu as the package libfabric1",
                         dlerror());

    struct ofi_library found;
    if (find(handle, "fi_getinfo", &found.getinfo, error) != 0 ||
        find(handle, "fi_dupinfo", &found.dupinfo, error) != 0 ||
        find(handle, "fi_freeinfo", &found.freeinfo, error) != 0 ||
        find(handle, "fi_fabric", &found.fabric, error) != 0 ||
        find(handle, "fi_strerror", &found.strerror, error) != 0 ||
        find(handle, "fi_version", &found.version, error) != 0)
        return -1;
    ofi_library = found;
    start_providers();
    return 0;
}

int ofi_check(long result, const char *action, struct error *error)
{
    if (result == 0)
        return 0;
    return error_set(error, "cannot %s: %s", action, ofi_library.strerror((int)-result));
}
