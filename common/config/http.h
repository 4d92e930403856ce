/* The settings of the HTTP port. */
#ifndef BATON_COMMON_CONFIG_HTTP_H
#define BATON_COMMON_CONFIG_HTTP_H

#include "common/config/settings.h"

int config_set_http_listen(struct config_draft *draft, const char *value, struct error *error);
int config_set_http_allow(struct config_draft *draft, const char *value, struct error *error);

#endif
