// What the servers' processes use.

package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func serverPids() (pids []int) {
	for _, word := range strings.Split(*servers, ",") {
		pid, err := strconv.Atoi(word)
		check(err, "servers")
		pids = append(pids, pid)
	}
	return pids
}

// cpuTime is that of all the processes' threads, ended ones too, in user space and in the kernel.
func cpuTime(pids ...int) (sum time.Duration) {
	for _, pid := range pids {
		clock := int32(^pid<<3 | 2) // as clock_getcpuclockid() makes it
		var used unix.Timespec
		check(unix.ClockGettime(clock, &used), fmt.Sprint("the CPU time of process ", pid))
		sum += time.Duration(used.Nano())
	}
	return sum
}

// memoryMiB adds up a line of smaps_rollup.
func memoryMiB(field string, pids ...int) (sum float64) {
	for _, pid := range pids {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		check(err, "memory")
		_, rest, _ := strings.Cut(string(text), "\n"+field+":")
		var kib float64
		_, err = fmt.Sscan(rest, &kib)
		check(err, field)
		sum += kib / 1024
	}
	return sum
}
