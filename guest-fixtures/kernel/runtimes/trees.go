// Goroutines that make garbage, one that must be preempted, and a recovered fault.
package main

import (
	"fmt"
	"runtime"
	"time"
)

type tree struct{ left, right *tree }

func grow(depth int) *tree {
	if depth == 0 {
		return nil
	}
	return &tree{grow(depth - 1), grow(depth - 1)}
}

func (t *tree) size() int {
	if t == nil {
		return 0
	}
	return 1 + t.left.size() + t.right.size()
}

func main() {
	go func() {
		for {
		}
	}()
	sizes := make(chan int)
	for i := 0; i < 16; i++ {
		go func() { sizes <- grow(15).size() }()
	}
	total := 0
	for i := 0; i < 16; i++ {
		total += <-sizes
	}
	runtime.GC()
	time.Sleep(time.Millisecond)
	defer func() { fmt.Println(total, recover()) }()
	fmt.Println(grow(0).left)
}
