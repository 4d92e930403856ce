#include "ports/etcd/watchers.h"

#include "ports/etcd/feed.h"

/*
 * A page is served in one go, which holds up every other client. So one user's watchers may take
 * only so much of that: a unit for each change that each of them looks at, and some for itself.
 */
#define PAGE_WORK (1U << 20)
#define WATCHER_WORK 32

#define HOLD_MS 10

static struct {
    struct watcher_index current;
    TAILQ_HEAD(, watcher) touched;
    size_t surplus; /* the first so many of those */
    uint32_t work[MAX_USERS + 1];
    uint32_t work_for_each;
    LIST_HEAD(, watchers) awaiting;
    TAILQ_HEAD(, watchers) held; /* the first to be let go first */
    uv_timer_t hold_timer;
    size_t groups;
    size_t count;
} all;

size_t watchers_count(void)
{
    return all.count;
}

int64_t watcher_progress(const struct watcher *watcher)
{
    bool is_fed = watcher->state != WATCHER_BEHIND && feed_next() > watcher->next;
    return (is_fed ? feed_next() : watcher->next) - 1;
}

/* Catching up */

static void drop_items(struct watchers *group)
{
    buffer_clear(&group->items);
    group->item_count = 0;
    group->revision = 0;
    group->step = 0;
}

void watchers_resume(struct watchers *group)
{
    struct watcher *watcher = TAILQ_FIRST(&group->behind);
    struct search *search = &group->search;
    if (watcher == NULL || search_is_open(search) || group->held_until_ms != 0 ||
        (group->revision == 0 && !call_has_room(search->call)))
        return;
    search->freshness = FRESH_AS_TOLD;
    search->bounds = watcher->interest.bounds;
    search->query = (struct kv_query){
        .kind = KV_QUERY_WATCH,
        .flags =
            watcher->flags | KV_NO_WAIT | KV_PROGRESS | (watcher->has_begun ? KV_CONTINUES : 0),
        .revision = group->revision != 0 ? group->revision : watcher->next,
        .step = group->step,
    };
    search_start(search);
}

static void let_go(struct watchers *group)
{
    if (group->held_until_ms != 0)
        TAILQ_REMOVE(&all.held, group, held_siblings);
    group->held_until_ms = 0;
}

static void on_hold_over(uv_timer_t *timer)
{
    struct watchers *group = NULL;
    while ((group = TAILQ_FIRST(&all.held)) != NULL && group->held_until_ms <= turn_now_ms()) {
        let_go(group);
        call_resume_soon(group->search.call);
    }
    if (group != NULL)
        uv_timer_start(timer, on_hold_over, group->held_until_ms - turn_now_ms(), 0);
}

void watchers_hold_history(struct watchers *group)
{
    if (group->held_until_ms != 0)
        return;
    if (TAILQ_EMPTY(&all.held))
        uv_timer_start(&all.hold_timer, on_hold_over, HOLD_MS, 0);
    group->held_until_ms = turn_now_ms() + HOLD_MS;
    TAILQ_INSERT_TAIL(&all.held, group, held_siblings);
}

static void place(struct watcher *watcher, bool is_current)
{
    all.count++;
    watcher->state = is_current ? WATCHER_CURRENT : WATCHER_BEHIND;
    if (is_current) {
        watcher->has_begun = watcher->was_current = true;
        watcher_index_add(&all.current, &watcher->interest);
    } else {
        TAILQ_INSERT_TAIL(&watcher->group->behind, watcher, siblings);
        call_resume_soon(watcher->group->search.call);
    }
}

void watcher_start(struct watcher *watcher, int64_t next, int64_t latest)
{
    feed_run(latest);
    watcher->next = next;
    place(watcher, feed_will_give(next));
}

void watcher_stop(struct watcher *watcher)
{
    struct watchers *group = watcher->group;
    if (watcher->state == WATCHER_TOUCHED)
        TAILQ_REMOVE(&all.touched, watcher, siblings);
    if (watcher->state >= WATCHER_CURRENT)
        watcher_index_remove(&all.current, &watcher->interest);
    if (watcher->state == WATCHER_BEHIND && watcher == TAILQ_FIRST(&group->behind)) {
        search_cancel(&group->search);
        drop_items(group);
        call_resume_soon(group->search.call);
    }
    if (watcher->state == WATCHER_BEHIND)
        TAILQ_REMOVE(&group->behind, watcher, siblings);
    all.count -= watcher->state != WATCHER_STOPPED;
    watcher->state = WATCHER_STOPPED;
}

static void add_items(struct watchers *group, const struct kv_answer *answer)
{
    struct kv_items items = kv_items_of(answer);
    while (kv_items_next(&items) != NULL)
        continue;
    size_t length = (size_t)(items.next - kv_items_of(answer).next);
    if (length > 0)
        memcpy(memory_extend(&group->items, length), answer + 1, length);
    group->item_count += answer->count;
    group->revision = answer->revision;
    group->step = answer->step;
}

/* What is there of a later revision is read again, so that the other watchers get their turns. */
static void give_items(struct watchers *group, struct watcher *watcher,
                       const struct kv_answer *answer)
{
    struct buffer items = group->items;
    struct arena arena = {.account = items.total};
    struct change *changes = arena_take(&arena, group->item_count * sizeof *changes);
    size_t count =
        changes_read((struct kv_items){items.memory, group->item_count}, answer->revision, changes);
    group->items = (struct buffer){.total = items.total};
    watcher_stop(watcher);
    watcher_start(watcher, answer->revision, answer->latest);
    if (count > 0)
        group->handlers->changed(watcher, changes, count, answer->revision - 1);
    arena_clear(&arena);
    buffer_clear(&items);
}

