/* What a member and its clients agree on about injected faults. */
#ifndef BATON_COMMON_WIRE_FAULT_H
#define BATON_COMMON_WIRE_FAULT_H

#include "common/base/bounds.h"

/* Whoever asked for a fault may be gone by the time it should end. */
#define MAX_FAULT_SECONDS 300
#define MAX_FAULT_NS (MAX_FAULT_SECONDS * SECOND)

#endif
