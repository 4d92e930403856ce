/* The work apart from traffic: following the device, and serving the connection manager. */
#ifndef BATON_FABRIC_VERBS_MONITOR_H
#define BATON_FABRIC_VERBS_MONITOR_H

#include "fabric/verbs/verbs.h"

/* Finds the route afresh, and follows it to another device if the address has moved there. */
int verbs_monitor_renew(struct verbs_fabric *verbs, struct error *error);

/* Fails every link, and gives back all that belongs to the device. */
void verbs_monitor_lose_device(struct verbs_fabric *verbs, const char *why);

/* Now and then, makes sure that the device is still there. */
void verbs_monitor_check_device(struct verbs_fabric *verbs);

/* Takes the manager's events, and gives up calls that are overdue. */
void verbs_monitor_poll(struct verbs_fabric *verbs);

/* Runs the timer for just as long as a call or a look-up is under way. */
void verbs_monitor_set_timer(struct verbs_fabric *verbs);

/* For the log and `status`: our device and settings, then each link with another method or MTU. */
void verbs_monitor_describe(struct verbs_fabric *verbs);

#endif
