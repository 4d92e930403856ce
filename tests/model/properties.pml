/* What must hold. Each name is always false, so that spin's report says which property broke. */

hidden byte one_leader_per_epoch;
hidden byte one_writer_per_ring;
hidden byte committed_prefixes_agree;
hidden byte no_acknowledged_entry_lost;
hidden byte reads_are_not_stale;

#define CHECK(property, condition) if :: !(condition) -> assert(property) :: else fi

/* A leader is the writer of its own ring. */
#define HAS_TWO_WRITERS(m)                                                                 \
    ((grants[m] & (grants[m] - 1)) != 0 || grants[m] != 0 && role[m] == LEADER)

/* A follower believes the commit slot up to its tail, so it must hold nothing but the leader's. */
#define DIFFERS_FROM_WRITER(m, leader)                                                             \
    (role[leader] == LEADER && (grants[m] & BIT(promise[leader])) != 0 &&                          \
     !EXTENDS(ring[leader], ring[m]))
#define HAS_DIFFERING_FOLLOWER(leader) (THOSE(DIFFERS_FROM_WRITER, leader) != 0)

/* An entry is as good as lost once a member without it leads, or could win the next election. */
#define WOULD_ELECT(m, candidate) (standing[m] == SOUND && RANK(ring[m]) <= RANK(ring[candidate]))
#define COULD_WIN(m) (standing[m] == SOUND && IS_MAJORITY(THOSE(WOULD_ELECT, m), m))
#define WOULD_LOSE_ENTRY(m)                                                                \
    (!EXTENDS(ring[m], acknowledged) &&                                                            \
     (role[m] == LEADER && promise[m] >= acknowledged_in || COULD_WIN(m)))
