/*
 * Preloaded into daemons on the ofi fabric. libfabric's verbs provider searches the kernel's
 * symbols as it starts, even where only tcp is used, and that is most of what starting such a
 * daemon costs.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
__attribute__((visibility("default"))) FILE *fopen(const char *path, const char *mode)
{
    FILE *(*real)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");
    return real(strcmp(path, "/proc/kallsyms") == 0 ? "/dev/null" : path, mode);
}
