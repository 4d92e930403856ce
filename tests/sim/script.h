/*
 * Scenarios: sequences of faults that chance would hardly draw, or that heal only by an operator's
 * hand. The seed still picks the timing, and all the usual checks apply.
 */
#ifndef BATON_TESTS_SIM_SCRIPT_H
#define BATON_TESTS_SIM_SCRIPT_H

#include "tests/sim/world.h"

struct scenario {
    const char *name;
    void (*play)(struct world *world);
};

/* Each ends with an empty one. */
extern const struct scenario damage_scenarios[];
extern const struct scenario detour_scenarios[];
extern const struct scenario disk_scenarios[];
extern const struct scenario machine_scenarios[];
extern const struct scenario member_scenarios[];
extern const struct scenario recovery_scenarios[];
extern const struct scenario producer_scenarios[];
extern const struct scenario stranding_scenarios[];
extern const struct scenario user_scenarios[];

/* Runs the one with that name, or all if it is NULL. Gives their number. */
size_t scenarios_run(const char *name, uint64_t seed, bool verbose);

/* Sets up a busy cluster to which nothing happens but what the scenario does. */
void script_make_calm(struct world *world, int size);

void script_run_ms(struct world *world, uint64_t milliseconds);

/* Waits for an established leader. */
struct host *script_leader(struct world *world);

/* A first leader needs only a majority, so the last member may still be recovering. */
bool script_all_sound(struct world *world);

void script_heal(struct world *world);

/* Leaves all logs equal and synced, and the clients silent. Gives the leader, as does the next. */
struct host *script_settle(struct world *world);

/* Starts a calm cluster, and settles it once it has some entries. */
struct host *script_begin(struct world *world, int size);

/* Starts a calm cluster, and leaves it appending once every member has some segments. */
void script_begin_busy(struct world *world, int size);

/* The first sets up three calm members with machines. The second leaves them busy with keys. */
void script_prepare_machines(struct world *world);
void script_start_machines(struct world *world);

/* Heals everything, and recovers if that is not enough. */
void script_recover(struct world *world);

void script_end_all(struct world *world, enum ending ending);

/* Unlike world_heal(), leaves the disks as full as they are. */
void script_resume_clients(struct world *world);

/* Has the clients ask for a change of members, until it has committed. */
void script_change(struct world *world, enum request_kind kind, int number);

void script_cut(struct world *world, int number, uint16_t others, unsigned lanes);

/* Kills it, and keeps it down until the world heals or it is released. */
void script_hold_down(struct host *host);
void script_release(struct host *host);

#endif
