// Goroutines whose stacks grow, and so move, while they take turns.
package main

import (
	"fmt"
	"runtime"
	"sync"
)

//go:noinline
func bottom(seed int) int {
	runtime.Gosched()
	return seed * 3
}

//go:noinline
func descend(depth int) int {
	var padding [40]int
	padding[depth%40] = depth
	if depth == 0 {
		return bottom(padding[0] + 1)
	}
	return descend(depth-1) + padding[depth%40]
}

//go:noinline
func afterwards(sum int) int { return sum + 1 }

//go:noinline
func task(result *int, group *sync.WaitGroup) {
	*result = afterwards(descend(100))
	group.Done()
}

func main() {
	var group sync.WaitGroup
	results := make([]int, 6)
	for i := range results {
		group.Add(1)
		go task(&results[i], &group)
	}
	group.Wait()
	fmt.Println(results)
}
