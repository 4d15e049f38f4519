// Grows goroutine stacks, which the Go runtime then moves.
package main

func depth(n int) int {
	if n == 0 {
		return 0
	}
	return depth(n-1) + 1
}

func main() {
	results := make(chan int)
	for i := 0; i < 4; i++ {
		go func() { results <- depth(20000) }()
	}
	println("depth", <-results+<-results+<-results+<-results)
}
