#include "client/keys/state.h"

#include <stdlib.h>

void found_cut(struct found *found, size_t count)
{
    while (found->result.key_count > count)
        free(found->keys[--found->result.key_count]);
}

void found_clear(struct found *found)
{
    found_cut(found, 0);
    found->result = (struct baton_kv_result){0};
}

void found_free(struct found *found)
{
    found_cut(found, 0);
    free((void *)found->keys);
    *found = (struct found){0};
}

void keys_free(struct lookup_state *lookup, struct keys_state *keys)
{
    free(lookup->terms);
    free(lookup->answer);
    free(keys->command);
    free(keys->leases);
    free(keys->users);
    found_free(&keys->found);
}
