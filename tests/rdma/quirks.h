/* Makes the probe's device behave in one way as other devices do, through the linker's --wrap. */
#ifndef BATON_TESTS_RDMA_QUIRKS_H
#define BATON_TESTS_RDMA_QUIRKS_H

/*
 * "no-inline"    takes no inline data
 * "fixed-flags"  refuses to change the permissions of a connected queue pair
 * "fixed-psn"    does not report how far a connection has got
 * "iwarp"        says that it is an iWARP device
 */
extern const char *quirk;

#endif
