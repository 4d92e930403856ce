/* A member's metrics, in Prometheus's text format. */
#ifndef BATON_PORTS_HTTP_METRICS_H
#define BATON_PORTS_HTTP_METRICS_H

#include <stdio.h>

#include "common/config/place.h"
#include "ports/health.h"
#include "ports/port.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Names and labels are an interface: add to them, and change none. */
void metrics_write(FILE *out, const struct health *health, const struct port_host *host);

#endif
