/* Makes the probe's device behave in one way as other devices do, through the linker's --wrap. */
#ifndef BATON_TESTS_RDMA_QUIRKS_H
#define BATON_TESTS_RDMA_QUIRKS_H

/*
 * "no-inline"        takes no inline data
 * "fixed-flags"      refuses to change the permissions of a connected queue pair
 * "fixed-psn"        does not report how far a connection has got
 * "iwarp"            says that it is an iWARP device
 * "datagrams-only"   says that its transport is neither that nor InfiniBand's
 * "unreliable"       refuses to make a reliable connected queue pair
 * "short-queues"     takes 200 requests in a queue
 * "endless-retries"  never gives up on a request
 * "no-manager"       has no connection manager
 * "failing-over"     reports a change of address, as a bond does, in place of a rejection
 */
extern const char *quirk;

#endif
