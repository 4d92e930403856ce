/* One simulated run: real nodes and stores on a simulated fabric, disks and clocks. */
#ifndef BATON_TESTS_SIM_WORLD_H
#define BATON_TESTS_SIM_WORLD_H

#include <setjmp.h>

#include "consensus/lineage.h"
#include "consensus/private/rules.h"
#include "member/parts.h"
#include "tests/sim/clients.h"
#include "tests/sim/disk.h"
#include "tests/sim/ledger.h"
#include "tests/sim/network.h"

#define ALL_HOSTS ((uint16_t)((1U << SIM_HOSTS) - 1))
#define SIM_HIGHEST_LEVEL 3
/* Where there are leases, clocks run at rates between these, which is as far as the bound allows.
 */
#define SIM_SLOWEST_CLOCK 976
#define SIM_FASTEST_CLOCK (SIM_SLOWEST_CLOCK * (100 + KV_CLOCK_DRIFT_PERCENT) / 100)
#define SIM_MANY_PRODUCERS 512 /* more than a run has */

enum fault {
    FAULT_KILL,
    FAULT_STOP,
    FAULT_POWER_LOSS,
    FAULT_BLACKOUT,
    FAULT_WIPE,
    FAULT_PAUSE,
    FAULT_CUT,
    FAULT_ISOLATE,
    FAULT_SPLIT,
    FAULT_BREAK_LINK,
    FAULT_FLIP,
    FAULT_FULL_DISK,
    FAULT_SLOW_DISK,
    FAULT_DISK_ERROR,
    FAULT_RECOVER,
    FAULT_COPY_FOLDER,
    FAULT_FOREIGN_FOLDER,
    FAULT_OTHER_RELEASE,
    FAULTS
};

/* How a process ends. Each takes away more than the one before. */
enum ending {
    ENDING_NONE,
    ENDING_KILL,
    ENDING_POWER_LOSS,
    ENDING_WIPE
};

/* What the checks remember of a member from one look to the next. */
struct observed {
    struct log_point tail;
    struct log_point commit;
    struct log_point stored;
    uint64_t grant_id;
    uint64_t promise;
    uint64_t leading;      /* the latest epoch that this process has led, or zero */
    uint64_t changes;      /* to its history and its lists */
    uint64_t table_upsets; /* changes with each cut, and each new origin of its producers */
    uint64_t table_chain;
    bool appending;
    uint64_t last_led; /* this outlives even a wipe */
    uint64_t recovery; /* the latest that it has campaigned in, and whom it could reach then */
    uint16_t reachable;
    struct ledger_record *known_commit;
    bool has_first; /* the next two are known */
    struct log_point first;
    uint64_t cuts;
    uint64_t generation; /* of its key store */
};

/* What a member has last told its host. */
struct shown_users {
    bool is_open;
    bool is_unchecked;
    uint64_t era;
    uint64_t least_version; /* that it may show in that era */
    struct users table;
};

#define PLANTED_FLIPS 4

struct host {
    struct world *world;
    int number;
    int index;     /* as a member */
    uint16_t file; /* the hosts that its hosts file names; it waits for a file if none */
    bool removed;  /* its data folder says so */
    struct sim_disk *disk;
    struct keep_area keep;
    struct member_memory memory;
    uint64_t clock_rate; /* 1024 is true time */
    uint64_t clock_base_ns;

    struct store *store;
    struct member *node; /* NULL while it is down */
    uint64_t life;       /* counts starts, so that items from an earlier one can be ignored */
    uint64_t step_at_ns;
    bool resting;
    bool stepping;
    bool stop_asked;
    bool had_reserve; /* when it began to sync for a stop */
    uint16_t links_lost;
    bool has_heard;
    void (*order)(struct host *host); /* an operator's, for its next step */
    int64_t orphan;                   /* a lease whose process has died there, for its next step */
    uint64_t meetings[SIM_MEMBERS];   /* tells the open session with each peer, or is zero */
    struct identity heard_from;
    struct configuration heard; /* at a meeting */
    jmp_buf sudden_end;

    struct disk_job *jobs[MEMBER_MAX_JOBS];
    uint64_t jobs_submitted;
    uint64_t jobs_run;
    uint64_t jobs_returned;
    bool disk_busy;

