// One caller's puts, through the death of the leader.

package main

import (
	"context"
	"log"
	"syscall"
	"time"

	"go.etcd.io/etcd/clientv3"
)

// failover kills the victim after `seconds`, wherever the put of that moment has got to. The gap
// ends with the first answer, in a later term, to a put that was sent after the kill.
func failover(all []*clientv3.Client) figures {
	if *victim <= 1 {
		log.Fatal("victim=PID is missing")
	}
	term := get(all[0], "any").Header.RaftTerm
	kills := make(chan time.Time, 1)
	time.AfterFunc(duration(), func() {
		now := time.Now()
		check(syscall.Kill(*victim, syscall.SIGKILL), "kill")
		kills <- now
	})

	failed := 0
	for n, end := 0, time.Now().Add(duration()+patience); time.Now().Before(end); n++ {
		afterKill := len(kills) > 0
		ctx, cancel := context.WithTimeout(context.Background(), *timeout)
		answer, err := all[0].Put(ctx, "failover", valueOf(n))
		cancel()
		if err != nil {
			failed++
		} else if afterKill && answer.Header.RaftTerm > term {
			return figures{"gap_us": microseconds(time.Since(<-kills)), "failed": float64(failed)}
		}
	}
	log.Fatalf("no put was answered in a later term within %v of the kill", patience)
	return nil
}
