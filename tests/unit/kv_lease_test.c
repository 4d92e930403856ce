/* Leases over failovers and recoveries, and the locks that rest on them. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/unit/kv_support.h"

#define TTL_NS (2 * SECOND)
#define PADDED_NS (TTL_NS / 100 * (100 + KV_CLOCK_DRIFT_PERCENT))
#define YEAR_2026_US (1767225600 * (uint64_t)1000000)

static const struct kv_settings settings = {.limit_bytes = GIB};
static struct kv *kv;

static struct kv_outcome grant(int64_t lease)
{
    return apply_order(kv, kv_encode_order(KV_GRANT, lease, TTL_NS));
}

static void lead(struct kv_term term)
{
    kv_begin_leading(kv, term, now_ns);
    do_duties(kv);
    require(kv_is_ready(kv));
}

static void setup(void)
{
    kv = kv_new(&settings);
    lead((struct kv_term){0});
    grant(1);
}

static void teardown(void)
{
    free_store(kv);
}

static bool exists(int64_t lease)
{
    return kv_time_left(kv, lease, now_ns, &(uint64_t){0});
}

/* Gives the count of duties on the way. */
static unsigned pass(uint64_t time_ns)
{
    unsigned count = 0;
    for (uint64_t end_ns = now_ns + time_ns; now_ns < end_ns; count += do_duties(kv))
        now_ns = min_u64(end_ns, max_u64(now_ns, kv_duty_due_ns(kv)));
    return count;
}

static void expect_end_after(int64_t lease, uint64_t time_ns)
{
    pass(time_ns - 1);
    ck_assert(exists(lease));
    pass(1);
    ck_assert(!exists(lease));
}

/* Whether it took a record. It must succeed. */
static bool renew(int64_t lease)
{
    struct kv_order renewal;
    uint64_t ttl_ns = kv_renew(kv, lease, now_ns, &renewal);
    require((ttl_ns != 0 ? ttl_ns : apply_order(kv, renewal).amount) == TTL_NS);
    return ttl_ns == 0;
}

static struct kv_order take_expiry(void)
{
    struct kv_order duty;
    now_ns += PADDED_NS;
    ck_assert(kv_take_duty(kv, now_ns, &duty) && duty.command.kind == KV_EXPIRE);
    ck_assert_uint_eq(kv_duty_due_ns(kv), UINT64_MAX);
    return duty;
}

START_TEST(renewals_need_no_record_and_the_last_one_counts)
{
    apply_put(kv, "a", "", 1);
    for (int i = 0; i < 5; i++)
        ck_assert(pass(TTL_NS) == 0 && !renew(1));
    uint64_t left_ns;
    ck_assert(kv_time_left(kv, 1, now_ns + PADDED_NS / 2, &left_ns) && left_ns == TTL_NS / 2);
    expect_end_after(1, PADDED_NS);
    ck_assert_uint_eq(kv_summarise(kv).keys, 0);
}
END_TEST

START_TEST(a_new_leader_gives_a_whole_time_and_logs_the_first_renewal)
{
    grant(2);
    pass(SECOND);
    kv_begin_leading(kv, (struct kv_term){0}, now_ns);
    struct kv_order duty;
    ck_assert(kv_take_duty(kv, now_ns, &duty));
    ck_assert(!kv_is_ready(kv) && kv_duty_due_ns(kv) == UINT64_MAX);
    apply_order(kv, duty);
    ck_assert(kv_is_ready(kv));
    pass(SECOND);
    ck_assert(renew(2) && !renew(2));
    expect_end_after(1, PADDED_NS - SECOND);
    lead((struct kv_term){0});
    expect_end_after(2, PADDED_NS);
    ck_assert_uint_eq(kv_duty_due_ns(kv), UINT64_MAX);
}
END_TEST

/* Each leader has just restarted, and so knows nothing of the time before. */
START_TEST(failovers_do_not_keep_a_dead_lease_alive)
{
    uint64_t start_ns = now_ns;
    while (exists(1)) {
        ck_assert_uint_le(now_ns - start_ns, 3 * PADDED_NS);
        kv = restart_store(kv, &settings);
        lead((struct kv_term){0});
        pass((30 + 140 * (uint64_t)_i) * MILLISECOND);
    }
    ck_assert_uint_ge(now_ns - start_ns, PADDED_NS);
}
END_TEST