    /* Faults in force. */
    uint64_t paused_until_ns;
    uint64_t disk_stalled_until_ns;
    enum ending doom; /* strikes inside a fabric call or a disk operation */
    bool doom_on_disk;
    uint64_t doom_in;
    enum ending struck;
    bool lossy; /* is not sound, or will not be when it next starts */
    bool wiped; /* and not yet sound again */
    bool flipped;
    uint64_t planted[PLANTED_FLIPS]; /* the positions at which a scenario has flipped bits */
    size_t planted_count;
    bool may_forget;       /* a restart may leave it with a partial table of producers */
    bool foreign;          /* its data folder is another cluster's */
    struct sim_disk *copy; /* of its data folder, as it once was */
    uint64_t copied_run;   /* the count of the run in which that was taken */
    uint64_t copied_wipes;
    uint64_t rolled_back_to;    /* the same, once that is put back and until it is blank */
    uint32_t level;             /* the highest that its release knows */
    uint32_t highest_level_run; /* by any release that it has run */

    struct observed observed;
    struct shown_users users;
    uint32_t since; /* the version that added it, as far as it knew */
    uint64_t wipes;
};

enum phase {
    PHASE_CHAOS,
    PHASE_MAJORITY,
    PHASE_HEALED,
    PHASE_AUDIT
};

/* Totals over a run, which show that the faults and the rare paths are really reached. */
struct tally {
    uint64_t steps;
    uint64_t epochs;
    uint64_t acknowledged;
    uint64_t retried; /* acknowledged after an unknown outcome */
    uint64_t unknown;
    uint64_t forgotten;
    uint64_t barriers;
    uint64_t entries_read;
    uint64_t detour_answers; /* successes, and reads of entries, through another member */
    uint64_t detour_reads;
    uint64_t inner_pauses;
    uint64_t inner_crashes;
    uint64_t cuts;
    uint64_t rebases;
    uint64_t repairs;
    uint64_t recoveries;
    uint64_t recoveries_begun;
    uint64_t set_aside;
    uint64_t rollbacks;
    uint64_t forks;
    uint64_t split_runs;
    uint64_t levels_raised;
    uint64_t additions;
    uint64_t promotions;
    uint64_t removals;
    uint64_t changes_dropped;
    uint64_t machine_runs;
    uint64_t commands;
    uint64_t repeated_commands;
    uint64_t lookups;
    uint64_t events_watched;
    uint64_t renewals;
    uint64_t leases_expired;
    uint64_t fenced_entries;
    uint64_t snapshots;
    uint64_t restores;
    uint64_t carries;
    uint64_t carried_reads;
    uint64_t stranded_runs;
    uint64_t user_changes;
    uint64_t faults[FAULTS];
};

struct world {
    struct client clients[SIM_CLIENTS];
    struct host hosts[SIM_HOSTS];
    uint64_t seed;
    const char *scenario; /* or NULL */
    struct agenda agenda;
    struct network network;
    struct ledger ledger;
    struct model *model; /* NULL unless its clients use keys and machines */
    struct tally tally;
    uint64_t digest; /* of everything that the members logged, and when */

    struct member_settings settings;
    uint64_t segment_bytes;
    uint64_t disk_latency_ns;
    uint64_t think_ns; /* between a client's turns */
    uint64_t burst;
    uint64_t trim_odds;
    uint64_t machine_odds;
    uint64_t user_odds;
    uint64_t append_odds;      /* against commands */
    uint64_t wanted_trim;      /* if nonzero, clients ask for nothing else */
    uint64_t asked_oldest;     /* the highest that a client has asked to trim to */
    uint64_t audited;          /* the index that the final read is at */
    struct host *clients_host; /* unless NULL, they use no other */
    uint64_t fault_gap_ns;
    uint64_t inner_pause_odds;
    uint64_t weights[FAULTS];

    uint64_t change_gap_ns; /* zero leaves the members as they are */
    uint64_t shown_last;    /* of the source's log, when the operator last looked */
    struct change change;
    int wanted_size;
    bool only_grows;

    int size;         /* at the start */
    uint16_t present; /* the hosts that have been set up */
    enum phase phase;
    uint16_t healthy; /* the hosts whose faults still heal */
    bool verbose;
    bool names_no_user; /* only such admins can free full disks that leave no leader */
    bool wants_drop;    /* of the machine, and then clients ask for nothing else */
    bool roomy_disks;
    bool forgers;    /* clients fill entries with look-alike records */
    bool has_looked; /* the operator, who will order the next recovery without another look */
    bool reckless;   /* faults may leave no sound majority */
    bool inner_pause;
    bool data_destroyed; /* by a wipe, a flip or a recovery */
    bool may_fork;       /* a majority has counted a member that had lost its past */
    bool was_left_partial;
    bool is_stranded; /* a recovery has taken a log that lacks what a machine needs */
    bool is_split;    /* and two logs have gone on, so that there is no one truth any more */
};

