#include "member/machines/fence.h"

#include "common/base/mutation.h"

/* Commands are held back this long for an append that may not come again. */
#define HOLD_HEARTBEATS 2

static size_t read_fence(struct slice payload, struct lock_fence *head)
{
    if (slice_length(payload) < sizeof *head)
        return 0;
    slice_copy(head, slice_part(payload, 0, sizeof *head));
    size_t bytes = sizeof *head + align8(head->name_length);
    bool is_whole = head->name_length > 0 && head->name_length <= MAX_LOCK_NAME_BYTES &&
                    bytes <= slice_length(payload);
    return is_whole ? bytes : 0;
}

size_t fence_bytes(struct slice payload)
{
    struct lock_fence head;
    return read_fence(payload, &head);
}

void fence_close(struct fence *fence)
{
    if (fence->search != NULL)
        kv_search_free(fence->search);
    fence->search = NULL;
}

static int64_t holder_in(struct slice bytes)
{
    struct {
        struct kv_answer answer;
        struct kv_item item;
    } found = {0};
    slice_copy(&found, slice_part(bytes, 0, min_u64(slice_length(bytes), sizeof found)));
    return found.answer.code == KV_OK && found.answer.count > 0 ? found.item.created : 0;
}

/* True once no search is under way. Whoever asks next sees one to its end. */
static bool search_on(struct fence *fence)
{
    struct applier *applier = fence->commands->applier;
    uint64_t budget = KEYS_BUDGET;
    if (fence->search == NULL)
        return true;
    if (fence->generation == applier->generation) {
        if (kv_search_run(applier->kv, fence->search, applier->context->now_ns, &budget) !=
            KV_ANSWERED) {
            context_ready(applier->context, WORK_KEYS);
            return false;
        }
        fence->holder = holder_in(kv_search_answer(fence->search));
    }
    fence_close(fence);
    return true;
}

static bool find_holder(struct fence *fence, struct slice name)
{
    const struct applier *applier = fence->commands->applier;
    uint32_t length = (uint32_t)slice_length(name);
    uint8_t wanted[MAX_LOCK_NAME_BYTES];
    slice_copy(wanted, name);
    if (!search_on(fence))
        return false;
    if (fence->changes == applier->changes && fence->asked.query.key_length == length &&
        memcmp(fence->asked.name, wanted, length) == 0)
        return true;
    fence->asked.query =
        (struct kv_query){.kind = KV_QUERY_HOLDER, .flags = KV_KEYS_ONLY, .key_length = length};
    memset(fence->asked.name + align8(length) - sizeof(uint64_t), 0, sizeof(uint64_t));
    memcpy(fence->asked.name, wanted, length);
    fence->generation = applier->generation;
    fence->changes = applier->changes;
    fence->search =
        kv_search_new(slice_of(&fence->asked, sizeof fence->asked.query + align8(length)));
    return search_on(fence);
}

enum fence_verdict fence_judge(struct fence *fence, struct slice *payload)
{
    struct commands *commands = fence->commands;
    const struct context *context = commands->context;
    const struct outcomes *outcomes = &commands->applier->outcomes;
    struct lock_fence head;
    size_t bytes = read_fence(*payload, &head);
    if (bytes == 0 || slice_length(*payload) - bytes > context->settings.max_entry_bytes)
        return FENCE_MALFORMED;
    struct slice name = slice_part(*payload, sizeof head, head.name_length);
    *payload = slice_part(*payload, bytes, slice_length(*payload) - bytes);

    enum keys_state state = commands_state(commands);
    if (state != KEYS_READY)
        return state == KEYS_NOT_READY ? FENCE_WAIT : FENCE_SHUT;
    bool has_all = outcomes->applied == outcomes->taken || MUTATED("fence-ignores-uncommitted");
    if (!has_all || !find_holder(fence, name)) {
        commands->held_until_ns =
            context->now_ns + HOLD_HEARTBEATS * context->settings.heartbeat_ns;
        return FENCE_WAIT;
    }
    commands->held_until_ns = 0;
    return head.token != 0 && head.token == fence->holder ? FENCE_OPEN : FENCE_SHUT;
}
