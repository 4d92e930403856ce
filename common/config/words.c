#include "common/config/words.h"

#include "common/base/text.h"

bool config_is_auto(const char *value)
{
    return text_equals_ignoring_case(value, "auto");
}

bool config_is_none(const char *value)
{
    return text_equals_ignoring_case(value, "none");
}

int config_choose(const char *value, const char *const *names, size_t count, const char *choices,
                  struct error *error)
{
    for (size_t i = 0; i < count; i++)
        if (text_equals_ignoring_case(value, names[i]))
            return (int)i;
    return error_set(error, "\"%.80s\" is not a choice: write %s", value, choices);
}

int config_yes_or_no(const char *value, bool *yes, struct error *error)
{
    static const char *const pairs[] = {"no", "yes", "off", "on", "false", "true", "0", "1"};
    int choice = config_choose(value, pairs, COUNT(pairs), "yes or no", error);
    if (choice < 0)
        return -1;
    *yes = choice % 2 == 1;
    return 0;
}
