/* Steps for tests that append to fake members. An append's context is its text. */
#ifndef BATON_TESTS_UNIT_CLIENT_SCRIPT_H
#define BATON_TESTS_UNIT_CLIENT_SCRIPT_H

#include "tests/unit/client_fake.h"

extern struct baton *client;
extern struct fake *const first;
extern struct fake *const second;

void keep_waiting(void);
void open_client(void);
void open_on_leader(void);
void open_on_both(void);
void script_teardown(void);
void submit(const char *text);
struct request expect_append(struct fake *fake, const char *text, uint16_t flags);
void expect_outcome(const char *text, enum baton_code code, uint64_t index);
void expect_nothing_sent(struct fake *fake);
void expect_handle_goes_on(struct fake *fake, uint16_t flags);

#endif
