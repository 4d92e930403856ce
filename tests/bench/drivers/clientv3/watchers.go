// A crowd of watchers and of leases that are kept alive, and some puts for the watchers.

package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"go.etcd.io/etcd/clientv3"
)

type delivery struct {
	watcher int
	event   *clientv3.Event
}

func watchedKey(watcher int) string {
	return fmt.Sprintf("watched/%08d", watcher)
}

// holdLease returns once the lease has a key. The client renews it at a third of its time.
func holdLease(client *clientv3.Client, number int) {
	lease := must("grant", func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) {
		return client.Grant(ctx, *ttl)
	})
	put(client, fmt.Sprintf("leased/%08d", number), valueOf(number), clientv3.WithLease(lease.ID))
	renewals, err := client.KeepAlive(context.Background(), lease.ID)
	check(err, "keep alive")
	go func() {
		for range renewals {
		}
		left := must("time to live", func(ctx context.Context) (*clientv3.LeaseTimeToLiveResponse, error) {
			return client.TimeToLive(ctx, lease.ID)
		})
		log.Fatalf("the client gave up lease %d, for which the server has a TTL of %d", number, left.TTL)
	}()
}

// watch returns once the server has confirmed the watch.
func watch(client *clientv3.Client, watcher int, deliveries chan<- delivery) {
	answers := client.Watch(context.Background(), watchedKey(watcher), clientv3.WithCreatedNotify())
	if first := <-answers; !first.Created || first.Canceled {
		log.Fatalf("watch %d was refused: %v", watcher, first.Err())
	}
	go func() {
		for answer := range answers {
			check(answer.Err(), "watch")
			for _, event := range answer.Events {
				deliveries <- delivery{watcher, event}
			}
		}
		log.Fatalf("watch %d ended", watcher)
	}()
}

// notify gives the time from a put until its watcher has it.
func notify(client *clientv3.Client, number int, deliveries <-chan delivery) time.Duration {
	watcher, began := number*7919%*count, time.Now()
	revision := put(client, watchedKey(watcher), valueOf(number))
	select {
	case got := <-deliveries:
		if got.watcher != watcher || got.event.Kv.ModRevision != revision {
			log.Fatalf("watcher %d got %v, for a put to watcher %d", got.watcher, got.event, watcher)
		}
	case <-time.After(patience):
		log.Fatalf("watcher %d did not get revision %d", watcher, revision)
	}
	return time.Since(began)
}

func watchers(all []*clientv3.Client) figures {
	pids, deliveries := serverPids(), make(chan delivery, 1)
	empty := memoryMiB("Pss", pids...)
	inParallel(len(all), func(index int) {
		for number := index; number < *count; number += len(all) {
			holdLease(all[index], number)
			watch(all[index], number, deliveries)
		}
	})

	// A count and not a time, so that a slow server is spared no work.
	delays := make([]time.Duration, 1+int(*seconds*float64(*rate)))
	used, began := cpuTime(pids...), time.Now()
	for n := range delays {
		time.Sleep(time.Until(began.Add(time.Duration(n+1) * time.Second / time.Duration(*rate))))
		delays[n] = notify(all[n%len(all)], n, deliveries)
	}
	used, took := cpuTime(pids...)-used, time.Since(began)
	result := figures{
		"cpu_percent":  100 * used.Seconds() / took.Seconds(),
		"memory_mib":   memoryMiB("Pss", pids...),
		"private_mib":  memoryMiB("Anonymous", pids...),
		"empty_mib":    empty,
		"puts_per_s":   float64(len(delays)) / took.Seconds(),
		"delay_p50_us": microseconds(sorted(delays)[len(delays)/2]),
	}
	alive := get(all[0], "leased/", clientv3.WithPrefix(), clientv3.WithCountOnly()).Count
	if alive != int64(*count) {
		log.Fatalf("of %d leased keys, %d are left", *count, alive)
	}
	return result
}
