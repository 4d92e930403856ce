// Loads for any server of etcd's API, through etcd's own Go client. Like the drivers in C, it takes
// KEY=VALUE arguments, checks what it was answered, and prints one JSON object.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/clientv3"
	"go.uber.org/zap"
)

const (
	patience  = 30 * time.Second
	valueSize = 64
)

var (
	do        = flag.String("do", "", "puts, failover or watchers")
	endpoints = flag.String("endpoints", "", "HOST:PORT,...")
	servers   = flag.String("servers", "", "PID,... of those whose CPU and memory count")
	seconds   = flag.Float64("seconds", 1, "how long to measure")
	clients   = flag.Int("clients", 1, "how many clients, each with connections of its own")
	callers   = flag.Int("callers", 1, "puts: how many are outstanding, over all clients")
	entries   = flag.Int("entries", 1e7, "puts: the most to send")
	victim    = flag.Int("victim", 0, "failover: the leader's PID")
	timeout   = flag.Duration("timeout", patience, "failover: of each put")
	count     = flag.Int("count", 1, "watchers: how many, and as many leases")
	rate      = flag.Int("rate", 1, "watchers: puts a second")
	ttl       = flag.Int64("ttl", 10, "watchers: of the leases, in seconds")
)

type figures map[string]float64

func check(err error, what string) {
	if err != nil {
		log.Fatalf("%s: %v", what, err)
	}
}

// must gives a call's answer, or ends the program.
func must[T any](what string, call func(context.Context) (T, error)) T {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	answer, err := call(ctx)
	check(err, what)
	return answer
}

func put(client *clientv3.Client, key, value string, options ...clientv3.OpOption) int64 {
	return must("put", func(ctx context.Context) (*clientv3.PutResponse, error) {
		return client.Put(ctx, key, value, options...)
	}).Header.Revision
}

func get(client *clientv3.Client, key string, options ...clientv3.OpOption) *clientv3.GetResponse {
	return must("get", func(ctx context.Context) (*clientv3.GetResponse, error) {
		return client.Get(ctx, key, options...)
	})
}

func valueOf(number int) string {
	return fmt.Sprintf("%0*d", valueSize, number)
}

// connect leaves all but the logging as it is by default.
func connect() []*clientv3.Client {
	logging := zap.NewProductionConfig()
	logging.Level.SetLevel(zap.ErrorLevel)
	all := make([]*clientv3.Client, *clients)
	for i := range all {
		var err error
		all[i], err = clientv3.New(clientv3.Config{
			Endpoints: strings.Split(*endpoints, ","), LogConfig: &logging})
		check(err, "connect")
		get(all[i], "any")
	}
	return all
}

func inParallel(count int, work func(index int)) {
	var group sync.WaitGroup
	group.Add(count)
	for i := 0; i < count; i++ {
		go func(index int) {
			defer group.Done()
			work(index)
		}(i)
	}
	group.Wait()
}

func duration() time.Duration {
	return time.Duration(*seconds * float64(time.Second))
}

func microseconds(span time.Duration) float64 {
	return float64(span) / float64(time.Microsecond)
}

func main() {
	log.SetFlags(0)
	for _, word := range os.Args[1:] {
		key, value, _ := strings.Cut(word, "=")
		check(flag.Set(key, value), word)
	}
	loads := map[string]func([]*clientv3.Client) figures{
		"puts": puts, "failover": failover, "watchers": watchers}
	if loads[*do] == nil {
		log.Fatalf("do=%s: must be puts, failover or watchers", *do)
	}
	// The client shares the cores with the servers, and should take little from them.
	debug.SetGCPercent(400)
	check(json.NewEncoder(os.Stdout).Encode(loads[*do](connect())), "output")
}