/* world.c */
bool world_has_machines(uint64_t seed);
void world_run(uint64_t seed, bool verbose, struct tally *tally, uint64_t *digest);

/* The parts of a run, for scenarios: open, change what was drawn, begin, ..., finish. */
struct world *world_open(uint64_t seed, bool verbose);
void world_add_machines(struct world *world);
void world_begin(struct world *world);
void world_demand(struct world *world, bool (*holds)(struct world *world), const char *what);
void world_heal(struct world *world, enum phase phase, uint16_t hosts);
void world_recover_if_stuck(struct world *world);
bool world_serves_clients(struct world *world);
bool world_all_caught_up(struct world *world);
int world_draw_host(struct world *world, uint16_t hosts);
uint16_t world_sound_hosts(const struct world *world);

/* Demands that clients are served, all catch up, and every log reads back. Then frees all. */
void world_finish(struct world *world);

void world_trace(struct world *world, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
_Noreturn void world_fail(const struct world *world, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* host.c */
void host_init(struct host *host, struct world *world, int number);
void host_free(struct host *host);
void host_start(void *subject, uint64_t unused);
void host_end(struct host *host, enum ending ending);
void host_poke(struct host *host);
void host_on_mail(void *context, int number);
void host_on_call(void *context, int number);

/* links.c: the TCP sessions over which members meet. */
void links_meet(void *subject, uint64_t unused);
void links_close(struct host *host, int peer, bool peer_notices);

/* faults.c */
void faults_inject(void *subject, uint64_t unused);
void faults_strike(void *subject, uint64_t unused); /* one, at that host */
bool faults_may_wipe(const struct host *victim);
void faults_wipe(struct host *host);
void faults_heal(struct world *world, uint16_t hosts);

/* careless.c: what a careless operator does. Each is false if it cannot be done now. */
bool careless_recover(struct host *host);
bool careless_recover_without(struct host *absent);
bool careless_copy_folder(struct host *host);
bool careless_put_folder_back(struct host *host);
bool careless_swap_folder(struct host *host);
bool careless_change_release(struct host *host);
void careless_note_link(struct host *host, const struct host *peer);

/* Moves away the folders that the members' messages say to. */
void careless_tidy_up(struct world *world);

/* operator.c. Clients keep asking for the change that is wanted, until it has committed. */
void operator_turn(void *subject, uint64_t unused);
void operator_add(struct world *world, int number);
void operator_remove(struct world *world, int number);
void operator_draw_change(struct world *world);
void operator_write_hosts_file(struct host *host);
void operator_note_proposal(struct host *leader, const struct list *list);
bool operator_is_content(struct world *world);
bool operator_sees_removed_stop(struct world *world);

/* checks.c */
void check_host(struct host *host);

/* producer_checks.c */
void check_producers(struct host *host);
bool producers_agree(struct world *world);
void check_wipe(struct host *host);
void host_require(const struct host *host, bool holds, const char *otherwise);

/* recovery_checks.c */
uint64_t host_era(const struct host *host);
void check_recovery_campaign(struct host *host);
void check_recovery_record(struct host *leader, struct ledger_record *record);
void check_retention(struct host *host);
void check_level(struct host *host);
void check_level_record(struct host *leader, struct ledger_record *record);

/* Whether `end`, which does not go on from the tip in its era, is to be committed all the same. */
bool check_other_lineage(struct host *host, struct ledger_record *end);

/* machine_checks.c */
void machine_checks_note(struct ledger_record *record, struct slice payload);
void check_machine_record(struct world *world, const struct ledger_record *record);
void check_machines(struct host *host);
void machine_checks_note_recovery(struct host *source);
void machine_checks_trimmed(const struct client *client, uint64_t index);
void machine_checks_demand_service(struct world *world);
void machine_checks_audit(struct world *world);

/* users.c. The first follows world_add_machines(). */
void world_add_users(struct world *world);
void users_draw(struct client *client, struct call *call);
void users_show(void *context, const struct users *users);
void users_note_start(struct host *host);
void check_users_record(struct world *world, const struct ledger_record *record);
void check_users(struct host *host);
bool users_are_shown_by_all(struct world *world);

/* member_checks.c */
void check_members(struct host *host);
void check_proposal(struct host *leader, struct ledger_record *record);
void check_commit_majority(const struct host *leader, const struct ledger_record *end);
void check_vote_majority(const struct host *leader, const struct list *list, uint64_t epoch);

#endif