/*
 * As in etcd, the history that a watcher starts with comes in few responses. One that has merely
 * fallen behind gets it page by page, lest that be more than its client takes in one.
 */
static bool is_worth_giving(const struct watchers *group, const struct watcher *watcher,
                            const struct kv_answer *answer)
{
    if (answer->revision > answer->latest)
        return true;
    return answer->revision != watcher->next &&
           (watcher->was_current || group->item_count >= ETCD_HISTORY_EVENTS ||
            group->items.length >= ETCD_HISTORY_BYTES || memory_is_tight(group->items.total));
}

static void on_history(struct search *search, const struct kv_answer *answer)
{
    struct watchers *group = (struct watchers *)search;
    struct watcher *watcher = TAILQ_FIRST(&group->behind);
    if (answer->code != KV_OK || group->items.length > ETCD_MAX_REVISION_BYTES) {
        watcher_stop(watcher);
        group->handlers->lost(watcher, answer);
        return;
    }
    /* Many calls may have asked for their pages while there was room. */
    if (group->revision == 0 && !call_has_room(search->call))
        return;
    watcher->has_begun = true;
    add_items(group, answer);
    if (is_worth_giving(group, watcher, answer))
        give_items(group, watcher, answer);
    else if (!call_is_overdrawn(search->call))
        watchers_resume(group);
}

/* The feed */

static void fall_behind(struct watcher *watcher, int64_t next)
{
    watcher_stop(watcher);
    watcher->next = next > watcher->next ? next : watcher->next;
    place(watcher, false);
}

static void touch(struct interest *interest)
{
    struct watcher *watcher = (struct watcher *)interest;
    if (watcher->state != WATCHER_CURRENT)
        return;
    uint32_t *work = &all.work[watcher->group->search.call->rights.user];
    watcher->state = WATCHER_TOUCHED;
    if (*work < PAGE_WORK) {
        *work += all.work_for_each;
        TAILQ_INSERT_TAIL(&all.touched, watcher, siblings);
    } else {
        all.surplus++;
        TAILQ_INSERT_HEAD(&all.touched, watcher, siblings);
    }
}

/* Those beyond their user's share fall behind, where users take turns. */
static void touch_watchers(const struct feed_page *page)
{
    memset(all.work, 0, sizeof all.work);
    all.work_for_each = WATCHER_WORK + (uint32_t)page->count;
    for (size_t i = 0; i < page->count; i++) {
        watcher_index_match(&all.current, kv_item_key(page->changes[i].item), touch);
        for (; all.surplus > 0; all.surplus--)
            fall_behind(TAILQ_FIRST(&all.touched), page->first);
    }
}

static bool wants(const struct watcher *watcher, struct change change)
{
    return change.item->modified >= watcher->next &&
           (watcher->flags & (change_is_deletion(change) ? KV_NO_DELETES : KV_NO_PUTS)) == 0 &&
           interest_has(&watcher->interest, kv_item_key(change.item));
}

static void serve(struct watcher *watcher, const struct feed_page *page)
{
    static struct change own[FEED_PAGE_ITEMS + 1];
    size_t count = 0;
    for (size_t i = 0; i < page->count; i++) {
        struct change change = page->changes[i];
        if (wants(watcher, change))
            own[count++] = (struct change){
                change.item, (watcher->flags & KV_PREVIOUS) != 0 ? change.previous : NULL};
    }
    if (count == 0)
        return;
    int64_t first = own[0].item->modified;
    if (first == page->split || !call_has_room(watcher->group->search.call))
        fall_behind(watcher, first);
    else
        watcher->group->handlers->changed(watcher, own, count, feed_next() - 1);
}

static void stop_awaiting(struct watchers *group)
{
    if (group->awaits_feed)
        LIST_REMOVE(group, awaiting_siblings);
    group->awaits_feed = false;
}

void watchers_await_feed(struct watchers *group)
{
    stop_awaiting(group);
    group->awaits_feed = true;
    LIST_INSERT_HEAD(&all.awaiting, group, awaiting_siblings);
}

static void on_page(const struct feed_page *page)
{
    touch_watchers(page);
    for (struct watcher *watcher; (watcher = TAILQ_FIRST(&all.touched)) != NULL;) {
        TAILQ_REMOVE(&all.touched, watcher, siblings);
        watcher->state = WATCHER_CURRENT;
        serve(watcher, page);
    }
    for (struct watchers *group; (group = LIST_FIRST(&all.awaiting)) != NULL;) {
        stop_awaiting(group);
        call_resume_soon(group->search.call);
    }
}

/* Each then learns from the store whether it can go on. */
static void on_broken(int64_t next)
{
    for (struct interest *interest; (interest = watcher_index_any(&all.current)) != NULL;)
        fall_behind((struct watcher *)interest, next);
}

static bool has_watchers(void)
{
    return all.groups > 0;
}

void watchers_open_feed(void)
{
    static const struct feed_reader reader = {on_page, on_broken, has_watchers};
    TAILQ_INIT(&all.touched);
    TAILQ_INIT(&all.held);
    uv_timer_init(etcd_host.loop, &all.hold_timer);
    feed_open(&reader);
}

void watchers_close_feed(void)
{
    feed_close();
    uv_close((uv_handle_t *)&all.hold_timer, NULL);
}

void watchers_open(struct watchers *group, struct call *call,
                   const struct watcher_handlers *handlers)
{
    *group = (struct watchers){.search = {.call = call, .answered = on_history},
                               .handlers = handlers,
                               .items.total = call->arena.account};
    TAILQ_INIT(&group->behind);
    all.groups++;
}

void watchers_close(struct watchers *group)
{
    stop_awaiting(group);
    let_go(group);
    all.groups--;
}
