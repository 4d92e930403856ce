/*
 * An application with an event loop of its own, over the network. For each line of its input it
 * appends a round of small and large entries, and prints the last index.
 */
#include <baton.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#define ROUND 40
#define PATIENCE_MS 30000

static void fail(const struct baton *client, const char *what)
{
    (void)fprintf(stderr, "%s: %s\n", what, baton_message(client));
    exit(EXIT_FAILURE);
}

static uint64_t append_round(struct baton *client, uint64_t last)
{
    static char bytes[BATON_MAX_ENTRY_BYTES];
    struct pollfd events = {.fd = baton_fd(client), .events = POLLIN};
    for (int submitted = 0, collected = 0; collected < ROUND;) {
        size_t length = submitted % 10 == 5 ? sizeof bytes : 10;
        if (submitted < ROUND && baton_submit(client, bytes, length, NULL, NULL) == BATON_OK) {
            submitted++;
            continue;
        }
        const struct baton_receipt *receipt;
        enum baton_code code = baton_collect(client, 0, &receipt);
        if (code == BATON_OK && receipt->index == ++last)
            collected++;
        else if (code != BATON_AGAIN)
            fail(client, "an entry failed, or is out of place");
        else if (poll(&events, 1, PATIENCE_MS) != 1)
            fail(client, "the descriptor stays silent");
    }
    return last;
}

int main(void)
{
    struct baton_options options = BATON_OPTIONS_INIT;
    options.flags = BATON_OPEN_NETWORK;
    options.timeout_ns = PATIENCE_MS * (uint64_t)1000000;
    struct baton *client;
    if (baton_open(&options, &client) != BATON_OK)
        fail(client, "cannot open");
    char line[16];
    for (uint64_t last = 0; fgets(line, sizeof line, stdin) != NULL;) {
        last = append_round(client, last);
        printf("%llu\n", (unsigned long long)last);
        (void)fflush(stdout);
    }
    baton_close(client);
    return EXIT_SUCCESS;
}