START_TEST(the_lease_clock_costs_few_records)
{
    apply_order(kv, kv_encode_order(KV_GRANT, 2, KV_MAX_TTL_NS));
    lead((struct kv_term){0});
    ck_assert_uint_lt(pass(3600 * SECOND), 75);
    ck_assert(exists(2));
}
END_TEST

START_TEST(an_expiry_yields_to_a_renewal_or_grant_before_it)
{
    struct kv_order expiry = take_expiry();
    if (_i == 0) {
        ck_assert(renew(1));
    } else {
        apply_order(kv, kv_encode_order(KV_REVOKE, 1, 0));
        grant(1);
    }
    apply_order(kv, expiry);
    expect_end_after(1, PADDED_NS);
}
END_TEST

START_TEST(a_renewal_behind_an_expiry_fails)
{
    struct kv_order expiry = take_expiry();
    struct kv_order renewal;
    ck_assert_uint_eq(kv_renew(kv, 1, now_ns, &renewal), 0);
    apply_order(kv, expiry);
    ck_assert_int_eq(apply_order(kv, renewal).verdict.code, KV_NO_LEASE);
}
END_TEST

START_TEST(what_a_lost_leadership_meant_to_do_is_forgotten)
{
    take_expiry();
    kv_abandon(kv, 1);
    lead((struct kv_term){0});
    renew(1);
    expect_end_after(1, PADDED_NS);
}
END_TEST

START_TEST(an_abandoned_lease_ends_at_once_despite_a_late_renewal)
{
    kv_abandon(kv, 2);
    kv_abandon(kv, 1);
    if (_i)
        renew(1);
    ck_assert(do_duties(kv) == 1 && !exists(1));
}
END_TEST

START_TEST(a_freeze_keeps_leases_as_they_were)
{
    for (int64_t lease = 2; lease <= 400; lease++)
        grant(lease);
    grant(INT64_MAX);
    grant(INT64_MIN);
    kv_freeze(kv);
    struct saved_bytes saved = {0};
    for (int64_t lease = 400; !save_slice(kv, &saved, 20); lease--) {
        apply_order(kv, kv_encode_order(KV_REVOKE, lease, 0));
        grant(1000 + lease);
    }
    free_store(kv);
    kv = restore_store(&settings, saved, 100);
    free(saved.bytes);
    ck_assert(kv && kv_summarise(kv).leases == 402 && exists(400) && exists(INT64_MAX));
}
END_TEST

static struct kv_search *contend(const char *key, int64_t lease)
{
    int64_t token = apply_put(kv, key, "", lease).revision;
    return start_search((struct kv_query){.kind = KV_QUERY_HOLDER, .number = token},
                        bounds_of("l", NULL));
}

static const char *holder(void)
{
    return items_text(ask(kv, (struct kv_query){.kind = KV_QUERY_HOLDER}, bounds_of("l", NULL)));
}

START_TEST(a_waiter_reads_contenders_only_when_its_predecessor_goes)
{
    char key[16];
    for (int i = 0; i < 100; i++) {
        snprintf(key, sizeof key, "l/%02d", 99 - i);
        apply_put(kv, key, "", 0);
    }
    struct kv_search *waiter = contend("l/w", 0);
    struct kv_query place = {KV_QUERY_HOLDER, KV_NO_WAIT, .number = 52};
    ck_assert_str_eq(items_text(ask(kv, place, bounds_of("l", NULL))), "l/50=@51");
    place.number = 2;
    ck_assert_str_eq(items_text(ask(kv, place, bounds_of("l", NULL))), "l/99=@2");
    ck_assert(!run_search(kv, waiter) && slices > 30);
    apply_delete(kv, "l/99", NULL);
    ck_assert_str_eq(holder(), "l/98=@3");
    ck_assert(!run_search(kv, waiter) && slices == 1);
    apply_delete(kv, "l/00", NULL);
    ck_assert(!run_search(kv, waiter) && slices > 30);
    apply_delete(kv, "l/0", "l/a");
    ck_assert_str_eq(items_text(run_search(kv, waiter)), "l/w=@102");
    kv_search_free(waiter);
}
END_TEST

