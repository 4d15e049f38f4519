// Spends CPU time in a goroutine.
package main

import "syscall"

var sink uint64

//go:noinline
func spin() {
	for i := 0; i < 1000000; i++ {
		sink = sink*sink + 7
	}
}

//go:noinline
func burn(done chan bool) {
	for usage := (syscall.Rusage{}); usage.Utime.Nano() < 200e6; syscall.Getrusage(0, &usage) {
		spin()
	}
	done <- true
}

func main() {
	done := make(chan bool)
	go burn(done)
	<-done
}
