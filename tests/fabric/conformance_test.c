/* Holds a real fabric to the contract in fabric/fabric.h. See docs/internals/fabrics.md. */
#include <stdlib.h>
#include <string.h>

#include "tests/fabric/child.h"
#include "tests/fabric/cluster.h"
#include "tests/fabric/real.h"
#include "tests/fabric/scratch.h"

static void begin(void)
{
    scratch_begin();
    cluster_begin(real_harness());
}

static void end(void)
{
    cluster_end();
    reap_children();
    scratch_end();
}

static void add(Suite *suite, TCase *cases)
{
    tcase_add_checked_fixture(cases, begin, end);
    tcase_set_timeout(cases, 3.0 * PATIENCE_NS / SECOND);
    suite_add_tcase(suite, cases);
}

int main(int argc, char **argv)
{
    if (argc == 4 && strcmp(argv[1], PUPPET_OPTION) == 0)
        return puppet_main((int)strtol(argv[2], NULL, 10), argv[3]);

    /*
     * Once, not again in each case's process. If it fails, every case says why. The verbs provider
     * opens its devices as it is loaded, and those do not survive a fork.
     */
    if (real_fabric_is_ofi() && real_harness()->target_takes_part)
        ofi_fabric_load(&(struct error){""});

    Suite *suite = suite_create(real_fabric_name());
    add(suite, link_cases());
    add(suite, write_cases());
    add(suite, process_cases());
    add(suite, resource_cases());
    if (real_fabric_is_shm())
        add(suite, shm_cases());
    return scratch_run(suite);
}
