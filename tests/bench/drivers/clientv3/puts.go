// Callers that each wait for one put before they send the next.

package main

import (
	"fmt"
	"log"
	"os"
	"sort"
	"time"

	"go.etcd.io/etcd/clientv3"
)

const keyCount = 100_000

// keyOf gives each caller keys of its own, so that it knows what its last one must hold.
func keyOf(caller, number int) string {
	share := keyCount / *callers
	return fmt.Sprintf("%08d", caller*share+number%share)
}

// putFor gives each caller's latencies.
func putFor(all []*clientv3.Client, span time.Duration) [][]time.Duration {
	taken := make([][]time.Duration, *callers)
	end := time.Now().Add(span)
	inParallel(*callers, func(caller int) {
		for n := 0; n == 0 || n < *entries / *callers && time.Now().Before(end); n++ {
			key, value, began := keyOf(caller, n), valueOf(n), time.Now()
			put(all[caller%len(all)], key, value)
			taken[caller] = append(taken[caller], time.Since(began))
		}
	})
	return taken
}

func checkLastPuts(client *clientv3.Client, taken [][]time.Duration) {
	for caller := range taken {
		last := len(taken[caller]) - 1
		found := get(client, keyOf(caller, last)).Kvs
		if len(found) != 1 || string(found[0].Value) != valueOf(last) {
			log.Fatalf("caller %d's put %d was read back as %v", caller, last, found)
		}
	}
}

func sorted(lists ...[]time.Duration) (all []time.Duration) {
	for _, list := range lists {
		all = append(all, list...)
	}
	sort.Slice(all, func(a, b int) bool { return all[a] < all[b] })
	return all
}

func puts(all []*clientv3.Client) figures {
	putFor(all, duration()/8)
	before, pids := get(all[0], "any").Header, serverPids()

	theirs, ours, began := cpuTime(pids...), cpuTime(os.Getpid()), time.Now()
	taken := putFor(all, duration())
	took := time.Since(began)
	theirs, ours = cpuTime(pids...)-theirs, cpuTime(os.Getpid())-ours

	latencies, after := sorted(taken...), get(all[0], "any").Header
	sent := len(latencies)
	if made := after.Revision - before.Revision; made != int64(sent) {
		log.Fatalf("%d puts made %d revisions", sent, made)
	}
	checkLastPuts(all[0], taken)
	return figures{
		"entries":       float64(sent),
		"per_s":         float64(sent) / took.Seconds(),
		"p50_us":        microseconds(latencies[sent/2]),
		"p99_us":        microseconds(latencies[sent*99/100]),
		"cpu_us":        microseconds(theirs) / float64(sent),
		"client_cpu_us": microseconds(ours) / float64(sent),
		"election":      float64(after.RaftTerm - before.RaftTerm),
	}
}
