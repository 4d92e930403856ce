/* Any part of the port may ask for a turn, without knowing what is done in one. */
#include "ports/redis/state.h"

void redis_plan_turn(struct redis *redis)
{
    uv_idle_start(&redis->turn, redis->on_turn);
}

static void on_soon(uv_timer_t *soon)
{
    redis_plan_turn(soon->data);
}

void redis_plan_turn_soon(struct redis *redis)
{
    if (!uv_is_active((uv_handle_t *)&redis->soon))
        uv_timer_start(&redis->soon, on_soon, SOON_MS, 0);
}