START_TEST(a_recovery_voids_tokens_and_leases)
{
    apply_put(kv, "l/a", "", 1);
    struct kv_search *old = contend("l/b", 1);
    ck_assert(!run_search(kv, old));
    lead((struct kv_term){0});
    pass(TTL_NS);
    lead((struct kv_term){1, YEAR_2026_US + 1000});
    ck_assert_int_eq(kv_revision(kv), 8000);
    ck_assert_str_eq(items_text(run_search(kv, old)), "");
    ck_assert_str_eq(holder(), "");
    struct kv_query watch = {KV_QUERY_WATCH, KV_CONTINUES, .revision = 4};
    ck_assert_int_eq(ask(kv, watch, bounds_of("a", NULL))->code, KV_COMPACTED);

    struct kv_order renewal;
    ck_assert_uint_eq(kv_renew(kv, 1, now_ns, &renewal), 0);
    ck_assert_int_eq(apply_order(kv, renewal).verdict.code, KV_NO_LEASE);
    ck_assert_int_eq(apply_put(kv, "a", "", 1).verdict.code, KV_NO_LEASE);
    struct kv_search *young = contend("l/c", 0);
    ck_assert(!run_search(kv, young));
    expect_end_after(1, PADDED_NS);
    ck_assert_str_eq(items_text(run_search(kv, young)), "l/c=@8001");
    kv_search_free(old);
    kv_search_free(young);
}
END_TEST

START_TEST(revisions_jump_once_for_an_era_even_with_a_wrong_clock)
{
    lead((struct kv_term){1, _i ? UINT64_MAX : 0});
    kv = restart_store(kv, &settings);
    lead((struct kv_term){1, 2 * YEAR_2026_US});
    ck_assert_int_eq(kv_revision(kv), 1 + ((int64_t)1 << 40));
}
END_TEST

static uint64_t time_since_jump(void)
{
    return ask(kv, (struct kv_query){.kind = KV_QUERY_HOLDER}, bounds_of("l", NULL))->total;
}

START_TEST(a_holder_hears_how_long_ago_the_recovery_is_also_after_a_restart)
{
    apply_put(kv, "l/a", "", 0);
    ck_assert_uint_eq(time_since_jump(), UINT64_MAX);
    apply_delete(kv, "l/a", NULL);
    lead((struct kv_term){1, YEAR_2026_US + 1000});
    apply_put(kv, "l/b", "", 0);
    pass(SECOND);
    ck_assert_uint_eq(time_since_jump(), SECOND);

    uint64_t year_ns = 365 * 86400 * SECOND;
    ck_assert_uint_lt(pass(year_ns), 50);
    kv = restart_store(kv, &settings);
    ck_assert(time_since_jump() > year_ns / 3 * 2 && time_since_jump() <= year_ns + SECOND);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("kv_lease");
    tcase_add_checked_fixture(cases, setup, teardown);
    tcase_add_test(cases, renewals_need_no_record_and_the_last_one_counts);
    tcase_add_test(cases, a_new_leader_gives_a_whole_time_and_logs_the_first_renewal);
    tcase_add_loop_test(cases, failovers_do_not_keep_a_dead_lease_alive, 0, 4);
    tcase_add_test(cases, the_lease_clock_costs_few_records);
    tcase_add_loop_test(cases, an_expiry_yields_to_a_renewal_or_grant_before_it, 0, 2);
    tcase_add_test(cases, a_renewal_behind_an_expiry_fails);
    tcase_add_test(cases, what_a_lost_leadership_meant_to_do_is_forgotten);
    tcase_add_loop_test(cases, an_abandoned_lease_ends_at_once_despite_a_late_renewal, 0, 2);
    tcase_add_test(cases, a_freeze_keeps_leases_as_they_were);
    tcase_add_test(cases, a_waiter_reads_contenders_only_when_its_predecessor_goes);
    tcase_add_test(cases, a_recovery_voids_tokens_and_leases);
    tcase_add_test(cases, a_holder_hears_how_long_ago_the_recovery_is_also_after_a_restart);
    tcase_add_loop_test(cases, revisions_jump_once_for_an_era_even_with_a_wrong_clock, 0, 2);
    return run_cases("kv_lease", cases);
}
