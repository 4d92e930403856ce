/* The fabric's work apart from traffic: following the device, and serving the connection manager.
 */
#ifndef BATON_FABRIC_VERBS_UPKEEP_H
#define BATON_FABRIC_VERBS_UPKEEP_H

#include "fabric/verbs/verbs.h"

/* Finds the route afresh, and follows it to another device if the address has moved there. */
int verbs_upkeep_renew(struct verbs_fabric *verbs, struct error *error);

/* Fails every link, and gives back all that belongs to the device. */
void verbs_upkeep_lose_device(struct verbs_fabric *verbs, const char *why);

/* Now and then, makes sure that the device is still there. */
void verbs_upkeep_watch(struct verbs_fabric *verbs);

/* Takes the manager's events, and gives up calls that are overdue. */
void verbs_upkeep_look(struct verbs_fabric *verbs);

/* As verbs_upkeep_look(), unless that was a moment ago: for an owner that never sleeps. */
void verbs_upkeep_glance(struct verbs_fabric *verbs);

/* Runs the timer for just as long as a call or a scout is under way. */
void verbs_upkeep_pace(struct verbs_fabric *verbs);

void verbs_upkeep_describe(struct verbs_fabric *verbs);

#endif
