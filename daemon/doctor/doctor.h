/* batond --doctor, which is what `baton doctor` runs. */
#ifndef BATON_DAEMON_DOCTOR_DOCTOR_H
#define BATON_DAEMON_DOCTOR_DOCTOR_H

#include "daemon/options.h"

/* Prints its findings. Gives 0, 1 if one is a failure, or 2 if the hosts file cannot be used. */
int doctor_run(const struct options *options);

#endif
