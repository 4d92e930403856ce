/* Values in the hosts file that are one of a few words, in any letter case. */
#ifndef BATON_COMMON_CONFIG_WORDS_H
#define BATON_COMMON_CONFIG_WORDS_H

#include <stdbool.h>
#include <stddef.h>

#include "common/base/error.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

bool config_is_auto(const char *value);
bool config_is_none(const char *value);

/* The position of `value` among `names`, or -1. `choices` lists them for the error. */
int config_choose(const char *value, const char *const *names, size_t count, const char *choices,
                  struct error *error);

int config_yes_or_no(const char *value, bool *yes, struct error *error);

#endif
