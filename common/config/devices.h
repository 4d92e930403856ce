/* The settings under [verbs] and [ofi]. Each takes one line's value into the draft. */
#ifndef BATON_COMMON_CONFIG_DEVICES_H
#define BATON_COMMON_CONFIG_DEVICES_H

#include "common/config/settings.h"

int config_set_connect(struct config_draft *draft, const char *value, struct error *error);
int config_set_device(struct config_draft *draft, const char *value, struct error *error);
int config_set_device_port(struct config_draft *draft, const char *value, struct error *error);
int config_set_gid_index(struct config_draft *draft, const char *value, struct error *error);
int config_set_mtu(struct config_draft *draft, const char *value, struct error *error);
int config_set_inline_size(struct config_draft *draft, const char *value, struct error *error);
int config_set_send_depth(struct config_draft *draft, const char *value, struct error *error);
int config_set_receive_depth(struct config_draft *draft, const char *value, struct error *error);
int config_set_datagrams(struct config_draft *draft, const char *value, struct error *error);
int config_set_provider(struct config_draft *draft, const char *value, struct error *error);
int config_set_domain(struct config_draft *draft, const char *value, struct error *error);

#endif
