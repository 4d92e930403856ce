/* Asks about the registered machines, and changes them. Failures set the handle's message. */
#ifndef BATON_CLIENT_MACHINE_REGISTRY_H
#define BATON_CLIENT_MACHINE_REGISTRY_H

#include "client/handle.h"

/* The code for a settled REQUEST_MACHINE about the machine with that name. */
enum baton_code machines_outcome(struct baton *client, const struct operation *operation,
                                 const char *name);

/* Succeeds too if it is registered already, with those flags. */
enum baton_code machines_register(struct baton *client, const char *name, uint8_t flags);

/*
 * Gives a report that shows all that was acknowledged before this call. It lasts until the handle's
 * next lookup, and keys_terms() has its lineage.
 */
enum baton_code machines_look_up(struct baton *client, const struct machines_report **report);

enum baton_code machines_check_name(struct baton *client, const char *name);

#endif
